//! The transaction that turns a request into a task.

use serde_json::Value;
use sqlx::{AnyConnection, Row};
use terret_protocol::git::Repository;
use terret_protocol::id::{KeyId, RunnerId, TenantId};
use terret_protocol::link::Work;
use terret_protocol::now_ms;
use terret_protocol::response::Response;

use super::blobs::Owning;
use super::bulk::Cell;
use super::engine::{Durability, Manner};
use super::inheritance::Inheritance;
use super::log::{self, Batch};
use super::questions::{self, GivenAnswer};
use super::releasing::PIECE;
use super::row::{all, to_json};
use super::runners::LinkId;
use super::sessions::{self, Session};
use super::slots::{self, SlotClaim};
use super::tasks::{self, Task};
use super::{Result, Store, attempts};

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
    pub answer: Option<&'a GivenAnswer>,
    pub slot: Option<&'a SlotClaim>,
    pub primed: Option<&'a super::memories::Primed>,
    /// A runner that has room for it. Claiming it at once saves a commit.
    pub link: Option<&'a LinkId>,
}

pub struct NewSession {
    pub title: String,
    pub directory: String,
    pub inheritance: Inheritance,
    pub repository: Option<Repository>,
}

pub struct Idempotency {
    pub key: String,
    pub request_digest: String,
}

#[derive(Debug)]
pub enum Acceptance {
    Accepted(Box<(Task, Session)>),
    /// The session is busy, or the idempotency key has been used.
    Conflict,
    SessionGone,
    NothingToResume,
    NothingToAnswer,
    /// Its run has changed since it decided on this task.
    RunMoved,
    /// An attachment, a skill or an inherited file was deleted while the request was being read.
    FileGone,
    /// The commit was sent, and its answer did not come. After any other error nothing is stored.
    InDoubt(sqlx::Error),
}

impl Store {
    /// Stores a task with its `response.created`, and its session if that is new.
    pub async fn accept_task(&self, tenant: &TenantId, task: NewTask<'_>) -> Result<Acceptance> {
        let (id, metadata) = (&task.response.id, &task.response.metadata);
        let [response, work, input] =
            [to_json(task.response)?, to_json(task.work)?, to_json(&task.input)?].map(Into::into);
        let attachments = task.work.attachments.iter().map(|attachment| &attachment.content);
        let blobs = attachments.chain(task.work.setup.skills.iter().map(|skill| &skill.bundle));
        let blobs = blobs.chain(task.work.setup.plugins.iter().map(|plugin| &plugin.bundle));
        let nothing = Inheritance::default();
        let inheritance = task.new_session.as_ref().map_or(&nothing, |session| &session.inheritance);
        let digests: Vec<&str> =
            blobs.map(|blob| blob.digest.as_str()).chain(inheritance.digests()).collect();

        let mut write = match inheritance.baseline.len() + inheritance.entries.len() > PIECE {
            true => self.begin_bulky(Durability::Synced, tenant).await?,
            false => self.begin(Durability::Synced, Manner::Grouped).await?,
        };
        if !digests.is_empty() {
            let mut owning = Owning::new(write, tenant).await?;
            if !owning.own(metadata.session_id.as_str(), digests).await?.is_empty() {
                return owning.write.give_up(Acceptance::FileGone).await;
            }
            write = owning.write;
        }
        let runner = match task.link {
            Some(link) if attempts::hold_link(&mut write, link).await? == Some(false) => Some(&link.runner),
            _ => None,
        };
        let Some(mut session) = occupy_session(&mut write, tenant, &task, runner).await? else {
            return write.give_up(Acceptance::SessionGone).await;
        };
        if let Some(interrupted) = task.resumes {
            let later =
                sqlx::query("SELECT id FROM tasks WHERE session_id = $1 AND harness_position > $2 LIMIT 1");
            let later = later.bind(metadata.session_id.as_str()).bind(interrupted.harness_position as i64);
            if !later.fetch_all(&mut *write).await?.is_empty() {
                return write.give_up(Acceptance::NothingToResume).await;
            }
        }
        if task.new_session.is_none() && !questions::close(&mut write, &mut session, task.answer).await? {
            return write.give_up(Acceptance::NothingToAnswer).await;
        }
        if session.environment != metadata.environment {
            session.environment.clone_from(&metadata.environment);
            let values = [
                session.id.as_str().into(),
                Cell::Text(session.environment.as_ref().map(ToString::to_string)),
            ];
            write.defer("UPDATE sessions SET environment_id = $2 WHERE id = $1", values).await?;
        }
        inheritance.give_workspace(&mut write, &mut session).await?;
        let Some(accepted) = insert_task(&mut write, &session, &task, runner).await? else {
            return write.give_up(Acceptance::Conflict).await;
        };
        if let Some(claim) = task.slot
            && !slots::fill(&mut write, tenant, claim, task.response).await?
        {
            return write.give_up(Acceptance::RunMoved).await;
        }
        inheritance.give_artifacts(&mut write, &accepted).await?;
        if let Some(primed) = task.primed {
            primed.record(&mut write, &session.id).await?;
        }
        let sql = "INSERT INTO task_contents (task_id, response, work, input, prior_turns) VALUES ($1, $2, $3, $4, $5)";
        write
            .defer(sql, [id.as_str().into(), response, work, input, Cell::Text(inheritance.turns.clone())])
            .await?;
        log::insert(&mut write, id, task.created, "[]".into()).await?;
        match write.commit().await {
            Ok(()) => Ok(Acceptance::Accepted(Box::new((accepted, session)))),
            Err(error) if self.is_shared() => Ok(Acceptance::InDoubt(error)),
            Err(error) => Err(error),
        }
    }
}

