//! Tasks as clients see them: asking for one, reading it, stopping it.

mod admission;
mod attachments;
mod feed;
pub mod input;
mod model;
mod reading;
pub mod request;
mod resume;
pub mod trace;

use std::time::Duration;

use terret_protocol::id::{ResponseId, TenantId};
use terret_protocol::internal::Exchange;

pub use self::resume::note_of;
use crate::Gateway;
use crate::error::{Resource, Result};
use crate::store::Actor;
use crate::store::tasks::{Task, Visibility};

/// A cancel waits this long for the work to stop, so that its answer usually shows the final status.
/// It counts from the start, and leaves a busy machine time to answer within UHP's one second.
const CANCEL_PATIENCE: Duration = Duration::from_millis(700);
/// How much of a lost conversation is given back to the agent, counting from its end.
const MAX_TRANSCRIPT_BYTES: usize = 256 << 10;

impl Gateway {
    /// A task whose response can be read back.
    pub(crate) async fn stored_task(&self, tenant: &TenantId, id: &ResponseId) -> Result<Task> {
        match self.store.task(tenant, id).await? {
            Some(task) if task.visibility == Visibility::Stored => Ok(task),
            Some(task) if task.visibility == Visibility::Expired => Err(crate::sessions::expired()),
            _ => Err(id.not_found()),
        }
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

    /// The turns before `task`, oldest first.
    pub(crate) async fn transcript(&self, task: &Task) -> Result<Vec<Exchange>> {
        let (mut exchanges, mut room, mut before) = (Vec::new(), MAX_TRANSCRIPT_BYTES, task.id.clone());
        'pages: loop {
            let turns = self.store.earlier_turns(task, &before).await?;
            if turns.is_empty() {
                break;
            }
            for (work, response) in turns {
                let cut =
                    |text: &str| terret_protocol::text::prefix(text, MAX_TRANSCRIPT_BYTES / 4).to_owned();
                let exchange = Exchange { user: cut(&work.prompt), assistant: cut(&response.text()) };
                let Some(left) = room.checked_sub(exchange.user.len() + exchange.assistant.len()) else {
                    break 'pages;
                };
                (room, before) = (left, response.id);
                exchanges.push(exchange);
            }
        }
        exchanges.reverse();
        Ok(exchanges)
    }
}
