//! What a task was asked, and what it answered.

use serde_json::Value;
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::{ResponseId, TenantId};
use terret_protocol::link::Work;
use terret_protocol::response::Response;

use super::row::{Columns, all};
use super::tasks::Task;
use super::{Result, Store};

/// A `Task` was found within its tenant, so these take it as their scope. Each gives None once the
/// content has been erased.
impl Store {
    async fn content(&self, sql: &'static str, task: &Task) -> Result<Option<AnyRow>> {
        sqlx::query(sql).bind(task.id.as_str()).fetch_optional(&self.pool).await
    }

    /// The response as JSON: as it was accepted while the task runs, and final afterwards.
    pub async fn response_json(&self, task: &Task) -> Result<Option<String>> {
        let row = self.content("SELECT response FROM task_contents WHERE task_id = $1", task).await?;
        row.map(|row| row.try_get("response")).transpose()
    }

    /// The response of a task that has ended and can be read back, in one query.
    pub async fn finished_response_json(&self, tenant: &TenantId, id: &ResponseId) -> Result<Option<String>> {
        let response = sqlx::query_scalar(
            "SELECT response FROM tasks JOIN task_contents ON task_id = id
             WHERE tenant_id = $1 AND id = $2 AND visibility = 'stored' AND finished_at IS NOT NULL",
        );
        response.bind(tenant.as_str()).bind(id.as_str()).fetch_optional(&self.pool).await
    }

    pub async fn has_contents(&self, task: &Task) -> Result<bool> {
        Ok(self.content("SELECT task_id FROM task_contents WHERE task_id = $1", task).await?.is_some())
    }

    pub async fn response(&self, task: &Task) -> Result<Option<Response>> {
        self.response_json(task).await?.as_deref().map(super::row::from_json).transpose()
    }

    pub async fn work(&self, task: &Task) -> Result<Option<Work>> {
        let row = self.content("SELECT work FROM task_contents WHERE task_id = $1", task).await?;
        row.map(|row| row.json("work")).transpose()
    }

    pub async fn input_items(&self, task: &Task) -> Result<Option<Vec<Value>>> {
        let row = self.content("SELECT input FROM task_contents WHERE task_id = $1", task).await?;
        row.map(|row| row.json("input")).transpose()
    }

    /// A few of the turns that ran in this task's session before `before`, newest first.
    pub async fn earlier_turns(&self, task: &Task, before: &ResponseId) -> Result<Vec<(Work, Response)>> {
        let rows = sqlx::query(
            "SELECT work, response FROM tasks JOIN task_contents ON task_id = id
             WHERE tenant_id = $1 AND session_id = $2 AND id < $3 AND visibility = 'stored'
               AND started_at IS NOT NULL
             ORDER BY id DESC LIMIT 8",
        )
        .bind(task.tenant.as_str())
        .bind(task.session_id.as_str())
        .bind(before.as_str())
        .fetch_all(&self.pool)
        .await?;
        all(rows, |row| Ok((row.json("work")?, row.json("response")?)))
    }

    /// Erases the unstored and deleted responses that nobody can still be reading.
    pub async fn erase_due_contents_of_any_tenant(&self, now_ms: i64) -> Result<()> {
        // A few at a time, since a log can be large and SQLite has one writer.
        let sql = "DELETE FROM task_contents WHERE task_id IN (SELECT task_id FROM task_contents WHERE erase_at <= $1 LIMIT 16)";
        loop {
            let mut write = self.write().await?;
            let erased = sqlx::query(sql).bind(now_ms).execute(&mut *write).await?.rows_affected();
            write.commit().await?;
            if erased == 0 {
                return Ok(());
            }
        }
    }
}
