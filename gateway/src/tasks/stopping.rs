//! Cancelling a task, and deleting its session from under it.

use std::time::Duration;

use terret_protocol::id::{ResponseId, SessionId, TenantId};

use crate::Gateway;
use crate::error::{Resource, Result};
use crate::store::Actor;
use crate::store::tasks::{Task, Visibility};

/// A cancel waits this long for the work to stop, so that its answer usually shows the final status.
/// It counts from the start, and leaves a busy machine time to answer within UHP's one second.
const CANCEL_PATIENCE: Duration = Duration::from_millis(700);

impl Gateway {
    /// A task that is stored, or is not to be but still runs.
    pub(crate) async fn controllable_task(&self, tenant: &TenantId, id: &ResponseId) -> Result<Task> {
        let is_controllable = |task: &Task| match task.visibility {
            Visibility::Stored => true,
            Visibility::Unstored => task.finished_at_ms.is_none() && !task.is_terminal,
            Visibility::Deleted | Visibility::Expired => false,
        };
        self.store.task(tenant, id).await?.filter(is_controllable).ok_or_else(|| id.not_found())
    }

    pub(crate) async fn cancel(&self, actor: &Actor, task: &Task) -> Result<()> {
        if task.finished_at_ms.is_some() {
            return Ok(());
        }
        let deadline = tokio::time::Instant::now() + CANCEL_PATIENCE;
        // Apart from the request, so that a client that hangs up cannot leave it stored but not acted on.
        let (dispatcher, actor, id) = (self.dispatcher.clone(), actor.clone(), task.id.clone());
        tokio::spawn(async move { dispatcher.cancel(&actor, &id).await }).await??;
        tokio::time::timeout_at(deadline, self.until_finished(task)).await.unwrap_or(Ok(()))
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
        let cluster = self.cluster.clone();
        // Apart from the request, so that a client that hangs up cannot leave a task running with no session.
        let deletion = async move {
            let unfinished = store.delete_session(&actor, &session.id).await?;
            cluster.automation.notify_one();
            dispatcher.discard(&session, unfinished).await;
            Ok(store.finish_departures(&actor.tenant).await?)
        };
        tokio::spawn(deletion).await?
    }
}
