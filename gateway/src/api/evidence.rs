use std::sync::Arc;

use axum::http::HeaderMap;
use axum::response::Response as Answer;
use axum::{Extension, Json};
use serde_json::{Value, json};
use terret_protocol::event::Event;
use terret_protocol::id::ResponseId;
use terret_protocol::response::Response;

use super::App;
use super::auth::{Can, Read, Run};
use super::buffers::Owner;
use super::extract::{Body, PathId, typed};
use super::responses::{idempotency, run};
use super::turn::InTurn;
use crate::error::Result;
use crate::store::keys::Scope;
use crate::tasks::evidence::{Provenance, SupportBundle};
use crate::tasks::preflight::Preflight;
use crate::tasks::replay::ReplayRequest;
use crate::tasks::request::CreateResponse;

/// Read what a task ran with
#[utoipa::path(get, path = "/v1/responses/{response_id}/provenance", operation_id = "getResponseProvenance", tag = "Evidence", security(("key" = ["read"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "Versions, connections and hashes", body = Provenance)))]
pub async fn provenance(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<ResponseId>,
) -> Result<Json<Provenance>> {
    gateway.provenance(gateway.stored_task(&caller.tenant, &id).await?).await.map(Json)
}

/// Describe a task without its content, for a bug report
#[utoipa::path(get, path = "/v1/responses/{response_id}/support_bundle", operation_id = "getResponseSupportBundle", tag = "Evidence", security(("key" = ["read"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "Versions, codes, sizes and timings", body = SupportBundle)))]
pub async fn support_bundle(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<ResponseId>,
) -> Result<Json<SupportBundle>> {
    gateway.support_bundle(gateway.stored_task(&caller.tenant, &id).await?).await.map(Json)
}

/// Run a task again, with one thing changed
///
/// It runs in a new session, from the files and the conversation that the task started with. Another key's task takes `read` too.
#[utoipa::path(post, path = "/v1/responses/{response_id}/replay", operation_id = "replayResponse", tag = "Evidence", security(("key" = ["run"])),
    params(
        ("response_id" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, max_length = 255, description = "A repeat starts nothing and answers with the first request's task."),
    ),
    request_body = ReplayRequest,
    responses((status = 200, description = "The new response, or its events", content((Response = "application/json"), (Event = "text/event-stream")))))]
pub async fn replay(
    gateway: App,
    Can(caller, _): Can<Run>,
    Extension(owner): Extension<Owner>,
    PathId(id): PathId<ResponseId>,
    headers: HeaderMap,
    Body(body): Body<Value>,
) -> Result<Answer> {
    let task = gateway.stored_task(&caller.tenant, &id).await?;
    caller.require((task.key != caller.key).then_some(Scope::Read))?;
    let idempotency = idempotency(&headers, || {
        let mut request = body.clone();
        request["replay"] = json!(id);
        request
    })?;
    let request = gateway.replay(task, typed(body)?).await?;
    run(Arc::clone(&gateway), caller, request, idempotency, &headers, &owner).await
}

/// Say what would block a task, without running it
#[utoipa::path(post, path = "/v1/preflight", operation_id = "preflightResponse", tag = "Evidence", security(("key" = ["run"])),
    request_body = CreateResponse, responses((status = 200, description = "Its blockers, or what would run", body = Preflight)))]
pub async fn preflight(
    gateway: App,
    Can(caller, _): Can<Run>,
    Body(body): Body<Value>,
) -> Result<Json<Preflight>> {
    gateway.preflight(&caller, typed(body)).await.map(Json)
}
