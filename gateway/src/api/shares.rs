//! Read-only links to a session. A link outlives the key that made it, so managing one takes both
//! `read` and `run`.

use axum::http::HeaderMap;
use axum::response::Response;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use terret_protocol::id::SessionId;
use terret_protocol::response::Status;
use terret_protocol::secret::Secret;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Run};
use super::buffers::Owner;
use super::download::{Binary, download};
use super::extract::{Body, Params, PathId, Segments};
use super::files::FileView;
use super::sessions::TurnPaging;
use crate::error::Result;
use crate::holdings::Party;
use crate::store::keys::Scope;
use crate::tasks::turns::Turn;

pub const PATH: &str = "/v1/shares/";

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "session.share")]
pub struct SessionShare {
    id: String,
    /// Relative to the server's base URL. Whoever has it can read the session.
    url: String,
    enabled: bool,
}

fn share(link: &Secret, enabled: bool) -> Json<SessionShare> {
    Json(SessionShare { id: link.expose().to_owned(), url: format!("{PATH}{}", link.expose()), enabled })
}

#[derive(Deserialize, ToSchema)]
pub struct ShareSession {
    /// False revokes the link.
    enabled: Option<bool>,
}

/// Share a session
///
/// A session has one link, which stays the same until it is revoked.
#[utoipa::path(post, path = "/v1/sessions/{session_id}/share", operation_id = "shareSession", tag = "Sessions", security(("key" = ["read", "run"])),
    params(("session_id" = String, Path)), request_body = Option<ShareSession>, responses((status = 200, description = "The link", body = SessionShare)))]
pub async fn create(
    gateway: App,
    can: Can<Run>,
    id: PathId<SessionId>,
    Body(request): Body<ShareSession>,
) -> Result<Json<SessionShare>> {
    if request.enabled == Some(false) {
        return revoke(gateway, can, id).await;
    }
    can.0.require([Scope::Read])?;
    Ok(share(&gateway.share(&can.0.actor(), &id.0).await?, true))
}

/// Read a session's share link
#[utoipa::path(get, path = "/v1/sessions/{session_id}/share", operation_id = "getSessionShare", tag = "Sessions", security(("key" = ["read", "run"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The link", body = SessionShare)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionShare>> {
    caller.require([Scope::Read])?;
    Ok(share(&gateway.share_of(&gateway.session(&caller.tenant, &id).await?)?, true))
}

/// Revoke a session's share link
#[utoipa::path(delete, path = "/v1/sessions/{session_id}/share", operation_id = "revokeSessionShare", tag = "Sessions", security(("key" = ["run"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The link that no longer works", body = SessionShare)))]
pub async fn revoke(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionShare>> {
    Ok(share(&gateway.unshare(&caller.actor(), &id).await?, false))
}

/// A conversation and its artifacts, without instructions, metadata or tool results.
#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "session.shared")]
pub struct SharedSession {
    title: String,
    #[schema(value_type = Status)]
    status: Option<Status>,
    created_at: i64,
    turns: Vec<Turn>,
    /// For more turns.
    next_cursor: Option<String>,
    files: Vec<FileView>,
}

/// Open a share link
#[utoipa::path(get, path = "/v1/shares/{share_id}", operation_id = "getSharedSession", tag = "Sessions",
    params(("share_id" = String, Path), TurnPaging), responses((status = 200, description = "The session as it is now", body = SharedSession)))]
pub async fn view(
    gateway: App,
    Extension(owner): Extension<Owner>,
    Segments(link): Segments<String>,
    Params(paging): Params<TurnPaging>,
) -> Result<Json<SharedSession>> {
    let session = gateway.shared_session(&link).await?;
    owner.set(Party::LinksOf(session.tenant.clone()));
    gateway.buffers.turns.wait_for(&owner).await?;
    let turns = gateway.turns(&session, &paging.window()?).await?;
    let files = gateway
        .store
        .artifacts(&session.tenant, &session.id)
        .await?
        .into_iter()
        .map(FileView::from)
        .collect();
    let (title, status, created_at) = (session.title, session.status, session.created_at);
    Ok(Json(SharedSession {
        title,
        status,
        created_at,
        turns: turns.items,
        next_cursor: turns.next_cursor,
        files,
    }))
}

/// Download an artifact of a shared session
#[utoipa::path(get, path = "/v1/shares/{share_id}/files/{file_id}/content", operation_id = "downloadSharedFile", tag = "Sessions",
    params(("share_id" = String, Path), ("file_id" = String, Path)),
    responses((status = 200, description = "Its bytes", content((Binary = "*/*"))), (status = 206, description = "The range that was asked for", content((Binary = "*/*")))))]
pub async fn content(
    gateway: App,
    Segments((link, id)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let session = gateway.shared_session(&link).await?;
    let file = gateway.artifact(&session.tenant, Some(&session.id), &id).await?;
    download(&gateway, &file.tenant, &file.name, &file.content, &headers).await
}
