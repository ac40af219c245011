//! A new session that starts from a moment of another.

use std::collections::{HashSet, VecDeque};

use terret_protocol::checkpoint::{EncodedPath, Entry, Kind};
use terret_protocol::error::ErrorCode;

use super::turns::Turn;
use crate::Gateway;
use crate::error::{Error, Result};
use crate::store::Window;
use crate::store::checkpoints::content;
use crate::store::inheritance::{BranchPoint, Inheritance};
use crate::store::sessions::Session;
use crate::store::tasks::Task;

/// They hold the path of the workspace that they were made in, or can be made again.
const LEFT_BEHIND: &[&str] = &["node_modules", ".venv", "__pycache__", ".cache"];
/// Of the latest turns, which are the ones that are copied.
const MAX_INHERITED_BYTES: usize = 8 << 20;
const MAX_INHERITED_TURNS: usize = 1000;
const TURNS_AT_ONCE: usize = 100;

pub fn unavailable(reason: &str) -> Error {
    Error::new(ErrorCode::BranchUnavailable, reason).param("previous_response_id")
}

/// A session's files without its conversation.
pub struct StartingFiles {
    pub source: Session,
    pub inheritance: Inheritance,
}

impl Gateway {
    /// As `task`, which has ended, left them, with the dependencies that it installed.
    pub(crate) async fn files_after(&self, task: &Task) -> Result<StartingFiles> {
        let source = self.session(&task.tenant, &task.session_id).await?;
        self.check_saved(task).await?;
        let inheritance = self.files_at(&source, task.checkpoints.1, &[]).await?;
        Ok(StartingFiles { source, inheritance })
    }

    /// As `task` left its session.
    pub(super) async fn branch_after(
        &self,
        session: &Session,
        task: &Task,
    ) -> Result<(Inheritance, Vec<Turn>)> {
        if task.finished_at_ms.is_none() {
            return Err(unavailable("That response is still running."));
        } else if !self.is_saved(task).await? {
            return Err(unavailable("The files that that response left were never saved."));
        }
        let (turns, turn) = self.turns_through(session, task).await?;
        let branched_from =
            Some(BranchPoint { response_id: task.id.clone(), session_id: session.id.clone(), turn });
        Ok((
            Inheritance { branched_from, ..self.files_at(session, task.checkpoints.1, LEFT_BEHIND).await? },
            turns,
        ))
    }

    /// As `task` found its session.
    pub(super) async fn branch_before(
        &self,
        session: &Session,
        task: &Task,
    ) -> Result<(Inheritance, Vec<Turn>)> {
        let (mut turns, _) = self.turns_through(session, task).await?;
        turns.pop_if(|turn| turn.id == task.id);
        Ok((self.files_at(session, task.checkpoints.0, LEFT_BEHIND).await?, turns))
    }

    /// Also gives how many there are, with those that are too many to copy.
    async fn turns_through(&self, session: &Session, task: &Task) -> Result<(Vec<Turn>, usize)> {
        let (mut turns, mut count, mut weight, mut after) = (VecDeque::new(), 0, 0, None);
        loop {
            let page = self.turns(session, &Window { limit: TURNS_AT_ONCE, after }).await?;
            for mut turn in page.items.into_iter().filter(|turn| turn.id <= task.id) {
                (turn.inherited, count, weight) = (true, count + 1, weight + turn.weight());
                turns.push_back(turn);
                while turns.len() > 1 && (weight > MAX_INHERITED_BYTES || turns.len() > MAX_INHERITED_TURNS) {
                    weight -= turns.pop_front().map_or(0, |oldest| oldest.weight());
                }
            }
            after = page.next_cursor.filter(|cursor| cursor.as_str() < task.id.as_str());
            if after.is_none() {
                return Ok((turns.into(), count));
            }
        }
    }

    async fn files_at(
        &self,
        session: &Session,
        checkpoint: u64,
        left_behind: &[&str],
    ) -> Result<Inheritance> {
        let clone = session.repository.as_ref().and_then(|repository| repository.cloned.as_ref());
        // A task that was read before its clone was saved starts from that too.
        let checkpoint = checkpoint.max(clone.map_or(0, |clone| clone.checkpoint));
        let mut entries = self.store.workspace_at(session, checkpoint).await?;
        let baseline = match clone {
            Some(clone) => self.store.workspace_at(session, clone.checkpoint).await?,
            None => Vec::new(),
        };
        // A push would delete a tracked file that was left.
        let cloned: HashSet<_> = baseline.iter().map(|entry| &entry.path).collect();
        let is_left = |path: &EncodedPath| {
            path.as_str().split('/').any(|name| left_behind.contains(&name)) && !cloned.contains(path)
        };
        entries.retain(|entry| !is_left(&entry.path));
        for entry in &mut entries {
            if let Kind::File { linked_to, .. } = &mut entry.kind {
                linked_to.take_if(|first| is_left(first) || !first.as_str().starts_with("workspace/"));
            }
        }
        let mut names: HashSet<String> = self.store.artifact_names(session).await?.into_iter().collect();
        let artifact = |entry: &Entry| {
            let blob = content(entry)?.clone();
            Some((names.take(entry.path.readable().strip_prefix("workspace/")?)?, blob))
        };
        // Files that are being erased must not pass for the workspace.
        self.session(&session.tenant, &session.id).await?;
        Ok(Inheritance {
            artifacts: entries.iter().filter_map(artifact).collect(),
            entries,
            baseline,
            ..Inheritance::default()
        })
    }
}
