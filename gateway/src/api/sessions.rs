use axum::Json;
use serde::{Deserialize, Serialize};
use terret_protocol::id::{HarnessId, SessionId};
use terret_protocol::response::Status;
use terret_protocol::text::one_line;
use utoipa::{IntoParams, ToSchema};

use super::auth::{Can, Read, Run};
use super::extract::{Body, Paging, Params, PathId, window};
use super::turn::InTurn;
use super::{App, Deleted};
use crate::access::check_label;
use crate::error::Result;
use crate::files::container_id;
use crate::git::RepositoryView;
use crate::store::Window;
use crate::store::inheritance::BranchPoint;
use crate::store::sessions::{Session, SessionFilter};
use crate::tasks::turns::Turn;

const MAX_TURNS: usize = 1000;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "session")]
#[schema(as = Session)]
pub struct SessionView {
    id: SessionId,
    harness_id: HarnessId,
    container_id: String,
    /// The start of its first task, until it is renamed.
    title: String,
    /// That of its latest task.
    #[schema(value_type = Status)]
    status: Option<Status>,
    shared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    branched_from: Option<BranchPoint>,
    repository: Option<RepositoryView>,
    /// The one that its latest task read.
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<terret_protocol::id::EnvironmentId>,
    created_at: i64,
    /// When a task last started or ended.
    updated_at: i64,
}

impl From<Session> for SessionView {
    fn from(session: Session) -> Self {
        let Session {
            id,
            harness_id,
            title,
            status,
            share,
            branched_from,
            repository,
            environment,
            created_at,
            updated_at,
            ..
        } = session;
        Self {
            container_id: container_id(&id),
            id,
            harness_id,
            title,
            status,
            shared: share.is_some(),
            branched_from,
            repository: repository.map(Into::into),
            environment,
            created_at,
            updated_at,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filters {
    /// Only those of this harness.
    harness: Option<String>,
    /// Only those whose latest task has this status.
    status: Option<Status>,
    /// Only those whose title holds this text, in any letter case.
    q: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct SessionList {
    sessions: Vec<SessionView>,
    next_cursor: Option<String>,
}

/// List sessions
#[utoipa::path(get, path = "/v1/sessions", operation_id = "listSessions", tag = "Sessions", security(("key" = ["read"])),
    params(Paging, Filters), responses((status = 200, description = "Sessions, newest first", body = SessionList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    Params(filters): Params<Filters>,
    window: Window,
) -> Result<Json<SessionList>> {
    // An id is not looked up, because a deleted harness keeps its sessions.
    let harness = match filters.harness.filter(|name| !name.is_empty()) {
        Some(name) if HarnessId::parse(&name).is_none() => {
            Some(gateway.harness(&caller.tenant, &name).await?.id)
        }
        name => name.and_then(|id| HarnessId::parse(&id)),
    };
    let text = filters.q.map(|text| one_line(&text, 300));
    let filter = SessionFilter { harness: harness.as_ref(), status: filters.status, text: text.as_deref() };
    let page = gateway.store.sessions(&caller.tenant, &filter, &window).await?;
    Ok(Json(SessionList {
        sessions: page.items.into_iter().map(SessionView::from).collect(),
        next_cursor: page.next_cursor,
    }))
}

/// Read a session
#[utoipa::path(get, path = "/v1/sessions/{session_id}", operation_id = "getSession", tag = "Sessions", security(("key" = ["read"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The session", body = SessionView)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionView>> {
    Ok(Json(gateway.session(&caller.tenant, &id).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenameSession {
    title: String,
}

/// Rename a session
#[utoipa::path(patch, path = "/v1/sessions/{session_id}", operation_id = "renameSession", tag = "Sessions", security(("key" = ["run"])),
    params(("session_id" = String, Path)), request_body = RenameSession, responses((status = 200, description = "The session", body = SessionView)))]
pub async fn rename(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<SessionId>,
    Body(request): Body<RenameSession>,
) -> Result<Json<SessionView>> {
    let session = gateway.session(&caller.tenant, &id).await?;
    check_label("title", &request.title)?;
    gateway.store.rename_session(&session, &request.title).await?;
    Ok(Json(Session { title: request.title, ..session }.into()))
}

/// Delete a session
///
/// Its task is cancelled, and its responses, files and share link are erased.
#[utoipa::path(delete, path = "/v1/sessions/{session_id}", operation_id = "deleteSession", tag = "Sessions", security(("key" = ["run"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<SessionId>,
) -> Result<Json<Deleted>> {
    gateway.delete_session(&caller.actor(), &id).await?;
    Ok(Deleted::new("session", id))
}

/// Delete a session, by the protocol's older route
#[utoipa::path(delete, path = "/v1/traces/{session_id}", operation_id = "deleteTrace", tag = "Sessions", security(("key" = ["run"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete_trace(gateway: App, can: Can<Run>, id: PathId<SessionId>) -> Result<Json<Deleted>> {
    delete(gateway, can, id).await
}

/// Cancel whatever is running in a session
///
/// The session can be continued afterwards.
#[utoipa::path(post, path = "/v1/sessions/{session_id}/cancel", operation_id = "cancelSession", tag = "Sessions", security(("key" = ["run"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The session", body = SessionView)))]
pub async fn cancel(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionView>> {
    gateway.cancel_session(&caller.actor(), &id).await?;
    Ok(Json(gateway.session(&caller.tenant, &id).await?.into()))
}

/// Clients of the protocol expect a whole transcript, so a page is as long as it may be unless they ask.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TurnPaging {
    /// How many to list; 1,000 by default.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl TurnPaging {
    pub fn window(self) -> Result<Window> {
        window(self.limit.or(Some(MAX_TURNS)), self.cursor, MAX_TURNS, "cursor")
    }
}

#[derive(Serialize, ToSchema)]
pub struct TurnList {
    turns: Vec<Turn>,
    next_cursor: Option<String>,
}

/// List a session's turns
#[utoipa::path(get, path = "/v1/sessions/{session_id}/turns", operation_id = "getSessionTurns", tag = "Sessions", security(("key" = ["read"])),
    params(("session_id" = String, Path), TurnPaging), responses((status = 200, description = "Its stored tasks, oldest first", body = TurnList)))]
pub async fn turns(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<SessionId>,
    Params(paging): Params<TurnPaging>,
) -> Result<Json<TurnList>> {
    let page = gateway.turns(&gateway.session(&caller.tenant, &id).await?, &paging.window()?).await?;
    Ok(Json(TurnList { turns: page.items, next_cursor: page.next_cursor }))
}
