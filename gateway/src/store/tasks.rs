use std::collections::HashMap;

use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::{HarnessId, KeyId, ResponseId, RunId, RunnerId, SessionId, TenantId};

use super::attempts::EarlierAttempt;
use super::bulk::Bulk;
use super::engine::Durability;
use super::row::{Columns, all};
use super::{Actor, Page, Result, Store, Window, audit};

#[derive(Clone, Debug)]
pub struct Task {
    pub id: ResponseId,
    pub tenant: TenantId,
    pub key: KeyId,
    pub session_id: SessionId,
    pub harness_id: HarnessId,
    /// Its place among its harness's tasks, from 1.
    pub harness_position: u64,
    pub request_digest: Option<String>,
    pub visibility: Visibility,
    /// A person at a shell, which is no turn.
    pub is_terminal: bool,
    /// The run that started it.
    pub run: Option<RunId>,
    pub cancel_requested: bool,
    /// How many steers and decisions it has been sent.
    pub interventions: u64,
    pub fact_count: u64,
    /// The runner of the current attempt.
    pub runner: Option<RunnerId>,
    pub earlier_attempts: Vec<EarlierAttempt>,
    /// The session's checkpoints before and after it, which are the same if it saved nothing.
    pub checkpoints: (u64, u64),
    pub created_at_ms: i64,
    pub started_at_ms: Option<i64>,
    pub finished_at_ms: Option<i64>,
}

impl Task {
    /// The number of the current attempt, which every write for the task has to name.
    pub fn attempt(&self) -> u32 {
        self.earlier_attempts.len() as u32 + 1
    }

    /// Its milliseconds on a runner and in the queue, up to `now_ms` if it has not ended.
    pub fn times_until(&self, now_ms: i64) -> (u64, u64) {
        let end = self.finished_at_ms.unwrap_or(now_ms);
        let start = self.started_at_ms.unwrap_or(end);
        ((end - start).max(0) as u64, (start - self.created_at_ms).max(0) as u64)
    }
}

/// How far a task has got, for a gateway that may have missed its wake-ups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub fact_count: u64,
    pub cancel_requested: bool,
    pub interventions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    Stored,
    /// Sent with `store: false`: only the request that made it, and repeats of that request, can read it.
    Unstored,
    Deleted,
    /// Its session is past its retention.
    Expired,
}

pub(super) fn read(row: &AnyRow) -> Result<Task> {
    let (before, after) =
        (row.count("checkpoint_before")?, row.try_get::<Option<i64>, _>("checkpoint_after")?);
    Ok(Task {
        checkpoints: (before, after.map_or(before, |after| after as u64)),
        id: row.id("id")?,
        tenant: row.id("tenant_id")?,
        key: row.id("key_id")?,
        session_id: row.id("session_id")?,
        harness_id: row.id("harness_id")?,
        harness_position: row.count("harness_position")?,
        request_digest: row.try_get("request_digest")?,
        visibility: match row.try_get::<String, _>("visibility")?.as_str() {
            "stored" => Visibility::Stored,
            "unstored" => Visibility::Unstored,
            "expired" => Visibility::Expired,
            _ => Visibility::Deleted,
        },
        run: row.optional_id("run_id")?,
        is_terminal: row.count("is_terminal")? > 0,
        cancel_requested: row.count("cancel_requested")? > 0,
        interventions: row.count("interventions")?,
        fact_count: row.count("fact_count")?,
        runner: row.optional_id("runner_id")?,
        earlier_attempts: row.json("earlier_attempts")?,
        created_at_ms: row.try_get("created_at")?,
        started_at_ms: row.try_get("started_at")?,
        finished_at_ms: row.try_get("finished_at")?,
    })
}

