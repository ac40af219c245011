//! One tenant's objects as another sees them. Whatever could be changed or deleted here was made
//! by the check itself.

use serde_json::{Value, json};

use super::listing::all_pages;
use super::long_task::LongTask;
use super::tasks::runnable_harness;
use crate::checks::Check;
use crate::checks::extended::{Artifacts, ask_about_upload, file_route, upload};
use crate::checks::management::{self, SKILL_NAME, fresh_name, skill};
use crate::checks::sharing::{self, Share};
use crate::context::Context;
use crate::http::Request;
use crate::outcome::{Checked, PASS, Premise, Stop, Verdict, list, require};
use crate::task;

const SPEC: &str = "security.md#2-object-scope";

const HIDDEN: &[u16] = &[404];
const HIDDEN_OR_UNIMPLEMENTED: &[u16] = &[404, 405, 501];

pub const CHECKS: &[Check] = checks! {
    "Z-48", Core, SPEC, responses, "Another tenant cannot read, continue, cancel or delete a task";
    "Z-49", Extended, SPEC, sessions, "Another tenant cannot list or read a session";
    "Z-50", Extended, SPEC, files, "Another tenant cannot download an artifact or use an upload";
    "Z-51", Full, SPEC, session_management, "Another tenant cannot share, unshare or delete a session";
    "Z-52", Full, SPEC, harnesses, "Another tenant cannot list, read, use, change or delete a harness";
};

struct Stranger<'a> {
    key: Option<&'a str>,
    harnesses: Vec<Value>,
}

impl<'a> Stranger<'a> {
    async fn new(cx: &'a Context) -> Checked<Self> {
        let key =
            Some(cx.second_key.as_deref().ok_or_else(|| Stop::Skip("needs --second-api-key".to_owned()))?);
        let listing = cx.http.get("/v1/harnesses").key(key).send().await?;
        if listing.head.status != 200 {
            return Err(Stop::Error(format!(
                "--second-api-key gets {} for its own harnesses",
                listing.head.status
            )));
        }
        Ok(Self { key, harnesses: list(&listing.json, "/harnesses").premise()?.to_vec() })
    }

    async fn gets(&self, statuses: &[u16], request: Request<'_>) -> Checked<()> {
        let opened = request.key(self.key).open().await?;
        let (request, status) = (opened.head.request.clone(), opened.head.status);
        // A feed that wrongly opens never ends; any other body may name something to clean up.
        if !opened.head.is_event_stream() {
            opened.read().await?;
        }
        require!(statuses.contains(&status), "{request} gave another tenant {status}, not 404");
        Ok(())
    }
}

async fn responses(cx: &Context) -> Verdict {
    let stranger = Stranger::new(cx).await?;
    let long = LongTask::start(cx).await?;
    let route = format!("/v1/responses/{}", long.id);
    let requests = [
        cx.http.get(&route),
        cx.http.get(format!("{route}?stream=true")),
        cx.http.get(format!("{route}/input_items")),
        cx.follow_up(&long.id),
        cx.http.post(format!("{route}/cancel")),
        cx.http.post(format!("/v1/sessions/{}/cancel", long.session)),
        cx.http.delete(&route),
    ];
    for request in requests {
        stranger.gets(HIDDEN, request).await?;
    }
    let status = &cx.response(&long.id).await?["status"];
    require!(status != "cancelled", "the refused requests cancelled the task all the same");
    PASS
}

async fn sessions(cx: &Context) -> Verdict {
    let stranger = Stranger::new(cx).await?;
    let session = cx.first_session().await?;
    for part in ["", "/turns", "/files"] {
        let request = cx.http.get(format!("/v1/sessions/{session}{part}"));
        request.clone().object().await.premise()?;
        stranger.gets(HIDDEN, request).await?;
    }
    let pages = all_pages(cx, stranger.key).await.premise()?;
    require!(
        !pages.iter().flat_map(|page| &page.ids).any(|id| id == session),
        "another tenant's list has {session}"
    );
    let filter = format!("/v1/sessions?harness={}", task::id(cx.harness().await?)?);
    let filtered = cx.http.get(&filter).key(stranger.key).send().await?;
    require!(!filtered.text().contains(session), "GET {filter} shows another tenant {session}");
    PASS
}

async fn files(cx: &Context) -> Verdict {
    let stranger = Stranger::new(cx).await?;
    let artifacts = Artifacts::shared(cx).await.premise()?;
    let (file, session) =
        (file_route(artifacts.requested()?).premise()?, task::session(&artifacts.response)?);
    let download = cx.http.get(format!("{file}/content"));
    download.clone().send().await?.status(&[200]).premise()?;
    stranger.gets(HIDDEN, download).await?;
    for path in [format!("{file}/pdf"), format!("/v1/sessions/{session}/files/archive")] {
        stranger.gets(HIDDEN_OR_UNIMPLEMENTED, cx.http.get(path)).await?;
    }

    let no_harness = || Stop::Skip("the second tenant has no harness on which to try an upload".to_owned());
    let metadata = json!({"harness_id": stranger.harnesses.first().ok_or_else(no_harness)?["id"]});
    let uploaded = upload(cx, "Made by a conformance run.").await.premise()?;
    let body = json!({"input": ask_about_upload(task::id(&uploaded).premise()?), "metadata": metadata});
    stranger.gets(HIDDEN, cx.http.post("/v1/responses").json(&body)).await?;
    PASS
}

async fn session_management(cx: &Context) -> Verdict {
    let stranger = Stranger::new(cx).await?;
    let response = cx.run(task::OK, json!({})).await.premise()?;
    let session = task::session(&response).premise()?;
    if cx.offers("session_sharing").await? {
        let share = Share::publish(cx, session).await.premise()?;
        let route = sharing::route(session);
        for request in [cx.http.get(&route), cx.http.post(&route), cx.http.delete(&route)] {
            stranger.gets(HIDDEN, request).await?;
        }
        share.visit(cx).await?.status(&[200])?;
    }
    stranger.gets(HIDDEN, cx.http.delete(format!("/v1/sessions/{session}"))).await?;
    stranger.gets(HIDDEN_OR_UNIMPLEMENTED, cx.http.delete(format!("/v1/traces/{session}"))).await?;
    cx.http.get(format!("/v1/sessions/{session}")).object().await?;
    PASS
}

/// Only a harness made by the first tenant is certain to be private; an operator's may be common.
async fn harnesses(cx: &Context) -> Verdict {
    let stranger = Stranger::new(cx).await?;
    let harness = runnable_harness(cx, json!({"skills": [skill()]})).await?;
    let (id, route) = (task::id(&harness).premise()?, management::route(&harness)?);
    let listing = cx.http.get("/v1/harnesses").key(stranger.key).object().await?;
    require!(!listing.to_string().contains(id), "another tenant's list has {id}");
    let requests = [
        cx.http.get(&route),
        cx.http.get(format!("{route}/models")),
        cx.http.get(format!("{route}/skills/{SKILL_NAME}/files")),
        cx.http.get(format!("{route}/events")),
        cx.http.post("/v1/responses").json(&json!({"input": task::OK, "metadata": {"harness_id": id}})),
        cx.http.put(&route).json(&json!({"name": fresh_name(), "base": harness["base"]})),
        cx.http.delete(&route),
    ];
    for request in requests {
        stranger.gets(HIDDEN, request).await?;
    }
    let name = &cx.http.get(&route).object().await?["name"];
    require!(*name == harness["name"], "the refused requests renamed the harness all the same");
    PASS
}
