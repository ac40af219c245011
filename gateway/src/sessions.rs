//! Sessions: finding them and their tasks, their share links, and their expiry.

use std::time::Duration;

use terret_protocol::error::ErrorCode;
use terret_protocol::id::{ResponseId, SessionId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::secret::Secret;

use crate::Gateway;
use crate::error::{Error, Resource, Result};
use crate::store::Actor;
use crate::store::sessions::Session;
use crate::store::tasks::{Task, Visibility};

const SHARE_PREFIX: &str = "share_";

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

    /// A task whose response can be read back.
    pub(crate) async fn stored_task(&self, tenant: &TenantId, id: &ResponseId) -> Result<Task> {
        match self.store.task(tenant, id).await? {
            Some(task) if task.visibility == Visibility::Stored => Ok(task),
            Some(task) if task.visibility == Visibility::Expired => Err(expired()),
            _ => Err(id.not_found()),
        }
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
                    self.store.finish_departures(&session.tenant).await?;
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

pub fn busy() -> Error {
    Error::new(ErrorCode::SessionBusy, "This session has a running task or an open terminal.")
}
