//! How a workspace differs between two checkpoints, in git's terms. It needs no runner and no repository.

mod binary;
pub mod diff;
mod hunks;
mod import;
mod patch;
mod renames;
mod selection;
mod source;
mod tree;

use std::time::{Duration, Instant};

use terret_protocol::checkpoint::Entry;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::ResponseId;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

use self::source::Source;
use self::tree::{Change, Tree};
use crate::Gateway;
use crate::error::{Error, Resource, Result};
use crate::store::sessions::Session;

/// Bounds the listings in memory, and the threads that compare.
static TURNS: Semaphore = Semaphore::const_new(4);
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub struct Comparison {
    source: Source,
    /// By path.
    changes: Vec<Change>,
}

impl Gateway {
    /// What one of the session's turns changed, or all of them.
    pub(crate) async fn changes(&self, session: &Session, turn: Option<&ResponseId>) -> Result<Comparison> {
        let baseline = self.store.baseline(session).await?;
        let (before, after) = match turn {
            Some(id) => {
                self.checkpoints_of_turn(session, id).await.map_err(|error| error.param("response_id"))?
            }
            // A clone may have been saved since the session was read.
            None => (baseline, session.checkpoint.max(baseline)),
        };
        let source = Source::new(&self.blobs, &session.tenant);
        if before == after {
            return Ok(Comparison { source, changes: Vec::new() });
        }
        let turn = take_turn().await?;
        let start = tree::of(self.store.workspace_at(session, baseline).await?);
        let before = match before == baseline {
            true => None,
            false => Some(tree::of(self.store.workspace_at(session, before).await?)),
        };
        let after = tree::of(self.store.workspace_at(session, after).await?);
        let cloned = session.repository.as_ref().and_then(|repository| repository.cloned.as_ref());
        let is_commit = cloned.is_some_and(|cloned| cloned.session == session.id);
        compute(turn, move || {
            let deadline = Instant::now() + TIME_LIMIT;
            let select = |tree, tracked: &Tree| selection::select(tree, tracked, &source, deadline);
            // Inherited files include what their own .gitignore ignores, which nobody ever tracked.
            let tracked = if is_commit { selection::acceptable(start) } else { select(start, &Tree::new())? };
            let before = before.map(|before| select(before, &tracked)).transpose()?;
            let changes = tree::compare(before.as_ref().unwrap_or(&tracked), &select(after, &tracked)?);
            Ok(Comparison { changes: renames::find(changes, &source)?, source })
        })
        .await
    }

    /// How the session's files at that checkpoint differ from a commit's. It has no renames.
    pub(crate) async fn changes_to_commit(
        &self,
        session: &Session,
        checkpoint: u64,
        commit: Vec<Entry>,
    ) -> Result<Comparison> {
        let (turn, source) = (take_turn().await?, Source::new(&self.blobs, &session.tenant));
        let after = self.store.workspace_at(session, checkpoint).await?;
        // Erased files must not pass for files that the agent deleted.
        self.session(&session.tenant, &session.id).await?;
        compute(turn, move || {
            let tracked = selection::acceptable(tree::of(commit));
            let after = selection::select(tree::of(after), &tracked, &source, Instant::now() + TIME_LIMIT)?;
            Ok(Comparison { changes: tree::compare(&tracked, &after), source })
        })
        .await
    }

    async fn checkpoints_of_turn(&self, session: &Session, id: &ResponseId) -> Result<(u64, u64)> {
        match self.stored_task(&session.tenant, id).await? {
            task if task.session_id != session.id => Err(id.not_found()),
            task if task.finished_at_ms.is_none() => {
                Err(Error::new(ErrorCode::SessionBusy, "That task's files are saved only when it ends."))
            }
            task => Ok(task.checkpoints),
        }
    }
}

async fn take_turn() -> Result<SemaphorePermit<'static>> {
    TURNS.acquire().await.map_err(Error::internal)
}

/// The thread keeps the turn, since it goes on when its client hangs up.
async fn compute<T: Send + 'static>(
    turn: SemaphorePermit<'static>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(move || {
        let _turn = turn;
        work()
    })
    .await?
}
