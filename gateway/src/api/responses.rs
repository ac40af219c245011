use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response as Answer};
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use terret_protocol::event::Event;
use terret_protocol::id::ResponseId;
use terret_protocol::response::Response;
use utoipa::{IntoParams, ToSchema};

use super::auth::{Can, Read, Run};
use super::buffers::{Owner, Repeatable};
use super::edge::HarnessInPath;
use super::extract::{Body, Params, PathId, typed};
use super::turn::InTurn;
use super::{App, Deleted};
use crate::Gateway;
use crate::access::Caller;
use crate::error::{Error, Resource, Result};
use crate::store::acceptance::Idempotency;
use crate::store::keys::Scope;
use crate::store::tasks::Task;
use crate::tasks::plan::Request;
use crate::tasks::request::{self, CreateResponse};
use crate::tasks::trace::Trace;

const MAX_IDEMPOTENCY_KEY: usize = 255;

/// Run a task
///
/// Answers with the finished response; with its events if `stream` is set; or at once if `background` is.
/// A task that fails is still a 200, with `status: "failed"`. Hanging up does not stop a task.
#[utoipa::path(post, path = "/v1/responses", operation_id = "createResponse", tag = "Tasks", security(("key" = ["run"])),
    params(
        ("Idempotency-Key" = Option<String>, Header, max_length = 255, description = "A repeat starts nothing and answers with the first request's task."),
        ("Last-Event-ID" = Option<u64>, Header, description = "On a repeat, the last `sequence_number` already received."),
    ),
    request_body = CreateResponse,
    responses((status = 200, description = "The response, or its events", content((Response = "application/json"), (Event = "text/event-stream")))))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Run>,
    Extension(owner): Extension<Owner>,
    harness_in_path: Option<Extension<HarnessInPath>>,
    headers: HeaderMap,
    Body(mut body): Body<Value>,
) -> Result<Answer> {
    if let Some(Extension(HarnessInPath(harness))) = harness_in_path {
        name_harness(&mut body, harness)?;
    }
    let idempotency = idempotency(&headers, || body.clone())?;
    run(Arc::clone(&gateway), caller, typed::<CreateResponse>(body)?.into(), idempotency, &headers, &owner)
        .await
}

/// Starts a task, and answers in the way that it asks for.
pub(super) async fn run(
    gateway: Arc<Gateway>,
    caller: Caller,
    request: Request,
    idempotency: Option<Idempotency>,
    headers: &HeaderMap,
    owner: &Owner,
) -> Result<Answer> {
    let last_seen = last_event_id(headers)?.filter(|_| idempotency.is_some());
    let (stream, background) = (request.body.stream == Some(true), request.body.background == Some(true));
    let repeatable = idempotency.as_ref().map(|_| Extension(Repeatable));
    let task = Arc::clone(&gateway).submit(caller.clone(), request, idempotency).await?;
    owner.turn.end();
    if stream {
        return Ok(events(&gateway, &caller, task, last_seen));
    }
    let response = match background {
        true => gateway.current_response(&task).await?,
        false => tokio::select! {
            response = gateway.final_response(&task) => response?,
            revoked = gateway.revocation(&caller) => return Err(revoked),
        },
    };
    Ok((repeatable, json(response)).into_response())
}

fn name_harness(body: &mut Value, harness: String) -> Result<()> {
    // Metadata of the wrong type is left for the parser to refuse.
    let metadata @ (Value::Null | Value::Object(_)) = &mut body["metadata"] else { return Ok(()) };
    match &mut metadata["harness_id"] {
        named @ Value::Null => *named = harness.into(),
        named if *named == harness => {}
        _ => {
            return Err(Error::invalid(
                "metadata.harness_id",
                "The path and the metadata name different harnesses.",
            ));
        }
    }
    Ok(())
}

