//! A session's files as each turn left them.

use std::collections::{HashMap, HashSet};

use sqlx::Row;
use terret_protocol::checkpoint::{Blob, Changes, EncodedPath, Entry, Kind};
use terret_protocol::git::{Cloned, Repository};
use terret_protocol::id::{RunnerId, SessionId};
use terret_protocol::internal::NewCheckpoint;
use terret_protocol::link::{Attachment, Work};

use super::blobs::Owning;
use super::bulk::{Bulk, Cell};
use super::engine::{Durability, Manner, Write};
use super::files::{self, ArtifactChanges, ArtifactLimits};
use super::releasing::PIECE;
use super::row::{Columns, all, to_json};
use super::sessions::Session;
use super::tasks::Task;
use super::{Result, Store, sessions};

/// The digests that changed paths had before, for those that were files.
pub type Earlier = HashMap<String, String>;

#[derive(Debug, PartialEq)]
pub enum Stored {
    /// With how many artifacts were over the limits.
    Yes { unlisted: usize },
    /// The task has ended, the session has moved on, or a file's bytes are missing.
    Refused,
}

pub fn content(entry: &Entry) -> Option<&Blob> {
    match &entry.kind {
        Kind::File { content, .. } => Some(content),
        _ => None,
    }
}

impl Store {
    /// The session's latest checkpoint.
    pub async fn entries(&self, task: &Task) -> Result<Vec<Entry>> {
        let rows =
            sqlx::query("SELECT entry FROM entries WHERE session_id = $1 AND until_checkpoint IS NULL")
                .bind(task.session_id.as_str())
                .fetch_all(&self.pool)
                .await?;
        all(rows, |row| row.json("entry"))
    }

    /// What was beneath `workspace/` at that checkpoint.
    pub async fn workspace_at(&self, session: &Session, number: u64) -> Result<Vec<Entry>> {
        let rows = sqlx::query(
            "SELECT entry FROM entries WHERE session_id = $1 AND path LIKE 'workspace/%'
             AND since_checkpoint <= $2 AND COALESCE(until_checkpoint, $2 + 1) > $2",
        );
        let rows = rows.bind(session.id.as_str()).bind(number as i64).fetch_all(&self.pool).await?;
        all(rows, |row| row.json("entry"))
    }

    /// What was at that path when the task ended.
    pub async fn entry_after(&self, task: &Task, path: &EncodedPath) -> Result<Option<Entry>> {
        let find = sqlx::query(
            "SELECT entry FROM entries WHERE session_id = $1 AND path = $3
             AND since_checkpoint <= $2 AND COALESCE(until_checkpoint, $2 + 1) > $2",
        );
        let find = find.bind(task.session_id.as_str()).bind(task.checkpoints.1 as i64).bind(path.as_str());
        find.fetch_optional(&self.pool).await?.map(|row| row.json("entry")).transpose()
    }

    /// The checkpoint that the session started from.
    pub async fn baseline(&self, session: &Session) -> Result<u64> {
        if let Some(Repository { cloned: Some(cloned), .. }) = &session.repository {
            return Ok(cloned.checkpoint);
        }
        let first =
            sqlx::query("SELECT checkpoint_before FROM tasks WHERE session_id = $1 ORDER BY id LIMIT 1");
        let first = first.bind(session.id.as_str()).fetch_optional(&self.pool).await?;
        first.map_or(Ok(0), |row| row.count("checkpoint_before"))
    }

    /// The files given to the session's latest tasks, back to the last whose turn was saved.
    pub async fn unsaved_attachments(&self, task: &Task) -> Result<Vec<Attachment>> {
        let rows = sqlx::query(
            "SELECT work FROM tasks JOIN task_contents ON task_id = id
             WHERE session_id = $1 AND id >= (SELECT COALESCE(checkpoint_task_id, '') FROM sessions WHERE id = $1)
             AND checkpoint_after IS NULL
             ORDER BY id DESC LIMIT 8",
        );
        let rows = rows.bind(task.session_id.as_str()).fetch_all(&self.pool).await?;
        Ok(all(rows, |row| row.json::<Work>("work"))?.into_iter().flat_map(|work| work.attachments).collect())
    }

