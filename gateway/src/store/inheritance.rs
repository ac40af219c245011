//! What a new session has from before its first task: imported turns, or another session's turns and files.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::Row;
use terret_protocol::checkpoint::{Blob, Entry};
use terret_protocol::git::Repository;
use terret_protocol::id::{ResponseId, SessionId, TenantId};
use utoipa::ToSchema;

use super::bulk::{Bulk, Cell};
use super::checkpoints::content;
use super::engine::Write;
use super::files::{self, ArtifactChanges, ArtifactLimits};
use super::row::{Columns, all, to_json};
use super::sessions::Session;
use super::tasks::Task;
use super::{Result, Store};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BranchPoint {
    pub response_id: ResponseId,
    pub session_id: SessionId,
    /// That response's place among its session's turns, from 1.
    pub turn: usize,
}

#[derive(Default)]
pub struct Inheritance {
    /// A list, as JSON.
    pub turns: Option<String>,
    pub branched_from: Option<BranchPoint>,
    /// The clone that they started from, which becomes the first checkpoint.
    pub baseline: Vec<Entry>,
    /// They become the next.
    pub entries: Vec<Entry>,
    pub artifacts: Vec<(String, Blob)>,
}

impl Inheritance {
    pub fn repository_of(source: &Session) -> Option<Repository> {
        let mut repository = source.repository.clone()?;
        repository.cloned.iter_mut().for_each(|cloned| cloned.checkpoint = 1);
        Some(repository)
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = &str> {
        self.baseline.iter().chain(&self.entries).filter_map(content).map(|blob| blob.digest.as_str())
    }

    pub(super) async fn give_workspace(&self, write: &mut Write, session: &mut Session) -> Result<()> {
        if self.entries.is_empty() && self.branched_from.is_none() {
            return Ok(());
        }
        let latest = if self.baseline.is_empty() { i64::from(!self.entries.is_empty()) } else { 2 };
        (session.checkpoint, session.branched_from) = (latest as u64, self.branched_from.clone());
        let mut fresh: HashMap<_, _> = self.entries.iter().map(|entry| (&entry.path, entry)).collect();
        let row = |entry: &Entry, since: i64, until| {
            let digest = Cell::Text(content(entry).map(|blob| blob.digest.clone()));
            Ok([
                session.id.as_str().into(),
                entry.path.as_str().into(),
                since.into(),
                Cell::Integer(until),
                digest,
                to_json(entry)?.into(),
            ])
        };
        let mut rows = Vec::new();
        for entry in &self.baseline {
            let stays = fresh.get(&entry.path) == Some(&entry) && fresh.remove(&entry.path).is_some();
            rows.push(row(entry, 1, (!stays).then_some(latest)));
        }
        rows.extend(fresh.into_values().map(|entry| row(entry, latest, None)));
        let sql = "INSERT INTO entries (session_id, path, since_checkpoint, until_checkpoint, digest, entry) VALUES {list}";
        Bulk::new(sql, []).insert(write, rows.into_iter().collect::<Result<_>>()?).await?;
        let point = Cell::Text(self.branched_from.as_ref().map(to_json).transpose()?);
        let values = [session.id.as_str().into(), (session.checkpoint as i64).into(), point];
        write.defer("UPDATE sessions SET checkpoint = $2, branched_from = $3 WHERE id = $1", values).await
    }

    pub(super) async fn give_artifacts(&self, write: &mut Write, task: &Task) -> Result<()> {
        if self.artifacts.is_empty() {
            return Ok(());
        }
        let changes = ArtifactChanges { written: self.artifacts.clone(), removed: Vec::new() };
        files::change_artifacts(write, task, changes, ArtifactLimits { count: u64::MAX, bytes: u64::MAX })
            .await?;
        // The task did not make them, so it does not cite them.
        write
            .defer("UPDATE files SET task_id = NULL WHERE session_id = $1", [task.session_id.as_str().into()])
            .await
    }
}

impl Store {
    /// They go when the session's first response is deleted, since they came with it.
    pub async fn prior_turns<T: DeserializeOwned>(
        &self,
        tenant: &TenantId,
        session: &SessionId,
    ) -> Result<Vec<T>> {
        let turns = sqlx::query(
            "SELECT prior_turns FROM tasks JOIN task_contents ON task_id = id WHERE tenant_id = $1
             AND id = (SELECT MIN(id) FROM tasks WHERE session_id = $2) AND visibility = 'stored' AND prior_turns IS NOT NULL",
        );
        let turns = turns.bind(tenant.as_str()).bind(session.as_str()).fetch_optional(&self.pool).await?;
        turns.map_or(Ok(Vec::new()), |row| row.json("prior_turns"))
    }

    /// Of all that has ever been an artifact of the session.
    pub async fn artifact_names(&self, session: &Session) -> Result<Vec<String>> {
        let names = sqlx::query("SELECT name FROM files WHERE session_id = $1").bind(session.id.as_str());
        all(names.fetch_all(&self.pool).await?, |row| row.try_get("name"))
    }
}
