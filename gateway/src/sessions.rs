//! Sessions: their turns, their share links and their end.

use std::time::Duration;

use serde::Serialize;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{ResponseId, SessionId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::response::{Citation, Item, Response, Status};
use terret_protocol::secret::Secret;
use utoipa::ToSchema;

use crate::Gateway;
use crate::error::{Error, Resource, Result};
use crate::store::sessions::Session;
use crate::store::{Actor, Page, Window};
use crate::tasks::note_of;

const SHARE_PREFIX: &str = "share_";
/// A page of turns ends early once it holds this much text.
const MAX_PAGE_BYTES: usize = 32 << 20;

#[derive(Serialize, ToSchema)]
pub struct Turn {
    /// The response's id.
    id: ResponseId,
    status: Status,
    model: String,
    /// For a resume, its note.
    user: String,
    assistant: String,
    tools: Vec<ToolUse>,
    files: Vec<Citation>,
    created_at: i64,
    completed_at: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct ToolUse {
    name: String,
    /// JSON, as a string.
    arguments: String,
}

impl Turn {
    fn new(user: String, response: Response) -> Self {
        let assistant = response.text();
        let Response { id, status, model, output, created_at, completed_at, .. } = response;
        let (mut tools, mut files) = (Vec::new(), Vec::new());
        for item in output {
            match item {
                Item::FunctionCall { name, arguments, .. } => tools.push(ToolUse { name, arguments }),
                Item::Message { content, .. } => {
                    files.extend(content.into_iter().flat_map(|part| part.annotations))
                }
                _ => {}
            }
        }
        Self { id, status, model, user, assistant, tools, files, created_at, completed_at }
    }

    fn weight(&self) -> usize {
        let tools: usize = self.tools.iter().map(|tool| tool.arguments.len()).sum();
        self.user.len() + self.assistant.len() + tools + self.files.len() * size_of::<Citation>()
    }
}

pub fn expired() -> Error {
    Error::new(
        ErrorCode::SessionExpired,
        "The session is past this server's retention, and its content has been erased.",
    )
}

fn not_shared() -> Error {
    Error::new(ErrorCode::ShareNotFound, "There is no such share link.")
}

impl Gateway {
    pub(crate) async fn session(&self, tenant: &TenantId, id: &SessionId) -> Result<Session> {
        let session = self.store.session(tenant, id).await?.ok_or_else(|| id.not_found())?;
        if session.status.is_some() { Ok(session) } else { Err(expired()) }
    }

    /// Oldest first.
    pub(crate) async fn turns(&self, session: &Session, window: &Window) -> Result<Page<Turn>> {
        let tasks = self.store.tasks_of_session(&session.tenant, &session.id, window).await?;
        let (mut turns, mut weight) = (Vec::<Turn>::new(), 0);
        for task in &tasks.items {
            if weight > MAX_PAGE_BYTES {
                return Ok(Page { next_cursor: turns.last().map(|turn| turn.id.to_string()), items: turns });
            }
            let response = match task.finished_at_ms {
                Some(_) => self.store.response(task).await?,
                None => self.store.replay(task).await?.map(|log| log.fold.response().clone()),
            };
            if let Some((work, response)) = self.store.work(task).await?.zip(response) {
                let user = match work.resumed_request {
                    Some(_) => note_of(&self.store.input_items(task).await?.unwrap_or_default()),
                    None => work.prompt,
                };
                weight += turns.push_mut(Turn::new(user, response)).weight();
            }
        }
        Ok(Page { items: turns, next_cursor: tasks.next_cursor })
    }

    pub(crate) async fn cancel_session(&self, actor: &Actor, id: &SessionId) -> Result<()> {
        match self.store.unfinished_task(&actor.tenant, id).await? {
            Some(task) => self.cancel(actor, &task).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn delete_session(&self, actor: &Actor, id: &SessionId) -> Result<()> {
        let session = self.store.session(&actor.tenant, id).await?.ok_or_else(|| id.not_found())?;
        // A cancel first, so that a stream on the task usually gets its terminal event.
        self.cancel_session(actor, id).await?;
        let (store, dispatcher, actor) = (self.store.clone(), self.dispatcher.clone(), actor.clone());
        // Apart from the request, so that a client that hangs up cannot leave a task running with no session.
        let deletion = async move {
            let unfinished = store.delete_session(&actor, &session.id).await?;
            dispatcher.discard(&session, unfinished).await;
            Ok(())
        };
        tokio::spawn(deletion).await?
    }

    pub(crate) async fn expire_sessions(&self, retention: Duration) -> Result<()> {
        let since_ms = now_ms().saturating_sub(retention.as_millis().try_into().unwrap_or(i64::MAX));
        loop {
            let idle = self.store.idle_sessions_of_any_tenant(since_ms).await?;
            if idle.is_empty() {
                return Ok(());
            }
            for session in idle {
                if self.store.expire_session(&session, since_ms).await? {
                    self.dispatcher.discard(&session, None).await;
                }
            }
        }
    }

    /// The id of the session's link, which is all that it takes to read the session.
    pub(crate) fn share_of(&self, session: &Session) -> Result<Secret> {
        session
            .share
            .as_ref()
            .and_then(|sealed| self.secrets.vault.open(&session.tenant, sealed))
            .ok_or_else(not_shared)
    }

    pub(crate) async fn share(&self, actor: &Actor, id: &SessionId) -> Result<Secret> {
        let link = Secret::generate(SHARE_PREFIX);
        self.store
            .share_session(actor, id, &link.digest(), &self.secrets.vault.seal(&actor.tenant, &link).await?)
            .await?;
        self.share_of(&self.session(&actor.tenant, id).await?)
    }

    /// Returns the link that no longer works.
    pub(crate) async fn unshare(&self, actor: &Actor, id: &SessionId) -> Result<Secret> {
        let session = self.session(&actor.tenant, id).await?;
        self.store.unshare_session(actor, id).await?;
        self.share_of(&session)
    }

    pub(crate) async fn shared_session(&self, link: &str) -> Result<Session> {
        let session = self
            .store
            .shared_session_of_any_tenant(&Secret::from(link).digest())
            .await?
            .ok_or_else(not_shared)?;
        self.count_request(session.id.as_str()).await?;
        Ok(session)
    }
}
