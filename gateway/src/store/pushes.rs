//! The pushes that are under way. One gateway waits for each, and the runner may answer to another.

use serde::{Deserialize, Serialize};
use terret_protocol::git::{NewCommit, Pushed, Repository};
use terret_protocol::id::{RequestId, SessionId, TenantId};
use terret_protocol::now_ms;

use super::engine::Durability;
use super::row::{Columns, to_json};
use super::{Actor, Result, Store, audit};

#[derive(Clone, Serialize, Deserialize)]
pub struct Push {
    pub id: RequestId,
    pub tenant: TenantId,
    pub session: SessionId,
    /// The one whose files are pushed.
    pub checkpoint: u64,
    /// With the credential to push with.
    pub repository: Repository,
    pub commit: NewCommit,
}

impl Store {
    /// False if the tenant has `limit` of them already. It is audited now, as a branch can be made with nobody
    /// left to hear of it.
    pub async fn list_push(
        &self,
        actor: &Actor,
        push: &Push,
        expires_at_ms: i64,
        limit: i64,
    ) -> Result<bool> {
        let mut write = self.write_for_tenant(&push.tenant, Durability::Synced).await?;
        let abandoned = sqlx::query("DELETE FROM pushes WHERE tenant_id = $1 AND expires_at < $2");
        abandoned.bind(push.tenant.as_str()).bind(now_ms()).execute(&mut *write).await?;
        let listed = sqlx::query(
            "INSERT INTO pushes (id, tenant_id, request, expires_at) SELECT $1, $2, $3, $4
             WHERE (SELECT COUNT(*) FROM pushes WHERE tenant_id = $2 AND outcome IS NULL) < $5",
        )
        .bind(push.id.as_str())
        .bind(push.tenant.as_str())
        .bind(to_json(push)?)
        .bind(expires_at_ms)
        .bind(limit);
        let listed = listed.execute(&mut *write).await?.rows_affected() > 0;
        if listed {
            audit::record(&mut write, actor, "session.push", push.session.as_str()).await?;
        }
        write.commit().await.map(|()| listed)
    }

    /// None once it is over, or nobody is waiting for it.
    pub async fn push_of_any_tenant(&self, id: &RequestId) -> Result<Option<Push>> {
        let row =
            sqlx::query("SELECT request FROM pushes WHERE id = $1 AND outcome IS NULL AND expires_at > $2");
        let row = row.bind(id.as_str()).bind(now_ms()).fetch_optional(&self.pool).await?;
        row.map(|row| row.json("request")).transpose()
    }

    pub async fn end_push(&self, push: &Push, outcome: &Pushed) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let ended = sqlx::query("UPDATE pushes SET outcome = $2 WHERE id = $1 AND outcome IS NULL");
        ended.bind(push.id.as_str()).bind(to_json(outcome)?).execute(&mut *write).await?;
        write.commit().await
    }

    pub async fn outcome_of_push(&self, push: &Push) -> Result<Option<Pushed>> {
        let row = sqlx::query("SELECT outcome FROM pushes WHERE id = $1 AND outcome IS NOT NULL");
        let row = row.bind(push.id.as_str()).fetch_optional(&self.pool).await?;
        row.map(|row| row.json("outcome")).transpose()
    }

    pub async fn unlist_push(&self, push: &Push) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        sqlx::query("DELETE FROM pushes WHERE id = $1").bind(push.id.as_str()).execute(&mut *write).await?;
        write.commit().await
    }
}
