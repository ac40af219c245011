//! Runs of any kind.

use axum::http::HeaderMap;
use axum::response::Response as Answer;
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::{Value, json};
use terret_protocol::event::Event;
use terret_protocol::id::{ResponseId, RunId};
use utoipa::{IntoParams, ToSchema};

use super::auth::{Can, Read, Run};
use super::buffers::Repeatable;
use super::extract::{Paging, Params, PathId};
use super::{App, Deleted};
use crate::Gateway;
use crate::access::{Caller, plain_name};
use crate::automation::view::RunView;
use crate::error::{Error, Result};
use crate::store::Window;
use crate::store::acceptance::Idempotency;
use crate::store::keys::Scope;
use crate::store::runs::{self, RunFilter};

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its description is used")]
pub struct IdempotencyKey {
    /// A repeat starts nothing and answers with the first request's run.
    #[param(rename = "Idempotency-Key", max_length = 255, nullable = false)]
    key: Option<String>,
}

/// `target` tells apart equal bodies that start different things.
pub(super) fn idempotency(headers: &HeaderMap, target: &str, body: &Value) -> Result<Option<Idempotency>> {
    super::responses::idempotency(headers, || {
        let mut body = body.clone();
        body["terret_target"] = json!(target.to_ascii_lowercase());
        body
    })
}

/// Since a change answers with the run, another key's takes `read` too.
pub(super) async fn check_may_see(gateway: &Gateway, caller: &Caller, id: &RunId) -> Result<()> {
    caller.require((gateway.run(&caller.tenant, id).await?.key != caller.key).then_some(Scope::Read))
}

pub(super) async fn shown(gateway: &Gateway, run: runs::Run) -> Result<Json<RunView>> {
    gateway.run_view(&run).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub struct RunList {
    runs: Vec<RunView>,
    next_cursor: Option<String>,
}

/// List runs
#[utoipa::path(get, path = "/v1/runs", operation_id = "listRuns", tag = "Runs", security(("key" = ["read"])),
    params(Paging, RunFilter), responses((status = 200, description = "Runs without their details, newest first", body = RunList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    Params(filter): Params<RunFilter>,
    window: Window,
) -> Result<Json<RunList>> {
    for (param, id) in [("definition_id", &filter.definition_id), ("schedule_id", &filter.schedule_id)] {
        if id.as_ref().is_some_and(|id| plain_name(param, id).is_err()) {
            return Err(Error::invalid(param, format!("'{param}' is not an id.")));
        }
    }
    let page = gateway.store.runs(&caller.tenant, &filter, &window).await?;
    Ok(Json(RunList { runs: page.items.iter().map(RunView::from).collect(), next_cursor: page.next_cursor }))
}

/// Read a run
#[utoipa::path(get, path = "/v1/runs/{run_id}", operation_id = "getRun", tag = "Runs", security(("key" = ["read"])),
    params(("run_id" = String, Path)), responses((status = 200, description = "The run", body = RunView)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<RunId>,
) -> Result<Json<RunView>> {
    shown(&gateway, gateway.run(&caller.tenant, &id).await?).await
}

/// One frame of a run's stream.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum RunEvent {
    Run {
        run: Box<RunView>,
    },
    /// An event of an arena's entrant, which is numbered from 0.
    Entrant {
        entrant: usize,
        response_id: ResponseId,
        event: Box<Event>,
    },
}

/// Follow a run
///
/// It sends the run now and whenever it changes, and ends with it. For an arena it also merges the events of the latest
/// turn's tasks, each from its first.
#[utoipa::path(get, path = "/v1/runs/{run_id}/events", operation_id = "followRun", tag = "Runs", security(("key" = ["read"])),
    params(("run_id" = String, Path)), responses((status = 200, description = "Its changes", content((RunEvent = "text/event-stream")))))]
pub async fn events(gateway: App, Can(caller, _): Can<Read>, PathId(id): PathId<RunId>) -> Result<Answer> {
    gateway.run(&caller.tenant, &id).await?;
    Ok(stream(&gateway, &caller, id))
}

pub(super) fn stream(gateway: &App, caller: &Caller, id: RunId) -> Answer {
    gateway.event_stream(caller, gateway.0.clone().run_events(caller.tenant.clone(), id))
}

/// Cancel a run
///
/// It starts no further task, and those that are running are cancelled. One that has ended stays as it is.
#[utoipa::path(post, path = "/v1/runs/{run_id}/cancel", operation_id = "cancelRun", tag = "Runs", security(("key" = ["run"])),
    params(("run_id" = String, Path)), responses((status = 200, description = "The run", body = RunView)))]
pub async fn cancel(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<RunId>,
) -> Result<(Extension<Repeatable>, Json<RunView>)> {
    check_may_see(&gateway, &caller, &id).await?;
    Ok((Extension(Repeatable), shown(&gateway, gateway.cancel_run(&caller, &id).await?).await?))
}

/// Take a failed run out of the inbox
#[utoipa::path(post, path = "/v1/runs/{run_id}/dismiss", operation_id = "dismissRun", tag = "Runs", security(("key" = ["run"])),
    params(("run_id" = String, Path)), responses((status = 200, description = "The run", body = RunView)))]
pub async fn dismiss(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<RunId>,
) -> Result<Json<RunView>> {
    check_may_see(&gateway, &caller, &id).await?;
    shown(&gateway, gateway.dismiss_run(&caller, &id).await?).await
}

/// Delete a run that has ended
///
/// The sessions of its tasks stay.
#[utoipa::path(delete, path = "/v1/runs/{run_id}", operation_id = "deleteRun", tag = "Runs", security(("key" = ["run"])),
    params(("run_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<RunId>,
) -> Result<Json<Deleted>> {
    gateway.delete_run(&caller, &id).await?;
    Ok(Deleted::new("run", id))
}
