use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};
use terret_protocol::git::Repository;
use terret_protocol::id::{EnvironmentId, HarnessId, ResponseId, RunnerId, SessionId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::response::Status;
use terret_protocol::route::RouteChoice;

use super::blobs::Owning;
use super::bulk::Bulk;
use super::engine::{Durability, Write};
use super::inheritance::BranchPoint;
use super::row::{Columns, all};
use super::{Actor, Page, Result, Store, Window, audit};

#[derive(Clone, Debug)]
pub struct Session {
    pub id: SessionId,
    pub tenant: TenantId,
    pub harness_id: HarnessId,
    pub title: String,
    /// That of its latest task; None once it has expired.
    pub status: Option<Status>,
    pub directory: String,
    /// The runner that has its directory.
    pub runner_id: Option<RunnerId>,
    pub residence: String,
    pub conversation: Option<String>,
    pub models: Vec<String>,
    pub checkpoint: u64,
    pub branched_from: Option<BranchPoint>,
    /// Whether it has been given a secret answer.
    pub has_secrets: bool,
    pub repository: Option<Repository>,
    /// What a route chose for it.
    pub route: Option<Box<RouteChoice>>,
    /// The one that its latest task read.
    pub environment: Option<EnvironmentId>,
    pub memory: Option<super::memories::SessionMemory>,
    /// The id of its share link, sealed.
    pub share: Option<String>,
    pub created_at: i64,
    pub updated_at: i64,
}

#[derive(Default)]
pub struct SessionFilter<'a> {
    pub harness: Option<&'a HarnessId>,
    pub status: Option<Status>,
    /// Part of the title.
    pub text: Option<&'a str>,
}

pub(super) fn read(row: &AnyRow) -> Result<Session> {
    Ok(Session {
        id: row.id("id")?,
        tenant: row.id("tenant_id")?,
        harness_id: row.id("harness_id")?,
        title: row.try_get("title")?,
        status: serde_json::from_value(row.try_get::<String, _>("status")?.into()).ok(),
        directory: row.try_get("directory")?,
        runner_id: row.optional_id("runner_id")?,
        residence: row.try_get("residence")?,
        conversation: row.optional_json("conversation")?,
        models: row.json("models")?,
        checkpoint: row.count("checkpoint")?,
        branched_from: row.optional_json("branched_from")?,
        has_secrets: row.count("has_secrets")? > 0,
        repository: row.optional_json("repository")?,
        route: row.optional_json("route")?,
        environment: row.optional_id("environment_id")?,
        memory: row.optional_json("memory")?,
        share: row.try_get("share_sealed")?,
        created_at: row.seconds("created_at")?,
        updated_at: row.seconds("updated_at")?,
    })
}

