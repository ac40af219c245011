//! T: an agent's questions, and their answers.

use serde_json::{Value, json};

use super::Check;
use crate::context::Context;
use crate::http::Request;
use crate::outcome::{Checked, PASS, Stop, Verdict, assume, list, members, require, text};
use crate::task;

const SPEC: &str = "tasks.md";
const NOT_PENDING: &str = "input_not_pending";

pub const CHECKS: &[Check] = checks! {
    since Latest;
    "T-13", Full, SPEC, choice, "A question ends its task, and takes one answer that fits";
    "T-14", Full, SPEC, secret, "A secret answer is never given back";
};

struct Question {
    response: Value,
    item: Value,
}

impl Question {
    async fn ask(cx: &Context, prompt: &str, kind: &str) -> Checked<Self> {
        cx.needs("input_requests").await?;
        let response = cx.run(prompt, json!({})).await?;
        let (status, reason) = (&response["status"], &response["incomplete_details"]["reason"]);
        let item = task::items(&response, "input_request").last().cloned();
        let has_asked =
            item.is_some() || reason == "input_required" || task::calls(&response, "ask_user").count() > 0;
        assume!(has_asked, "the task ended {status}, and the agent never called ask_user");
        require!(
            status == "incomplete" && reason == "input_required",
            "the agent asked, but the task ended {status} with the reason {reason}"
        );
        let item = item.ok_or_else(|| Stop::Fail("the output has no `input_request`".to_owned()))?;
        require!(task::id(&item)?.starts_with("inreq_"), "the question's id is {}", item["id"]);
        require!(item["kind"] == kind, "the question's kind is {}, not {kind}", item["kind"]);
        let asked = text(&item, "/prompt")?;
        let repeats = |message: &Value| {
            let parts = members(&message["content"]).iter();
            parts.filter_map(|part| part["text"].as_str()).collect::<String>().contains(asked)
        };
        require!(task::items(&response, "message").any(repeats), "no message has the question as text");
        Ok(Self { response, item })
    }

    fn answer<'a>(&self, cx: &'a Context, id: &str, answer: &str) -> Checked<Request<'a>> {
        let input = json!([{"type": "input_response", "input_request_id": id, "answer": answer}]);
        Ok(cx.continue_with(task::id(&self.response)?, input))
    }
}

async fn choice(cx: &Context) -> Verdict {
    let question = Question::ask(cx, task::CHOICE, "choice").await?;
    let options = list(&question.item, "/options")?;
    for wanted in ["red", "blue"] {
        require!(options.iter().any(|option| option["id"] == wanted), "no option has the id {wanted}");
    }
    let (id, unknown) = (task::id(&question.item)?, format!("inreq_{}", task::nonce()));
    question.answer(cx, id, "green")?.send().await?.refusal(422, "input_response_invalid")?;
    question.answer(cx, &unknown, "red")?.send().await?.refusal(409, NOT_PENDING)?;

    let next = question.answer(cx, id, "red")?.object().await?;
    let status = &next["status"];
    require!(
        status == "completed" || status == "incomplete",
        "the answer's task ended {status}: {}",
        next["error"]
    );
    let (session, joined) = (task::session(&question.response)?, task::session(&next)?);
    require!(joined == session, "the answer's task ran in {joined}, not {session}");
    let (asker, echoed) = (&question.response["id"], &next["previous_response_id"]);
    require!(echoed == asker, "`previous_response_id` is {echoed}, not {asker}");

    question.answer(cx, id, "blue")?.send().await?.refusal(409, NOT_PENDING)?;
    PASS
}

async fn secret(cx: &Context) -> Verdict {
    let question = Question::ask(cx, task::SECRET, "secret").await?;
    let value = format!("uhp-secret-{}", task::nonce());
    let reply = question.answer(cx, task::id(&question.item)?, &value)?.send().await?;
    require!(!reply.text().contains(&value), "the reply to the answer holds the secret");
    let next = reply.object()?;
    require!(next["status"] != "failed", "the answer's task failed: {}", next["error"]);
    let (asker, next) = (task::id(&question.response)?, task::id(next)?);
    for route in [asker, next, &format!("{next}/input_items")] {
        let read = cx.http.get(format!("/v1/responses/{route}")).send().await?;
        require!(!read.text().contains(&value), "{} gives the secret", read.head.request);
    }
    PASS
}