pub(super) fn idempotency(headers: &HeaderMap, body: impl FnOnce() -> Value) -> Result<Option<Idempotency>> {
    let Some(header) = headers.get("idempotency-key") else { return Ok(None) };
    match header.to_str() {
        Ok(key) if (1..=MAX_IDEMPOTENCY_KEY).contains(&key.len()) => {
            Ok(Some(Idempotency { key: key.to_owned(), request_digest: request::digest(body()) }))
        }
        _ => Err(Error::invalid(
            "Idempotency-Key",
            format!("An idempotency key is 1 to {MAX_IDEMPOTENCY_KEY} ASCII characters."),
        )),
    }
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>> {
    let invalid = || Error::invalid("Last-Event-ID", "'Last-Event-ID' must be a sequence number.");
    let parse = |header: &axum::http::HeaderValue| {
        header.to_str().ok().and_then(|text| text.parse().ok()).ok_or_else(invalid)
    };
    headers.get("last-event-id").filter(|header| !header.is_empty()).map(parse).transpose()
}

fn json(response: String) -> Answer {
    ([(CONTENT_TYPE, "application/json")], response).into_response()
}

fn events(gateway: &Gateway, caller: &Caller, task: Task, last_seen: Option<u64>) -> Answer {
    let follower = gateway.follow(task, last_seen.map_or(0, |seen| seen.saturating_add(1)));
    gateway.event_stream(caller, follower.into_stream())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Replay {
    /// Answer with the task's events, live if it is still running.
    stream: Option<bool>,
    /// The last `sequence_number` already received.
    starting_after: Option<u64>,
}

/// Read a task, or resume its stream
#[utoipa::path(get, path = "/v1/responses/{response_id}", operation_id = "getResponse", tag = "Tasks", security(("key" = ["read"])),
    params(("response_id" = String, Path), Replay, ("Last-Event-ID" = Option<u64>, Header, description = "Like `starting_after`, and implies `stream`.")),
    responses((status = 200, description = "The response so far, or its events", content((Response = "application/json"), (Event = "text/event-stream")))))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<ResponseId>,
    Params(replay): Params<Replay>,
    headers: HeaderMap,
) -> Result<Answer> {
    // A client that reconnects keeps its URL and adds the header, so the later of the two is right.
    let last_seen = last_event_id(&headers)?.max(replay.starting_after);
    let streams = replay.stream.unwrap_or(last_seen.is_some());
    if !streams && let Some(response) = gateway.store.finished_response_json(&caller.tenant, &id).await? {
        return Ok(json(response));
    }
    let task = gateway.stored_task(&caller.tenant, &id).await?;
    if streams {
        return Ok(events(&gateway, &caller, task, last_seen));
    }
    gateway.current_response(&task).await.map(json)
}

/// Delete a response
///
/// This does not stop a task that is running.
#[utoipa::path(delete, path = "/v1/responses/{response_id}", operation_id = "deleteResponse", tag = "Tasks", security(("key" = ["run"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<ResponseId>,
) -> Result<Json<Deleted>> {
    if gateway.store.delete_response(&caller.actor(), &id).await? {
        Ok(Deleted::new("response", id))
    } else {
        Err(id.not_found())
    }
}

/// Cancel a task
///
/// Answers within a second. The status is still `in_progress` only if the work has not stopped by then.
/// On a finished task it changes nothing. Since it answers with the response, another key's task takes `read` too.
#[utoipa::path(post, path = "/v1/responses/{response_id}/cancel", operation_id = "cancelResponse", tag = "Tasks", security(("key" = ["run"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "The response", body = Response)))]
pub async fn cancel(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<ResponseId>,
) -> Result<Answer> {
    let task = gateway.controllable_task(&caller.tenant, &id).await?;
    caller.require((task.key != caller.key).then_some(Scope::Read))?;
    gateway.cancel(&caller.actor(), &task).await?;
    Ok((Extension(Repeatable), json(gateway.current_response(&task).await?)).into_response())
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "list")]
pub struct InputItems {
    #[schema(value_type = Vec<Object>)]
    data: Vec<Value>,
    first_id: Option<String>,
    last_id: Option<String>,
    /// Always false: the whole input is one page.
    has_more: bool,
}

/// Read a task's input
#[utoipa::path(get, path = "/v1/responses/{response_id}/input_items", operation_id = "getResponseInputItems", tag = "Tasks", security(("key" = ["read"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "The input, in the order it was sent", body = InputItems)))]
pub async fn input_items(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<ResponseId>,
) -> Result<Json<InputItems>> {
    let task = gateway.stored_task(&caller.tenant, &id).await?;
    let data = gateway.store.input_items(&task).await?.ok_or_else(|| id.not_found())?;
    let id_of = |item: Option<&Value>| Some(item?["id"].as_str()?.to_owned());
    Ok(Json(InputItems { first_id: id_of(data.first()), last_id: id_of(data.last()), has_more: false, data }))
}

/// Read a task's timings
#[utoipa::path(get, path = "/v1/responses/{response_id}/trace", operation_id = "getResponseTrace", tag = "Tasks", security(("key" = ["read"])),
    params(("response_id" = String, Path)), responses((status = 200, description = "Its time in the queue, in model calls and in tools", body = Trace)))]
pub async fn trace(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<ResponseId>,
) -> Result<Json<Trace>> {
    let task = gateway.stored_task(&caller.tenant, &id).await?;
    gateway.trace(task).await.map(Json)
}