    /// Stores a checkpoint, with the artifacts that `artifacts` finds in it.
    pub async fn add_checkpoint(
        &self,
        task: &Task,
        NewCheckpoint { number, changes, inline, cloned, .. }: &NewCheckpoint,
        artifacts: impl FnOnce(&Earlier) -> ArtifactChanges,
        limits: ArtifactLimits,
    ) -> Result<Stored> {
        let (session, number) = (task.session_id.as_str(), *number as i64);
        let mut digests: Vec<&str> =
            changes.written.iter().filter_map(content).map(|blob| blob.digest.as_str()).collect();
        // Synced, because it frees blobs that the checkpoint before it needs.
        let mut owning = if changes.written.len() + changes.removed.len() > PIECE {
            digests = self.hand_over(task, number, digests).await?;
            self.owning(&task.tenant, Durability::Synced).await?
        } else {
            Owning::new(self.begin(Durability::Synced, Manner::Grouped).await?, &task.tenant).await?
        };
        // First, because an update that waits for a row does not run its subquery again.
        sessions::lock(&mut owning.write, &task.session_id).await?;
        let advanced = sqlx::query(
            "UPDATE sessions SET checkpoint = $2, checkpoint_task_id = $3, checkpoint_unlisted = 0
             WHERE id = $1 AND checkpoint = $2 - 1 AND EXISTS (SELECT 1 FROM tasks WHERE id = $3 AND attempt = $4 AND finished_at IS NULL)
             AND COALESCE(runner_id, '') = $5",
        );
        if advanced
            .bind(session)
            .bind(number)
            .bind(task.id.as_str())
            .bind(i64::from(task.attempt()))
            .bind(task.runner.as_ref().map_or("", RunnerId::as_str))
            .execute(&mut *owning.write)
            .await?
            .rows_affected()
            == 0
        {
            let repeat = sqlx::query(
                "SELECT checkpoint_unlisted FROM sessions WHERE id = $1 AND checkpoint = $2 AND checkpoint_task_id = $3",
            );
            let repeat = repeat
                .bind(session)
                .bind(number)
                .bind(task.id.as_str())
                .fetch_optional(&mut *owning.write)
                .await?;
            let unlisted = repeat.map(|row| row.count("checkpoint_unlisted")).transpose()?;
            let verdict =
                unlisted.map_or(Stored::Refused, |unlisted| Stored::Yes { unlisted: unlisted as usize });
            return owning.write.give_up(verdict).await;
        }
        owning.add_inline(inline, &digests).await?;
        if !owning.own(session, digests).await?.is_empty() {
            return owning.write.give_up(Stored::Refused).await;
        }
        let earlier = replace_entries(&mut owning, session, number, changes).await?;
        let unlisted = files::change_artifacts(&mut owning.write, task, artifacts(&earlier), limits).await?;
        // What is more than a piece, as an earlier attempt may have sent, runs out by itself.
        owning.release_piece(task.id.as_str(), None).await?;
        if unlisted > 0 {
            let sql = "UPDATE sessions SET checkpoint_unlisted = $2 WHERE id = $1";
            owning.write.defer(sql, [session.into(), (unlisted as i64).into()]).await?;
        }
        if let Some(commit) = cloned {
            start_from_clone(&mut owning.write, &task.session_id, number, commit).await?;
        } else {
            let sql = "UPDATE tasks SET checkpoint_after = $2 WHERE id = $1";
            owning.write.defer(sql, [task.id.as_str().into(), number.into()]).await?;
        }
        owning.commit().await?;
        Ok(Stored::Yes { unlisted })
    }

    /// Gives the session the task's blobs ahead of a large checkpoint, whose own commit is then short, and returns
    /// those that are not stored yet. If the checkpoint never comes, the session keeps them until it is erased.
    async fn hand_over<'a>(
        &self,
        task: &Task,
        number: i64,
        mut digests: Vec<&'a str>,
    ) -> Result<Vec<&'a str>> {
        digests.sort_unstable();
        digests.dedup();
        let mut missing = HashSet::new();
        for piece in digests.chunks(PIECE) {
            let mut owning = self.owning(&task.tenant, Durability::Unsynced).await?;
            let is_awaited = sqlx::query(
                "SELECT tasks.id FROM tasks JOIN sessions ON sessions.id = session_id
                 WHERE tasks.id = $1 AND attempt = $2 AND finished_at IS NULL AND checkpoint = $3",
            );
            let is_awaited =
                is_awaited.bind(task.id.as_str()).bind(i64::from(task.attempt())).bind(number - 1);
            if is_awaited.fetch_optional(&mut *owning.write).await?.is_none() {
                return Ok(digests);
            }
            missing.extend(owning.own(task.session_id.as_str(), piece.iter().copied()).await?);
            owning.release(task.id.as_str(), piece).await?;
            owning.commit().await?;
        }
        digests.retain(|digest| missing.contains(*digest));
        Ok(digests)
    }
}

