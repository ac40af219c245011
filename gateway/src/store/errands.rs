//! The errands that are under way. One gateway waits for each, and the runner may answer to another.

use terret_protocol::environment::{Errand, Findings};
use terret_protocol::id::{RequestId, TenantId};
use terret_protocol::now_ms;

use super::engine::Durability;
use super::row::{Columns, to_json};
use super::{Result, Store};

impl Store {
    /// False if the tenant has `limit` of them already. The errand holds no secret.
    pub async fn list_errand(
        &self,
        tenant: &TenantId,
        id: &RequestId,
        errand: &Errand,
        expires_at_ms: i64,
        limit: i64,
    ) -> Result<bool> {
        let mut write = self.write_for_tenant(tenant, Durability::Unsynced).await?;
        let abandoned = sqlx::query("DELETE FROM errands WHERE tenant_id = $1 AND expires_at < $2");
        abandoned.bind(tenant.as_str()).bind(now_ms()).execute(&mut *write).await?;
        let listed = sqlx::query(
            "INSERT INTO errands (id, tenant_id, errand, expires_at) SELECT $1, $2, $3, $4
             WHERE (SELECT COUNT(*) FROM errands WHERE tenant_id = $2 AND findings IS NULL) < $5",
        );
        let listed =
            listed.bind(id.as_str()).bind(tenant.as_str()).bind(to_json(errand)?).bind(expires_at_ms);
        let listed = listed.bind(limit).execute(&mut *write).await?.rows_affected() > 0;
        write.commit().await.map(|()| listed)
    }

    /// None once it is over, or nobody is waiting for it.
    pub async fn errand_of_any_tenant(&self, id: &RequestId) -> Result<Option<(TenantId, Errand)>> {
        let row = sqlx::query(
            "SELECT tenant_id, errand FROM errands WHERE id = $1 AND findings IS NULL AND expires_at > $2",
        );
        let row = row.bind(id.as_str()).bind(now_ms()).fetch_optional(&self.pool).await?;
        row.map(|row| Ok((row.id("tenant_id")?, row.json("errand")?))).transpose()
    }

    pub async fn end_errand(&self, tenant: &TenantId, id: &RequestId, findings: &Findings) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let ended = sqlx::query(
            "UPDATE errands SET findings = $3 WHERE tenant_id = $1 AND id = $2 AND findings IS NULL",
        );
        ended.bind(tenant.as_str()).bind(id.as_str()).bind(to_json(findings)?).execute(&mut *write).await?;
        write.commit().await
    }

    pub async fn findings(&self, tenant: &TenantId, id: &RequestId) -> Result<Option<Findings>> {
        let row = sqlx::query("SELECT findings FROM errands WHERE tenant_id = $1 AND id = $2");
        let row = row.bind(tenant.as_str()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        row.map_or(Ok(None), |row| row.optional_json("findings"))
    }

    /// Also lets go of the blobs that it brought.
    pub async fn unlist_errand(&self, tenant: &TenantId, id: &RequestId) -> Result<()> {
        let mut owning = self.owning(tenant, Durability::Unsynced).await?;
        let unlisted = sqlx::query("DELETE FROM errands WHERE tenant_id = $1 AND id = $2");
        unlisted.bind(tenant.as_str()).bind(id.as_str()).execute(&mut *owning.write).await?;
        owning.depart(id.as_str()).await?;
        owning.commit().await
    }
}
