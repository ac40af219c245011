//! The tool calls that have waited for a person.

use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};
use terret_protocol::approval::{ApprovalStatus, Decision, HeldCall};
use terret_protocol::id::{ApprovalId, HarnessId, KeyId, ResponseId, SessionId, TenantId};
use terret_protocol::now_ms;
use utoipa::ToSchema;

use super::engine::Write;
use super::row::{Columns, all, to_json};
use super::tasks::Task;
use super::{Actor, Page, Result, Store, Window, audit, interventions};

const SELECT: &str =
    "SELECT approvals.*, session_id, harness_id FROM approvals JOIN tasks ON tasks.id = task_id
                      WHERE approvals.tenant_id = $1 AND (visibility NOT IN ('deleted', 'expired') OR finished_at IS NULL)";

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "object", rename = "approval")]
pub struct Approval {
    pub id: ApprovalId,
    pub response_id: ResponseId,
    pub session_id: SessionId,
    pub harness_id: HarnessId,
    pub status: ApprovalStatus,
    pub call_id: String,
    /// The tool, as in the response's `function_call`.
    pub name: String,
    /// JSON, as a string.
    pub arguments: String,
    pub reason: Option<String>,
    /// The key that approved or denied it.
    pub decided_by: Option<KeyId>,
    pub created_at: i64,
    pub expires_at: i64,
    pub decided_at: Option<i64>,
    /// Whether the CLI has been told.
    #[serde(skip)]
    pub is_released: bool,
}

pub(super) fn status(text: String) -> Result<ApprovalStatus> {
    serde_json::from_value(text.into()).map_err(|error| sqlx::Error::Decode(error.into()))
}

fn read(row: &AnyRow) -> Result<Approval> {
    let HeldCall { id, call_id, name, arguments, expires_at } = row.json("held_call")?;
    Ok(Approval {
        id,
        response_id: row.id("task_id")?,
        session_id: row.id("session_id")?,
        harness_id: row.id("harness_id")?,
        status: status(row.try_get("status")?)?,
        call_id,
        name,
        arguments,
        reason: row.optional_json("reason")?,
        decided_by: row.optional_id("decided_by")?,
        created_at: row.seconds("created_at")?,
        expires_at,
        decided_at: row.optional_seconds("decided_at")?,
        is_released: row.count("released")? > 0,
    })
}

pub(super) async fn open(write: &mut Write, task: &Task, call: &HeldCall) -> Result<()> {
    let sql = "INSERT INTO approvals (id, tenant_id, task_id, held_call, status, created_at, expires_at)
               VALUES ($1, $2, $3, $4, 'pending', $5, $6)";
    let [id, tenant, task] = [call.id.as_str(), task.tenant.as_str(), task.id.as_str()].map(Into::into);
    write
        .defer(
            sql,
            [id, tenant, task, to_json(call)?.into(), now_ms().into(), (call.expires_at * 1000).into()],
        )
        .await
}

/// The runner has the last word: a decision that reached it too late did not count.
pub(super) async fn release(write: &mut Write, decision: &Decision) -> Result<()> {
    let sql = "UPDATE approvals SET released = 1, status = $2, decided_at = COALESCE(decided_at, $3),
                   decided_by = CASE WHEN status = $2 THEN decided_by END, reason = CASE WHEN status = $2 THEN reason END
               WHERE id = $1";
    write
        .defer(sql, [decision.approval.as_str().into(), decision.status.as_str().into(), now_ms().into()])
        .await
}

pub(super) async fn cancel_pending(write: &mut Write, task: &Task) -> Result<()> {
    let sql = "UPDATE approvals SET status = 'cancelled', decided_at = $2 WHERE task_id = $1 AND status = 'pending'";
    write.defer(sql, [task.id.as_str().into(), now_ms().into()]).await
}

impl Store {
    pub async fn approval(&self, tenant: &TenantId, id: &ApprovalId) -> Result<Option<Approval>> {
        let query = sqlx::query(AssertSqlSafe(format!("{SELECT} AND approvals.id = $2")));
        query
            .bind(tenant.as_str())
            .bind(id.as_str())
            .fetch_optional(&self.pool)
            .await?
            .as_ref()
            .map(read)
            .transpose()
    }

    pub async fn approvals(
        &self,
        tenant: &TenantId,
        status: Option<ApprovalStatus>,
        window: &Window,
    ) -> Result<Page<Approval>> {
        let filter = if status.is_some() { " AND status = $4" } else { "" };
        let sql = format!("{SELECT} AND approvals.id < $2{filter} ORDER BY approvals.id DESC LIMIT $3");
        let query =
            sqlx::query(AssertSqlSafe(sql)).bind(tenant.as_str()).bind(window.bound()).bind(window.rows());
        let rows = status
            .iter()
            .fold(query, |query, status| query.bind(status.as_str()))
            .fetch_all(&self.pool)
            .await?;
        Ok(window.page(all(rows, read)?, |approval| approval.id.to_string()))
    }

    /// False unless the call was still waiting.
    pub async fn decide(&self, actor: &Actor, task: &ResponseId, decision: &Decision) -> Result<bool> {
        let mut write = self.write().await?;
        if !interventions::count(&mut write, actor, task).await? {
            return Ok(false);
        }
        let decided = sqlx::query(
            "UPDATE approvals SET status = $3, reason = $4, decided_by = $5, decided_at = $6
             WHERE id = $1 AND task_id = $2 AND status = 'pending' AND expires_at > $6",
        )
        .bind(decision.approval.as_str())
        .bind(task.as_str())
        .bind(decision.status.as_str())
        .bind(decision.reason.as_ref().map(to_json).transpose()?)
        .bind(actor.key.as_ref().map(KeyId::as_str))
        .bind(now_ms());
        if decided.execute(&mut *write).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let action =
            if decision.status == ApprovalStatus::Approved { "approval.approve" } else { "approval.deny" };
        audit::record(&mut write, actor, action, decision.approval.as_str()).await?;
        write.commit().await.map(|()| true)
    }
}
