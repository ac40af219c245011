//! The transaction that turns a request into a task.

use serde_json::Value;
use sqlx::{AnyConnection, Row};
use terret_protocol::id::{KeyId, TenantId};
use terret_protocol::link::Work;
use terret_protocol::now_ms;
use terret_protocol::response::Response;

use super::attempts::{self, Claim};
use super::engine::Durability;
use super::log::{self, Batch};
use super::row::{all, to_json};
use super::runners::LinkId;
use super::tasks::{self, Task};
use super::{Result, Store};

pub struct NewTask<'a> {
    pub key: &'a KeyId,
    /// For a task that starts a session.
    pub new_session: Option<NewSession>,
    pub idempotency: Option<&'a Idempotency>,
    pub response: &'a Response,
    pub created: &'a Batch,
    pub work: &'a Work,
    pub input: &'a [Value],
    /// The interrupted task that it takes up, which must be the session's last.
    pub resumes: Option<&'a Task>,
    /// A runner that has room for it. Claiming it at once saves a commit.
    pub link: Option<&'a LinkId>,
}

pub struct NewSession {
    pub title: String,
    pub directory: String,
}

pub struct Idempotency {
    pub key: String,
    pub request_digest: String,
}

#[derive(Debug)]
pub enum Acceptance {
    Accepted(Box<Task>),
    /// The session is busy, or the idempotency key has been used.
    Conflict,
    SessionGone,
    NothingToResume,
    /// An attachment or a skill was deleted while the request was being read.
    FileGone,
}

impl Store {
    /// Stores a task with its `response.created`, and its session if that is new.
    pub async fn accept_task(&self, tenant: &TenantId, task: NewTask<'_>) -> Result<Acceptance> {
        let (id, metadata) = (&task.response.id, &task.response.metadata);
        let contents = [to_json(task.response)?, to_json(task.work)?, to_json(&task.input)?];
        let attachments = task.work.attachments.iter().map(|attachment| &attachment.content);
        let blobs = attachments.chain(task.work.setup.skills.iter().map(|skill| &skill.bundle));
        let digests: Vec<&str> = blobs.map(|blob| blob.digest.as_str()).collect();

        let mut write = if digests.is_empty() {
            self.write().await?
        } else {
            let mut owning = self.owning(tenant, Durability::Synced).await?;
            if !owning.own(metadata.session_id.as_str(), digests).await?.is_empty() {
                return Ok(Acceptance::FileGone);
            }
            owning.write
        };
        if !occupy_session(&mut write, tenant, &task).await? {
            return Ok(Acceptance::SessionGone);
        }
        if let Some(interrupted) = task.resumes {
            let later =
                sqlx::query("SELECT id FROM tasks WHERE session_id = $1 AND harness_position > $2 LIMIT 1");
            let later = later.bind(metadata.session_id.as_str()).bind(interrupted.harness_position as i64);
            if !later.fetch_all(&mut *write).await?.is_empty() {
                return Ok(Acceptance::NothingToResume);
            }
        }
        let counted = sqlx::query(
            "UPDATE harnesses SET task_count = task_count + 1 WHERE id = $1 RETURNING task_count",
        );
        let counted = counted.bind(metadata.harness_id.as_str()).fetch_all(&mut *write).await?;
        let position: Option<i64> = all(counted, |row| row.try_get("task_count"))?.pop();
        let inserted = sqlx::query(
            "INSERT INTO tasks (id, tenant_id, session_id, harness_id, harness_position, key_id, idempotency_key,
                                request_digest, visibility, fact_count, cancel_requested, created_at, base)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0, $10, $11) ON CONFLICT DO NOTHING RETURNING *",
        )
        .bind(id.as_str())
        .bind(tenant.as_str())
        .bind(metadata.session_id.as_str())
        .bind(metadata.harness_id.as_str())
        .bind(position)
        .bind(task.key.as_str())
        .bind(task.idempotency.map(|idempotency| idempotency.key.as_str()))
        .bind(task.idempotency.map(|idempotency| idempotency.request_digest.as_str()))
        .bind(if task.response.store { "stored" } else { "unstored" })
        .bind(now_ms()).bind(&task.work.setup.base).fetch_all(&mut *write)
        .await?;
        let Some(accepted) = all(inserted, tasks::read)?.pop() else { return Ok(Acceptance::Conflict) };

        let content =
            sqlx::query("INSERT INTO task_contents (task_id, response, work, input) VALUES ($1, $2, $3, $4)");
        contents
            .into_iter()
            .fold(content.bind(id.as_str()), |query, json| query.bind(json))
            .execute(&mut *write)
            .await?;
        log::insert(&mut write, id, task.created, "[]").await?;
        let claim = match task.link {
            Some(link) => Some(attempts::claim(&mut write, &accepted, link).await?),
            None => None,
        };
        write.commit().await?;
        Ok(Acceptance::Accepted(if let Some(Claim::Taken(taken)) = claim {
            taken
        } else {
            Box::new(accepted)
        }))
    }
}

/// False if the session to continue is gone.
async fn occupy_session(write: &mut AnyConnection, tenant: &TenantId, task: &NewTask<'_>) -> Result<bool> {
    let metadata = &task.response.metadata;
    let models: Vec<&String> = task.work.earlier_models.iter().chain([&task.work.setup.model]).collect();
    let sql = match task.new_session {
        None => {
            "UPDATE sessions SET status = 'in_progress', updated_at = $3, models = $4
             WHERE tenant_id = $1 AND id = $2 AND status <> 'expired'"
        }
        Some(_) => {
            "INSERT INTO sessions (tenant_id, id, status, updated_at, created_at, models, harness_id, title, lower_title, directory, title_task_id)
             VALUES ($1, $2, 'in_progress', $3, $3, $4, $5, $6, $7, $8, $9)"
        }
    };
    let mut query = sqlx::query(sql)
        .bind(tenant.as_str())
        .bind(metadata.session_id.as_str())
        .bind(now_ms())
        .bind(to_json(&models)?);
    if let Some(NewSession { title, directory }) = &task.new_session {
        query = query
            .bind(metadata.harness_id.as_str())
            .bind(title)
            .bind(title.to_lowercase())
            .bind(directory)
            .bind(task.response.id.as_str());
    }
    Ok(query.execute(write).await?.rows_affected() > 0)
}
