//! What people say to a running task. It stays here until the runner's facts show that it has arrived.

use serde_json::json;
use sqlx::Row;
use terret_protocol::approval::Decision;
use terret_protocol::fact::{End, Fact, Outcome};
use terret_protocol::id::{ResponseId, SteerId};
use terret_protocol::link::Intervention;
use terret_protocol::response::{Item, Response, SteerOutcome};

use super::engine::Write;
use super::outbox::{self, EventType};
use super::row::{Columns, all, to_json};
use super::tasks::{Task, Visibility};
use super::{Actor, Result, Store, approvals, audit, questions};

/// False if the task has ended or is being cancelled. It also takes the task's row, which comes before any of these.
pub(super) async fn count(write: &mut Write, actor: &Actor, task: &ResponseId) -> Result<bool> {
    let counted = sqlx::query(
        "UPDATE tasks SET interventions = interventions + 1
         WHERE tenant_id = $1 AND id = $2 AND finished_at IS NULL AND cancel_requested = 0",
    );
    Ok(counted.bind(actor.tenant.as_str()).bind(task.as_str()).execute(&mut **write).await?.rows_affected()
        > 0)
}

/// Keeps steers, approvals and questions in step with the log.
pub(super) async fn follow(
    write: &mut Write,
    task: &Task,
    facts: &[Fact],
    response: &Response,
) -> Result<()> {
    let about = |id: &str| json!({ "id": id, "response_id": task.id, "session_id": task.session_id, "harness_id": task.harness_id });
    for fact in facts {
        match fact {
            Fact::Steered { id, outcome, .. } => {
                let values = [id.as_str().into(), to_json(outcome)?.into()];
                write.defer("UPDATE steers SET outcome = $2, text = '' WHERE id = $1", values).await?;
            }
            Fact::Held(call) => {
                approvals::open(write, task, call).await?;
                outbox::enqueue(write, &task.tenant, EventType::ApprovalRequested, about(call.id.as_str()))
                    .await?;
            }
            Fact::Released(decision) => approvals::release(write, decision).await?,
            Fact::Ended(End { outcome, .. }) => {
                if response.output.iter().any(|item| matches!(item, Item::ApprovalRequest { .. })) {
                    approvals::cancel_pending(write, task).await?;
                }
                // Nothing can be chained on a response that is not stored.
                if let (Outcome::Asked(question), Visibility::Stored) = (outcome, task.visibility) {
                    questions::open(write, task, question).await?;
                    outbox::enqueue(
                        write,
                        &task.tenant,
                        EventType::QuestionAsked,
                        about(question.id.as_str()),
                    )
                    .await?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Store {
    /// False if the task takes no more.
    pub async fn add_steer(
        &self,
        actor: &Actor,
        task: &ResponseId,
        id: &SteerId,
        text: &str,
    ) -> Result<bool> {
        let mut write = self.write().await?;
        if !count(&mut write, actor, task).await? {
            return Ok(false);
        }
        let added = sqlx::query("INSERT INTO steers (id, task_id, text) VALUES ($1, $2, $3)");
        added.bind(id.as_str()).bind(task.as_str()).bind(to_json(&text)?).execute(&mut *write).await?;
        audit::record(&mut write, actor, "response.steer", task.as_str()).await?;
        write.commit().await.map(|()| true)
    }

    pub async fn count_steers(&self, task: &Task) -> Result<u64> {
        let steers = sqlx::query("SELECT COUNT(*) AS steers FROM steers WHERE task_id = $1");
        steers.bind(task.id.as_str()).fetch_one(&self.pool).await?.count("steers")
    }

    /// None until the runner has said.
    pub async fn steer_outcome(&self, task: &Task, id: &SteerId) -> Result<Option<SteerOutcome>> {
        let steer =
            sqlx::query("SELECT outcome FROM steers WHERE task_id = $1 AND id = $2 AND outcome IS NOT NULL");
        let steer = steer.bind(task.id.as_str()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        steer.map(|row| row.json("outcome")).transpose()
    }

    /// Those that the runner is not known to have had.
    pub async fn open_interventions(&self, task: &Task) -> Result<Vec<Intervention>> {
        let read = |sql| sqlx::query(sql).bind(task.id.as_str()).fetch_all(&self.pool);
        let steers =
            read("SELECT id, text FROM steers WHERE task_id = $1 AND outcome IS NULL ORDER BY id").await?;
        let steers =
            all(steers, |row| Ok(Intervention::Steer { id: row.id("id")?, text: row.json("text")? }))?;
        let sql = "SELECT id, status, reason FROM approvals WHERE task_id = $1 AND status <> 'pending' AND released = 0";
        let decisions = all(read(sql).await?, |row| {
            let status = approvals::status(row.try_get("status")?)?;
            Ok(Intervention::Decide(Decision {
                approval: row.id("id")?,
                status,
                reason: row.optional_json("reason")?,
            }))
        })?;
        Ok([steers, decisions].concat())
    }
}