/// None if the session to continue is gone.
async fn occupy_session(
    write: &mut AnyConnection,
    tenant: &TenantId,
    task: &NewTask<'_>,
    runner: Option<&RunnerId>,
) -> Result<Option<Session>> {
    let metadata = &task.response.metadata;
    let models: Vec<&String> = task.work.earlier_models.iter().chain([&task.work.setup.model]).collect();
    let sql = match task.new_session {
        None => {
            "UPDATE sessions SET status = 'in_progress', updated_at = $3, models = $4, runner_id = COALESCE($5, runner_id),
                 residence = CASE WHEN COALESCE(runner_id, '') <> $5 THEN $6 ELSE residence END
             WHERE tenant_id = $1 AND id = $2 AND status <> 'expired' RETURNING *"
        }
        Some(_) => {
            "INSERT INTO sessions (tenant_id, id, status, updated_at, created_at, models, runner_id, residence, title_task_id,
                                   harness_id, title, lower_title, directory, repository, route)
             VALUES ($1, $2, 'in_progress', $3, $3, $4, $5, $6, $6, $7, $8, $9, $10, $11, $12) RETURNING *"
        }
    };
    let mut query = sqlx::query(sql)
        .bind(tenant.as_str())
        .bind(metadata.session_id.as_str())
        .bind(now_ms())
        .bind(to_json(&models)?)
        .bind(runner.map(RunnerId::as_str))
        .bind(task.response.id.as_str());
    if let Some(NewSession { title, directory, repository, .. }) = &task.new_session {
        query =
            query.bind(metadata.harness_id.as_str()).bind(title).bind(title.to_lowercase()).bind(directory);
        query = query.bind(repository.as_ref().map(to_json).transpose()?);
        query = query.bind(metadata.route.as_ref().map(to_json).transpose()?);
    }
    Ok(all(query.fetch_all(write).await?, sessions::read)?.pop())
}

/// None if the session is busy, or the idempotency key has been used.
async fn insert_task(
    write: &mut AnyConnection,
    session: &Session,
    task: &NewTask<'_>,
    runner: Option<&RunnerId>,
) -> Result<Option<Task>> {
    let (metadata, now) = (&task.response.metadata, now_ms());
    let counted =
        sqlx::query("UPDATE harnesses SET task_count = task_count + 1 WHERE id = $1 RETURNING task_count");
    let counted = counted.bind(metadata.harness_id.as_str()).fetch_all(&mut *write).await?;
    let position: Option<i64> = all(counted, |row| row.try_get("task_count"))?.pop();
    let inserted = sqlx::query(
        "INSERT INTO tasks (id, tenant_id, session_id, harness_id, harness_position, key_id, idempotency_key,
                            request_digest, visibility, fact_count, cancel_requested, created_at, base, runner_id, started_at,
                            checkpoint_before, run_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 0, 0, $10, $11, $12, $13, $14, $15) ON CONFLICT DO NOTHING RETURNING *",
    )
    .bind(task.response.id.as_str())
    .bind(session.tenant.as_str())
    .bind(metadata.session_id.as_str())
    .bind(metadata.harness_id.as_str())
    .bind(position)
    .bind(task.key.as_str())
    .bind(task.idempotency.map(|idempotency| idempotency.key.as_str()))
    .bind(task.idempotency.map(|idempotency| idempotency.request_digest.as_str()))
    .bind(if task.response.store { "stored" } else { "unstored" })
    .bind(now)
    .bind(&task.work.setup.base)
    .bind(runner.map(RunnerId::as_str))
    .bind(runner.map(|_| now))
    .bind(session.checkpoint as i64)
    .bind(task.slot.map(|claim| claim.run.as_str()));
    Ok(all(inserted.fetch_all(write).await?, tasks::read)?.pop())
}
