//! The task that stands for an open terminal, and the mailboxes that carry its frames between gateways.

use terret_protocol::id::RunnerId;
use terret_protocol::link::Work;
use terret_protocol::now_ms;
use terret_protocol::response::Response;

use super::acceptance::Acceptance;
use super::engine::{Durability, Manner, Write};
use super::log::{self, Batch};
use super::row::{all, to_json};
use super::runners::LinkId;
use super::tasks::{self, Task};
use super::{Actor, Result, Store, attempts, audit, sessions};

/// Mail of this age has lost its reader.
const STALE_MAIL_MS: i64 = 10 * 60 * 1000;

impl Store {
    /// Like `accept_task`. It takes no place among the harness's tasks, so no feed shows it and an interrupted
    /// task can still be resumed after it.
    pub async fn accept_terminal(
        &self,
        actor: &Actor,
        response: &Response,
        created: &Batch,
        work: &Work,
        link: Option<&LinkId>,
    ) -> Result<Acceptance> {
        let (id, now) = (&response.id, now_ms());
        let contents = [id.as_str().into(), to_json(response)?.into(), to_json(work)?.into()];
        let mut write = self.begin(Durability::Synced, Manner::Grouped).await?;
        let runner = match link {
            Some(link) if attempts::hold_link(&mut write, link).await? == Some(false) => Some(&link.runner),
            _ => None,
        };
        let occupied = sqlx::query(
            "UPDATE sessions SET updated_at = $3, runner_id = COALESCE($4, runner_id),
                 residence = CASE WHEN COALESCE(runner_id, '') <> $4 THEN $5 ELSE residence END
             WHERE tenant_id = $1 AND id = $2 AND status <> 'expired' RETURNING *",
        )
        .bind(actor.tenant.as_str())
        .bind(response.metadata.session_id.as_str())
        .bind(now)
        .bind(runner.map(RunnerId::as_str))
        .bind(id.as_str());
        let Some(session) = all(occupied.fetch_all(&mut *write).await?, sessions::read)?.pop() else {
            return write.give_up(Acceptance::SessionGone).await;
        };
        let inserted = sqlx::query(
            "INSERT INTO tasks (id, tenant_id, session_id, harness_id, key_id, created_at, base, runner_id, started_at,
                                checkpoint_before, harness_position, visibility, fact_count, cancel_requested, is_terminal)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, 0, 'unstored', 0, 0, 1) ON CONFLICT DO NOTHING RETURNING *",
        )
        .bind(id.as_str())
        .bind(actor.tenant.as_str())
        .bind(session.id.as_str())
        .bind(session.harness_id.as_str())
        .bind(actor.key.as_ref().map(|key| key.as_str()))
        .bind(now)
        .bind(&work.setup.base)
        .bind(runner.map(RunnerId::as_str))
        .bind(runner.map(|_| now))
        .bind(session.checkpoint as i64);
        let Some(task) = all(inserted.fetch_all(&mut *write).await?, tasks::read)?.pop() else {
            return write.give_up(Acceptance::Conflict).await;
        };
        audit::record(&mut write, actor, "terminal.open", session.id.as_str()).await?;
        let sql = "INSERT INTO task_contents (task_id, response, work, input) VALUES ($1, $2, $3, '[]')";
        write.defer(sql, contents).await?;
        log::insert(&mut write, id, created, "[]".into()).await?;
        match write.commit().await {
            Ok(()) => Ok(Acceptance::Accepted(Box::new((task, session)))),
            Err(error) if self.is_shared() => Ok(Acceptance::InDoubt(error)),
            Err(error) => Err(error),
        }
    }

    pub async fn note_reconnection(&self, actor: &Actor, terminal: &Task) -> Result<()> {
        let mut write = self.write().await?;
        audit::record(&mut write, actor, "terminal.reconnect", terminal.session_id.as_str()).await?;
        write.commit().await
    }

    /// False while the mailbox holds earlier frames, which is how a slow reader slows the writer.
    pub async fn post_mail_of_any_tenant(&self, mailbox: &str, frames: &str) -> Result<bool> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let posted = sqlx::query(
            "INSERT INTO terminal_mail (mailbox, frames, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        let posted = posted.bind(mailbox).bind(frames).bind(now_ms()).execute(&mut *write).await?;
        write.commit().await.map(|()| posted.rows_affected() > 0)
    }

    pub async fn take_mail_of_any_tenant(&self, mailbox: &str) -> Result<Option<String>> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let taken = sqlx::query_scalar("DELETE FROM terminal_mail WHERE mailbox = $1 RETURNING frames");
        let mut frames: Vec<String> = taken.bind(mailbox).fetch_all(&mut *write).await?;
        write.commit().await.map(|()| frames.pop())
    }

    /// Also clears what gateways that died have left.
    pub async fn clear_mail_of_any_tenant(&self, mailbox: &str) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let cleared = sqlx::query("DELETE FROM terminal_mail WHERE mailbox = $1 OR created_at < $2");
        cleared.bind(mailbox).bind(now_ms() - STALE_MAIL_MS).execute(&mut *write).await?;
        write.commit().await
    }
}

/// In place of the status that a turn would give its session.
pub(super) async fn note_closing(write: &mut Write, terminal: &Task) -> Result<()> {
    let session = terminal.session_id.as_str();
    write
        .defer("UPDATE sessions SET updated_at = $2 WHERE id = $1", [session.into(), now_ms().into()])
        .await?;
    audit::record(write, &Actor { tenant: terminal.tenant.clone(), key: None }, "terminal.close", session)
        .await
}
