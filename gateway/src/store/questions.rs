//! The questions that wait for an answer, and the secrets that were given as one.

use serde::Serialize;
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::{InputRequestId, ResponseId, SessionId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::question::Question;
use utoipa::ToSchema;

use super::bulk::Cell;
use super::engine::Write;
use super::row::{Columns, all, to_json};
use super::sessions::Session;
use super::tasks::Task;
use super::{Page, Result, Store, Window};

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "object", rename = "input_request")]
#[schema(as = InputRequest)]
pub struct PendingQuestion {
    #[serde(flatten)]
    pub question: Question,
    /// The response that asked, and so the answer's `previous_response_id`.
    pub response_id: ResponseId,
    pub session_id: SessionId,
    pub created_at: i64,
}

pub struct GivenAnswer {
    pub question: InputRequestId,
    /// For a secret.
    pub sealed: Option<String>,
}

fn read(row: &AnyRow) -> Result<PendingQuestion> {
    Ok(PendingQuestion {
        question: row.json("question")?,
        response_id: row.id("task_id")?,
        session_id: row.id("session_id")?,
        created_at: row.seconds("created_at")?,
    })
}

pub(super) async fn open(write: &mut Write, task: &Task, question: &Question) -> Result<()> {
    let sql = "INSERT INTO questions (id, tenant_id, session_id, task_id, question, created_at, expires_at)
               SELECT $2, tenant_id, session_id, id, $3, $4, $5 FROM tasks WHERE id = $1 AND visibility = 'stored'";
    let expires_at = Cell::Integer(question.expires_at.map(|seconds| seconds * 1000));
    write
        .defer(
            sql,
            [
                task.id.as_str().into(),
                question.id.as_str().into(),
                to_json(question)?.into(),
                now_ms().into(),
                expires_at,
            ],
        )
        .await
}

/// Any task closes its session's question. False if it answers one that is not pending.
pub(super) async fn close(
    write: &mut Write,
    session: &mut Session,
    answer: Option<&GivenAnswer>,
) -> Result<bool> {
    let Some(GivenAnswer { question, sealed }) = answer else {
        return write
            .defer("DELETE FROM questions WHERE session_id = $1", [session.id.as_str().into()])
            .await
            .map(|()| true);
    };
    let closed = sqlx::query("DELETE FROM questions WHERE session_id = $1 AND id = $2");
    if closed.bind(session.id.as_str()).bind(question.as_str()).execute(&mut **write).await?.rows_affected()
        == 0
    {
        return Ok(false);
    }
    if let Some(sealed) = sealed {
        let sql = "INSERT INTO secret_answers (id, tenant_id, session_id, sealed) VALUES ($1, $2, $3, $4)";
        write
            .defer(
                sql,
                [question.as_str(), session.tenant.as_str(), session.id.as_str(), sealed].map(Into::into),
            )
            .await?;
        write
            .defer("UPDATE sessions SET has_secrets = 1 WHERE id = $1", [session.id.as_str().into()])
            .await?;
        session.has_secrets = true;
    }
    Ok(true)
}

impl Store {
    /// An expired one too.
    pub async fn question_of(&self, session: &Session) -> Result<Option<PendingQuestion>> {
        let question = sqlx::query("SELECT * FROM questions WHERE session_id = $1").bind(session.id.as_str());
        question.fetch_optional(&self.pool).await?.as_ref().map(read).transpose()
    }

    pub async fn questions(&self, tenant: &TenantId, window: &Window) -> Result<Page<PendingQuestion>> {
        let rows = sqlx::query(
            "SELECT * FROM questions WHERE tenant_id = $1 AND id < $2 AND (expires_at IS NULL OR expires_at > $4)
             ORDER BY id DESC LIMIT $3",
        );
        let rows = rows.bind(tenant.as_str()).bind(window.bound()).bind(window.rows()).bind(now_ms());
        Ok(window
            .page(all(rows.fetch_all(&self.pool).await?, read)?, |pending| pending.question.id.to_string()))
    }

    /// Sealed.
    pub async fn secret_answers(&self, session: &Session) -> Result<Vec<(InputRequestId, String)>> {
        let rows = sqlx::query("SELECT id, sealed FROM secret_answers WHERE session_id = $1")
            .bind(session.id.as_str());
        all(rows.fetch_all(&self.pool).await?, |row| Ok((row.id("id")?, row.try_get("sealed")?)))
    }
}
