//! What a session changed, and pushing that to its repository.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use serde::Deserialize;
use terret_protocol::checkpoint::Entry;
use terret_protocol::error::ErrorCode;
use terret_protocol::git::{PushOrder, Pushed};
use terret_protocol::id::{RequestId, ResponseId, SessionId};
use utoipa::IntoParams;

use super::App;
use super::auth::{Can, Manage, Read, Runner};
use super::download::attachment;
use super::extract::{Body, Params, PathId, Segments};
use crate::Gateway;
use crate::access::Caller;
use crate::error::{Error, Resource, Result};
use crate::files::changes::Comparison;
use crate::files::changes::diff::Diff;
use crate::git::push::{PushRequest, PushView};
use crate::store::pushes::Push;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Span {
    /// Only what this task changed. Omitted means the whole session.
    response_id: Option<String>,
}

async fn changes(gateway: &Gateway, caller: &Caller, id: &SessionId, span: Span) -> Result<Comparison> {
    let session = gateway.session(&caller.tenant, id).await?;
    let turn = span.response_id.as_deref().map(ResponseId::from_client).transpose();
    gateway.changes(&session, turn.map_err(|error| error.param("response_id"))?.as_ref()).await
}

/// Show what a session changed
///
/// It compares checkpoints, so it needs no runner and no repository.
#[utoipa::path(get, path = "/v1/sessions/{session_id}/diff", operation_id = "getSessionDiff", tag = "Sessions", security(("key" = ["read"])),
    params(("session_id" = String, Path), Span), responses((status = 200, description = "The changed files, with their hunks", body = Diff)))]
pub async fn diff(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<SessionId>,
    Params(span): Params<Span>,
) -> Result<Json<Diff>> {
    changes(&gateway, &caller, &id, span).await?.diff().await.map(Json)
}

/// Download what a session changed as a patch
#[utoipa::path(get, path = "/v1/sessions/{session_id}/patch", operation_id = "downloadSessionPatch", tag = "Sessions", security(("key" = ["read"])),
    params(("session_id" = String, Path), Span),
    responses((status = 200, description = "The text that `git apply` takes, empty if nothing changed", content((String = "text/x-diff")))))]
pub async fn patch(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<SessionId>,
    Params(span): Params<Span>,
) -> Result<Response> {
    let patch = changes(&gateway, &caller, &id, span).await?.patch().await?;
    Ok(([(CONTENT_TYPE, "text/x-diff; charset=utf-8")], attachment(&format!("{id}.patch"), patch))
        .into_response())
}

/// Push a session's change as a new branch
///
/// It makes one commit on the one that was cloned. A branch that exists is never touched.
#[utoipa::path(post, path = "/v1/sessions/{session_id}/push", operation_id = "pushSession", tag = "Sessions", security(("key" = ["manage"])),
    params(("session_id" = String, Path)), request_body = PushRequest, responses((status = 200, description = "The new branch", body = PushView)))]
pub async fn push(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<SessionId>,
    Body(request): Body<PushRequest>,
) -> Result<Json<PushView>> {
    let session = gateway.session(&caller.tenant, &id).await?;
    gateway.push(&caller, session, request).await.map(Json)
}

/// The runner's side of a push, which `terret_protocol::internal::PUSH` describes.
pub fn for_runners() -> MethodRouter<Arc<Gateway>> {
    get(order).post(change).put(outcome)
}

/// The push in the path, which must be under way.
struct Pushing(Push);

impl FromRequestParts<Arc<Gateway>> for Pushing {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        Runner::from_request_parts(parts, gateway).await?;
        let Segments(id) = Segments::<String>::from_request_parts(parts, gateway).await?;
        let unwanted = || Error::new(ErrorCode::SessionNotFound, "Nobody is waiting for that push.");
        let id = RequestId::parse(&id).ok_or_else(unwanted)?;
        gateway.store.push_of_any_tenant(&id).await?.map(Self).ok_or_else(unwanted)
    }
}

async fn order(gateway: App, Pushing(push): Pushing) -> Result<Json<PushOrder>> {
    gateway.push_order(&push).await.map(Json)
}

async fn change(
    gateway: App,
    Pushing(push): Pushing,
    Json(commit): Json<Vec<Entry>>,
) -> Result<axum::body::Body> {
    let session = gateway.session(&push.tenant, &push.session).await?;
    match gateway.changes_to_commit(&session, push.checkpoint, commit).await {
        Ok(changes) => changes.import().await.map(axum::body::Body::from_stream),
        // The runner would only know that it was refused, and the client needs to know why.
        Err(error) => {
            gateway.end_push(&push, &Pushed::Failed(error.clone().into_parts().body.message)).await?;
            Err(error)
        }
    }
}

async fn outcome(gateway: App, Pushing(push): Pushing, Json(outcome): Json<Pushed>) -> Result<()> {
    gateway.end_push(&push, &outcome).await
}
