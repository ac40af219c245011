//! Who has a task. It goes to a runner by a claim, and leaves one only by the end of that attempt.

use serde::{Deserialize, Serialize};
use sqlx::{AnyConnection, AssertSqlSafe, Row};
use terret_protocol::id::{ResponseId, RunnerId, TenantId};
use terret_protocol::now_ms;
use utoipa::ToSchema;

use super::engine::{Durability, Manner, Write};
use super::row::{Columns, all, to_json};
use super::runners::LinkId;
use super::tasks::{self, Task};
use super::tenants::Quotas;
use super::{Result, Store, sessions};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EarlierAttempt {
    pub runner_id: RunnerId,
    pub started_at_ms: i64,
    pub ended_at_ms: i64,
    pub state: AttemptState,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptState {
    Running,
    /// It saw the task to its end.
    Ended,
    /// The runner never received the task, which went back to the queue.
    NotDelivered,
    /// The runner's process died. The next attempt only saves what is left.
    RunnerRestarted,
    LeaseExpired,
}

#[derive(Debug)]
pub enum Claim {
    Taken(Box<Task>),
    /// It has ended, is being cancelled, or is another runner's.
    Gone,
    OverQuota,
    Draining,
    /// The runner has a newer link, or no lease.
    Unlinked,
}

/// An unfinished task that no runner has.
pub struct Unheld {
    pub task: Task,
    pub base: String,
    /// The runner that has the session's directory.
    pub home: Option<RunnerId>,
    pub quotas: Quotas,
    pub checkpoints: u64,
}

impl Task {
    /// Whether an earlier attempt may have acted, so that this one must not.
    pub fn may_have_run(&self) -> bool {
        self.earlier_attempts.iter().any(|attempt| attempt.state != AttemptState::NotDelivered)
    }

    pub fn attempt_started_at_ms(&self) -> Option<i64> {
        self.started_at_ms.max(self.earlier_attempts.last().map(|attempt| attempt.ended_at_ms))
    }
}

/// Whether the runner is draining, or None if that is not its link. The lock makes a new link's hello wait, so it
/// sees every claim of the link before.
pub(super) async fn hold_link(write: &mut Write, link: &LinkId) -> Result<Option<bool>> {
    let sql = format!("SELECT draining FROM runners WHERE id = $1 AND link = $2{}", write.keeping_keys());
    let runner = sqlx::query(AssertSqlSafe(sql)).bind(link.runner.as_str()).bind(link.number);
    runner.fetch_optional(&mut **write).await?.map(|runner| Ok(runner.count("draining")? > 0)).transpose()
}

/// Claiming twice for one link is claiming once. Unless it is taken, nothing has been written.
async fn claim(write: &mut Write, task: &Task, link: &LinkId) -> Result<Claim> {
    match hold_link(write, link).await? {
        None => return Ok(Claim::Unlinked),
        Some(true) if task.runner.is_none() => return Ok(Claim::Draining),
        Some(_) => {}
    }
    let taken = sqlx::query(
        "UPDATE tasks SET runner_id = $2, started_at = $3 WHERE id = $1 AND finished_at IS NULL
         AND (started_at IS NULL AND cancel_requested = 0 OR runner_id = $2) RETURNING *",
    );
    let taken = taken.bind(task.id.as_str()).bind(link.runner.as_str()).bind(now_ms());
    let Some(taken) = all(taken.fetch_all(&mut **write).await?, tasks::read)?.pop() else {
        return Ok(Claim::Gone);
    };
    let moved = sqlx::query(
        "UPDATE sessions SET runner_id = $2, residence = $3 WHERE id = $1 AND COALESCE(runner_id, '') <> $2",
    );
    moved
        .bind(task.session_id.as_str())
        .bind(link.runner.as_str())
        .bind(task.id.as_str())
        .execute(&mut **write)
        .await?;
    Ok(Claim::Taken(Box::new(taken)))
}

/// Ends the current attempt, and with it all that it could still write. None if the task has moved on.
pub(super) async fn abandon(
    write: &mut AnyConnection,
    task: &Task,
    state: AttemptState,
) -> Result<Option<Task>> {
    let Some((runner_id, started_at_ms)) = task.runner.clone().zip(task.attempt_started_at_ms()) else {
        return Ok(None);
    };
    let home = Some(runner_id.as_str()).filter(|_| state != AttemptState::LeaseExpired);
    let session = sqlx::query(
        "UPDATE sessions SET runner_id = $2
         WHERE id = $1 AND EXISTS (SELECT 1 FROM tasks WHERE id = $3 AND finished_at IS NULL)",
    );
    session.bind(task.session_id.as_str()).bind(home).bind(task.id.as_str()).execute(&mut *write).await?;

    let runner = task.runner.as_ref().filter(|_| state == AttemptState::RunnerRestarted);
    let mut attempts = task.earlier_attempts.clone();
    attempts.push(EarlierAttempt { runner_id, started_at_ms, ended_at_ms: now_ms(), state });
    let next = sqlx::query(
        "UPDATE tasks SET attempt = attempt + 1, earlier_attempts = $3, runner_id = $4, started_at = $5
         WHERE id = $1 AND attempt = $2 AND finished_at IS NULL RETURNING *",
    )
    .bind(task.id.as_str())
    .bind(i64::from(task.attempt()))
    .bind(to_json(&attempts)?)
    .bind(runner.map(RunnerId::as_str))
    .bind(task.started_at_ms.filter(|_| state != AttemptState::NotDelivered));
    Ok(all(next.fetch_all(write).await?, tasks::read)?.pop())
}

pub(super) async fn held_by(write: &mut AnyConnection, runner: &RunnerId) -> Result<Vec<Task>> {
    let held = sqlx::query("SELECT * FROM tasks WHERE runner_id = $1 AND finished_at IS NULL");
    all(held.bind(runner.as_str()).fetch_all(write).await?, tasks::read)
}

impl Store {
    /// Gives a waiting task to a runner, unless its tenant has `max_running` on runners already.
    pub async fn claim_task(
        &self,
        tenant: &TenantId,
        id: &ResponseId,
        link: &LinkId,
        max_running: Option<u32>,
    ) -> Result<Claim> {
        let Some(task) = self.task(tenant, id).await? else { return Ok(Claim::Gone) };
        let mut write = match max_running {
            None => self.begin(Durability::Synced, Manner::Grouped).await?,
            Some(limit) => {
                let mut write = self.write_for_tenant(tenant, Durability::Synced).await?;
                let running = sqlx::query(
                    "SELECT COUNT(*) AS running FROM sessions JOIN tasks ON session_id = sessions.id AND finished_at IS NULL
                     WHERE sessions.tenant_id = $1 AND status = 'in_progress' AND started_at IS NOT NULL AND tasks.id <> $2",
                );
                let running = running.bind(tenant.as_str()).bind(id.as_str()).fetch_one(&mut *write).await?;
                if running.count("running")? >= limit.into() {
                    return Ok(Claim::OverQuota);
                }
                write
            }
        };
        sessions::lock(&mut write, &task.session_id).await?;
        let claim = claim(&mut write, &task, link).await?;
        write.commit().await.map(|()| claim)
    }

    /// The task, if that attempt of it is under way.
    pub async fn attempt_of_any_tenant(&self, id: &ResponseId, attempt: u32) -> Result<Option<Task>> {
        let row = sqlx::query(
            "SELECT * FROM tasks WHERE id = $1 AND attempt = $2 AND runner_id IS NOT NULL AND finished_at IS NULL",
        );
        let row = row.bind(id.as_str()).bind(i64::from(attempt)).fetch_optional(&self.pool).await?;
        row.as_ref().map(tasks::read).transpose()
    }

    /// The queue, and the tasks whose runners have been given up.
    pub async fn unheld_tasks_of_any_tenant(&self) -> Result<Vec<Unheld>> {
        let rows = sqlx::query(
            "SELECT tasks.*, sessions.runner_id AS home, checkpoint, quotas
             FROM tasks JOIN sessions ON sessions.id = session_id JOIN tenants ON tenants.id = tasks.tenant_id
             WHERE tasks.runner_id IS NULL AND finished_at IS NULL",
        );
        all(rows.fetch_all(&self.pool).await?, |row| {
            Ok(Unheld {
                task: tasks::read(row)?,
                base: row.try_get("base")?,
                home: row.optional_id("home")?,
                quotas: row.json("quotas")?,
                checkpoints: row.count("checkpoint")?,
            })
        })
    }

    /// Whether there is more to the unheld tasks than that many which wait, all of them since after `overdue_ms`.
    /// It costs a small part of reading them.
    pub async fn queue_differs_of_any_tenant(&self, waiting: usize, overdue_ms: i64) -> Result<bool> {
        let counts = sqlx::query(
            "SELECT COUNT(*) AS unheld,
                 COUNT(CASE WHEN cancel_requested > 0 OR started_at IS NOT NULL OR created_at <= $1 THEN 1 END) AS doomed
             FROM tasks WHERE runner_id IS NULL AND finished_at IS NULL",
        );
        let counts = counts.bind(overdue_ms).fetch_one(&self.reserved).await?;
        Ok(counts.count("unheld")? != waiting as u64 || counts.count("doomed")? > 0)
    }

    /// For a restored database. Even a task that was waiting may have run since the backup.
    pub async fn forfeit_unfinished_tasks_of_any_tenant(&self) -> Result<()> {
        let mut write = self.write().await?;
        let unfinished =
            sqlx::query("SELECT * FROM tasks WHERE finished_at IS NULL").fetch_all(&mut *write).await?;
        for task in all(unfinished, tasks::read)? {
            abandon(&mut write, &task, AttemptState::LeaseExpired).await?;
        }
        for sql in [
            "UPDATE tasks SET started_at = created_at WHERE finished_at IS NULL AND started_at IS NULL",
            "UPDATE sessions SET runner_id = NULL",
            "DELETE FROM runners",
        ] {
            sqlx::query(sql).execute(&mut *write).await?;
        }
        write.commit().await
    }
}