impl Store {
    async fn one_task(&self, sql: &'static str, tenant: &TenantId, value: &str) -> Result<Option<Task>> {
        let row = sqlx::query(sql).bind(tenant.as_str()).bind(value).fetch_optional(&self.pool).await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn task(&self, tenant: &TenantId, id: &ResponseId) -> Result<Option<Task>> {
        self.one_task("SELECT * FROM tasks WHERE tenant_id = $1 AND id = $2", tenant, id.as_str()).await
    }

    pub async fn task_by_idempotency_key(&self, tenant: &TenantId, key: &str) -> Result<Option<Task>> {
        self.one_task("SELECT * FROM tasks WHERE tenant_id = $1 AND idempotency_key = $2", tenant, key).await
    }

    pub async fn unfinished_task(&self, tenant: &TenantId, session: &SessionId) -> Result<Option<Task>> {
        let sql = "SELECT * FROM tasks WHERE tenant_id = $1 AND session_id = $2 AND finished_at IS NULL";
        self.one_task(sql, tenant, session.as_str()).await
    }

    pub async fn last_task(&self, tenant: &TenantId, session: &SessionId) -> Result<Option<Task>> {
        let sql = "SELECT * FROM tasks WHERE tenant_id = $1 AND session_id = $2 ORDER BY id DESC LIMIT 1";
        self.one_task(sql, tenant, session.as_str()).await
    }

    /// The session's tasks that can be read back, oldest first.
    pub async fn tasks_of_session(
        &self,
        tenant: &TenantId,
        session: &SessionId,
        window: &Window,
    ) -> Result<Page<Task>> {
        let rows = sqlx::query("SELECT * FROM tasks WHERE tenant_id = $1 AND session_id = $2 AND id > $3 AND visibility = 'stored' ORDER BY id LIMIT $4")
            .bind(tenant.as_str())
            .bind(session.as_str())
            .bind(window.after.as_deref().unwrap_or_default())
            .bind(window.rows())
            .fetch_all(&self.pool)
            .await?;
        Ok(window.page(all(rows, read)?, |task| task.id.to_string()))
    }

    /// The next few of the harness's tasks after that position.
    pub async fn tasks_of_harness(
        &self,
        tenant: &TenantId,
        harness: &HarnessId,
        position: u64,
    ) -> Result<Vec<Task>> {
        let rows = sqlx::query("SELECT * FROM tasks WHERE tenant_id = $1 AND harness_id = $2 AND harness_position > $3 ORDER BY harness_position LIMIT 64")
            .bind(tenant.as_str())
            .bind(harness.as_str())
            .bind(position as i64)
            .fetch_all(&self.pool)
            .await?;
        all(rows, read)
    }

    pub async fn unfinished_tasks_of_harness(
        &self,
        tenant: &TenantId,
        harness: &HarnessId,
    ) -> Result<Vec<Task>> {
        let rows = sqlx::query(
            "SELECT tasks.* FROM sessions JOIN tasks ON session_id = sessions.id AND finished_at IS NULL
             WHERE sessions.tenant_id = $1 AND status = 'in_progress' AND sessions.harness_id = $2",
        );
        all(rows.bind(tenant.as_str()).bind(harness.as_str()).fetch_all(&self.pool).await?, read)
    }

    /// Leaves out those that have ended.
    pub async fn progress_of_any_tenant(
        &self,
        tasks: &[ResponseId],
    ) -> Result<HashMap<ResponseId, Progress>> {
        let sql = "SELECT id, fact_count, cancel_requested, interventions FROM tasks WHERE id IN ({list}) AND finished_at IS NULL";
        let ids: Vec<&str> = tasks.iter().map(ResponseId::as_str).collect();
        let progress = |row: &AnyRow| {
            let (fact_count, cancel_requested) =
                (row.count("fact_count")?, row.count("cancel_requested")? > 0);
            Ok((
                row.id("id")?,
                Progress { fact_count, cancel_requested, interventions: row.count("interventions")? },
            ))
        };
        Bulk::new(sql, []).over(&mut *self.pool.acquire().await?, &ids).await?.iter().map(progress).collect()
    }

    /// Returns the task, unless it had ended or been cancelled already.
    pub async fn request_cancel(&self, actor: &Actor, id: &ResponseId) -> Result<Option<Task>> {
        let mut write = self.write().await?;
        let requested = sqlx::query(
            "UPDATE tasks SET cancel_requested = 1
             WHERE tenant_id = $1 AND id = $2 AND finished_at IS NULL AND cancel_requested = 0 RETURNING *",
        );
        let requested =
            requested.bind(actor.tenant.as_str()).bind(id.as_str()).fetch_all(&mut *write).await?;
        let Some(task) = all(requested, read)?.pop() else { return Ok(None) };
        audit::record(&mut write, actor, "response.cancel", id.as_str()).await?;
        write.commit().await.map(|()| Some(task))
    }

    /// Hides a response, and erases its content unless the task still needs it. False if there is none.
    pub async fn delete_response(&self, actor: &Actor, id: &ResponseId) -> Result<bool> {
        let mut write = self.begin_bulky(Durability::Synced, &actor.tenant).await?;
        let untitled = sqlx::query(
            "UPDATE sessions SET title = '', lower_title = ''
             WHERE id = (SELECT session_id FROM tasks WHERE tenant_id = $1 AND id = $2) AND title_task_id = $2",
        );
        untitled.bind(actor.tenant.as_str()).bind(id.as_str()).execute(&mut *write).await?;
        let rows = sqlx::query(
            "UPDATE tasks SET visibility = 'deleted'
             WHERE tenant_id = $1 AND id = $2 AND visibility = 'stored' RETURNING *",
        )
        .bind(actor.tenant.as_str())
        .bind(id.as_str())
        .fetch_all(&mut *write)
        .await?;
        let Some(task) = all(rows, read)?.pop() else { return Ok(false) };
        if task.finished_at_ms.is_some() {
            sqlx::query("DELETE FROM task_contents WHERE task_id = $1")
                .bind(id.as_str())
                .execute(&mut *write)
                .await?;
        }
        audit::record(&mut write, actor, "response.delete", id.as_str()).await?;
        write.commit().await?;
        Ok(true)
    }
}