impl Store {
    /// An expired one too.
    pub async fn session(&self, tenant: &TenantId, id: &SessionId) -> Result<Option<Session>> {
        let row = sqlx::query("SELECT * FROM sessions WHERE tenant_id = $1 AND id = $2")
            .bind(tenant.as_str())
            .bind(id.as_str())
            .fetch_optional(&self.pool)
            .await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn sessions(
        &self,
        tenant: &TenantId,
        filter: &SessionFilter<'_>,
        window: &Window,
    ) -> Result<Page<Session>> {
        let pattern = filter.text.map(|text| {
            format!("%{}%", text.to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
        });
        let conditions = [
            ("harness_id = ", filter.harness.map(HarnessId::as_str), ""),
            ("status = ", filter.status.map(Status::as_str), ""),
            ("lower_title LIKE ", pattern.as_deref(), " ESCAPE '!'"),
        ];
        // Only the conditions in use are written out, so that the planner can pick their index.
        let used: Vec<_> = conditions
            .into_iter()
            .filter_map(|(before, value, after)| Some((before, value?, after)))
            .collect();
        let clauses: String = used
            .iter()
            .zip(4..)
            .map(|((before, _, after), number)| format!(" AND {before}${number}{after}"))
            .collect();
        let sql = format!(
            "SELECT * FROM sessions WHERE tenant_id = $1 AND id < $2 AND status <> 'expired'{clauses} ORDER BY id DESC LIMIT $3"
        );
        let query =
            sqlx::query(AssertSqlSafe(sql)).bind(tenant.as_str()).bind(window.bound()).bind(window.rows());
        let rows =
            used.iter().fold(query, |query, (_, value, _)| query.bind(*value)).fetch_all(&self.pool).await?;
        Ok(window.page(all(rows, read)?, |session| session.id.to_string()))
    }

    pub async fn rename_session(&self, session: &Session, title: &str) -> Result<()> {
        let mut write = self.write().await?;
        let renamed = sqlx::query(
            "UPDATE sessions SET title = $2, lower_title = $3, title_task_id = NULL WHERE id = $1 AND status <> 'expired'",
        );
        renamed.bind(session.id.as_str()).bind(title).bind(title.to_lowercase()).execute(&mut *write).await?;
        write.commit().await
    }

    /// Gives the session this link unless it has one.
    pub async fn share_session(
        &self,
        actor: &Actor,
        id: &SessionId,
        digest: &str,
        sealed: &str,
    ) -> Result<()> {
        let mut write = self.write().await?;
        let shared = sqlx::query(
            "UPDATE sessions SET share_digest = $3, share_sealed = $4
             WHERE tenant_id = $1 AND id = $2 AND share_digest IS NULL AND status <> 'expired'",
        );
        if shared
            .bind(actor.tenant.as_str())
            .bind(id.as_str())
            .bind(digest)
            .bind(sealed)
            .execute(&mut *write)
            .await?
            .rows_affected()
            > 0
        {
            audit::record(&mut write, actor, "session.share", id.as_str()).await?;
        }
        write.commit().await
    }

    pub async fn unshare_session(&self, actor: &Actor, id: &SessionId) -> Result<()> {
        let mut write = self.write().await?;
        let revoked = sqlx::query(
            "UPDATE sessions SET share_digest = NULL, share_sealed = NULL WHERE tenant_id = $1 AND id = $2 AND share_digest IS NOT NULL",
        );
        if revoked.bind(actor.tenant.as_str()).bind(id.as_str()).execute(&mut *write).await?.rows_affected()
            > 0
        {
            audit::record(&mut write, actor, "session.unshare", id.as_str()).await?;
        }
        write.commit().await
    }

    pub async fn shared_session_of_any_tenant(&self, digest: &str) -> Result<Option<Session>> {
        let row = sqlx::query("SELECT * FROM sessions WHERE share_digest = $1")
            .bind(digest)
            .fetch_optional(&self.pool)
            .await?;
        row.as_ref().map(read).transpose()
    }

    /// Returns the task that was still unfinished, which is now ended and has nowhere to write. A large session is
    /// gone in full only after `finish_departures`.
    pub async fn delete_session(&self, actor: &Actor, id: &SessionId) -> Result<Option<ResponseId>> {
        let mut owning = self.owning(&actor.tenant, Durability::Synced).await?;
        let deleted = sqlx::query("DELETE FROM sessions WHERE tenant_id = $1 AND id = $2");
        if deleted
            .bind(actor.tenant.as_str())
            .bind(id.as_str())
            .execute(&mut *owning.write)
            .await?
            .rows_affected()
            == 0
        {
            return Ok(None);
        }
        let ended = sqlx::query(
            "UPDATE tasks SET finished_at = $2 WHERE session_id = $1 AND finished_at IS NULL RETURNING *",
        );
        let ended = ended.bind(id.as_str()).bind(now_ms()).fetch_all(&mut *owning.write).await?;
        let ended = all(ended, super::tasks::read)?.pop();
        if let Some(task) = &ended {
            super::slots::wake_run_of(&mut owning.write, task).await?;
        }
        erase(&mut owning, id, "deleted").await?;
        audit::record(&mut owning.write, actor, "session.delete", id.as_str()).await?;
        owning.commit().await?;
        Ok(ended.map(|task| task.id))
    }

    /// Some of the sessions that have had no task since that time.
    pub async fn idle_sessions_of_any_tenant(&self, since_ms: i64) -> Result<Vec<Session>> {
        let idle = sqlx::query(
            "SELECT * FROM sessions WHERE status <> 'expired' AND status <> 'in_progress' AND updated_at < $1
             AND NOT EXISTS (SELECT 1 FROM tasks WHERE session_id = sessions.id AND finished_at IS NULL) LIMIT 100",
        );
        all(idle.bind(since_ms).fetch_all(&self.pool).await?, read)
    }

    /// Frees all that the session holds and leaves a row that says so. False if it has had a task since.
    pub async fn expire_session(&self, session: &Session, since_ms: i64) -> Result<bool> {
        let mut owning = self.owning(&session.tenant, Durability::Synced).await?;
        let expired = sqlx::query(
            "UPDATE sessions SET status = 'expired', title = '', lower_title = '', conversation = NULL, share_digest = NULL, share_sealed = NULL,
                 repository = NULL
             WHERE id = $1 AND status <> 'expired' AND status <> 'in_progress' AND updated_at < $2",
        );
        if expired.bind(session.id.as_str()).bind(since_ms).execute(&mut *owning.write).await?.rows_affected()
            == 0
        {
            return Ok(false);
        }
        erase(&mut owning, &session.id, "expired").await?;
        audit::record(
            &mut owning.write,
            &Actor { tenant: session.tenant.clone(), key: None },
            "session.expire",
            session.id.as_str(),
        )
        .await?;
        owning.commit().await?;
        Ok(true)
    }

    /// Those of `directories` that belong to a session that can still run, and whose home is that runner.
    pub async fn live_directories_of_any_tenant(
        &self,
        runner: &RunnerId,
        directories: &[String],
    ) -> Result<Vec<String>> {
        let statement = Bulk::new(
            "SELECT directory FROM sessions WHERE directory IN ({list}) AND status <> 'expired' AND runner_id = $1",
            [runner.as_str().into()],
        );
        all(statement.over(&mut *self.pool.acquire().await?, directories).await?, |row| {
            row.try_get("directory")
        })
    }
}

/// Every writer takes a session's row before a task's, so that none can deadlock with another.
pub(super) async fn lock(write: &mut Write, session: &SessionId) -> Result<()> {
    write.lock_row("UPDATE sessions SET status = status WHERE id = $1", session.as_str()).await
}

async fn erase(owning: &mut Owning<'_>, session: &SessionId, visibility: &str) -> Result<()> {
    let hidden =
        sqlx::query("UPDATE tasks SET visibility = $2 WHERE session_id = $1 AND visibility <> 'deleted'");
    hidden.bind(session.as_str()).bind(visibility).execute(&mut *owning.write).await?;
    for sql in [
        "DELETE FROM secret_answers WHERE session_id = $1",
        "DELETE FROM memory_copies WHERE session_id = $1
         AND NOT EXISTS (SELECT 1 FROM memory_copies own WHERE own.session_id = $1 AND own.observed = 1)",
    ] {
        sqlx::query(sql).bind(session.as_str()).execute(&mut *owning.write).await?;
    }
    // A task holds what it has sent of a checkpoint that never came.
    let holders = sqlx::query(
        "SELECT id FROM tasks WHERE session_id = $1 AND EXISTS (SELECT 1 FROM blob_owners WHERE owner = tasks.id)",
    );
    for holder in holders.bind(session.as_str()).fetch_all(&mut *owning.write).await? {
        owning.depart(&holder.try_get::<String, _>("id")?).await?;
    }
    owning.depart(session.as_str()).await
}