/// Every task so far now starts there, those that failed to clone too, so the clone is no turn's change.
async fn start_from_clone(write: &mut Write, session: &SessionId, number: i64, commit: &str) -> Result<()> {
    let row = sqlx::query("SELECT repository FROM sessions WHERE id = $1").bind(session.as_str());
    let cloned = Some(Cloned { commit: commit.to_owned(), checkpoint: number as u64 });
    let repository = Repository { cloned, ..row.fetch_one(&mut **write).await?.json("repository")? };
    let sql = "UPDATE sessions SET repository = $2 WHERE id = $1";
    write.defer(sql, [session.as_str().into(), to_json(&repository)?.into()]).await?;
    let sql = "UPDATE tasks SET checkpoint_before = $2, checkpoint_after = NULL WHERE session_id = $1";
    write.defer(sql, [session.as_str().into(), number.into()]).await
}

async fn replace_entries(
    owning: &mut Owning<'_>,
    session: &str,
    number: i64,
    changes: &Changes,
) -> Result<Earlier> {
    let paths =
        changes.written.iter().map(|entry| &entry.path).chain(&changes.removed).map(EncodedPath::as_str);
    // The first checkpoint replaces nothing.
    let (home, workspace): (Vec<&str>, Vec<&str>) =
        paths.filter(|_| number > 1).partition(|path| path.starts_with("home/"));

    // A CLI's transcript grows with every turn, so keeping each version would cost the square of its size.
    let sql = "DELETE FROM entries WHERE session_id = $1 AND until_checkpoint IS NULL AND path IN ({list}) RETURNING path, digest";
    let dropped = digests_by_path(Bulk::new(sql, [session.into()]).over(&mut owning.write, &home).await?)?;
    let sql = "UPDATE entries SET until_checkpoint = $2
               WHERE session_id = $1 AND until_checkpoint IS NULL AND path IN ({list}) RETURNING path, digest";
    let earlier = digests_by_path(
        Bulk::new(sql, [session.into(), number.into()]).over(&mut owning.write, &workspace).await?,
    )?;

    let row = |entry: &Entry| {
        let digest = Cell::Text(content(entry).map(|blob| blob.digest.clone()));
        Ok([
            session.into(),
            entry.path.as_str().into(),
            number.into(),
            digest,
            Cell::Text(Some(to_json(entry)?)),
        ])
    };
    let sql = "INSERT INTO entries (session_id, path, since_checkpoint, digest, entry) VALUES {list}";
    for piece in changes.written.chunks(PIECE) {
        Bulk::new(sql, []).insert(&mut owning.write, piece.iter().map(row).collect::<Result<_>>()?).await?;
    }

    let dropped: Vec<String> = dropped.into_values().collect();
    let sql = "SELECT DISTINCT digest FROM entries WHERE session_id = $1 AND digest IN ({list})";
    let in_use = Bulk::new(sql, [session.into()]).over(&mut owning.write, &dropped).await?;
    let in_use: HashSet<String> = all(in_use, |row| row.try_get("digest"))?.into_iter().collect();
    let unused: Vec<&String> = dropped.iter().filter(|digest| !in_use.contains(*digest)).collect();
    owning.release(session, &unused).await?;
    Ok(earlier)
}

fn digests_by_path(rows: Vec<sqlx::any::AnyRow>) -> Result<Earlier> {
    let pairs = all(rows, |row| {
        Ok((row.try_get::<String, _>("path")?, row.try_get::<Option<String>, _>("digest")?))
    })?;
    Ok(pairs.into_iter().filter_map(|(path, digest)| Some((path, digest?))).collect())
}
