//! Letting go of blobs. An owner can have a hundred thousand, and on SQLite every tenant waits for the transaction
//! that frees them, so that is done in pieces.

use sqlx::Row;
use terret_protocol::id::{SessionId, TenantId};

use super::blobs::{Owning, column};
use super::bulk::Bulk;
use super::engine::Durability;
use super::row::Columns;
use super::{Result, Store};

/// How many blobs change hands in about a tenth of a second.
pub(super) const PIECE: usize = 2_000;

/// Each deletes a piece of a session's rows. Its latest task goes first, since that may be running.
const SESSION_PIECES: [(&str, usize); 3] = [
    (
        "DELETE FROM task_contents WHERE task_id IN (
             SELECT id FROM tasks JOIN task_contents ON task_id = id WHERE session_id = $1 ORDER BY id DESC LIMIT $2)",
        8,
    ),
    ("DELETE FROM files WHERE id IN (SELECT id FROM files WHERE session_id = $1 LIMIT $2)", PIECE),
    (
        "DELETE FROM entries WHERE (session_id, path, since_checkpoint) IN (
             SELECT session_id, path, since_checkpoint FROM entries WHERE session_id = $1 LIMIT $2)",
        PIECE,
    ),
];
/// A piece that is not full does not show that it was the last, since upkeep deletes contents too.
const SESSION_HAS_ROWS: &str = "SELECT 1 WHERE EXISTS (SELECT 1 FROM entries WHERE session_id = $1)
    OR EXISTS (SELECT 1 FROM files WHERE session_id = $1)
    OR EXISTS (SELECT 1 FROM tasks JOIN task_contents ON task_id = id WHERE session_id = $1)";

impl Owning<'_> {
    pub async fn release(&mut self, owner: &str, digests: &[impl AsRef<str> + Sync]) -> Result<()> {
        let statement =
            Bulk::new("DELETE FROM blob_owners WHERE owner = $1 AND digest IN ({list})", [owner.into()]);
        statement.over(&mut self.write, digests).await?;
        self.trash_unowned(digests).await
    }

    pub async fn release_all(&mut self, owner: &str) -> Result<()> {
        let released = sqlx::query("DELETE FROM blob_owners WHERE owner = $1 RETURNING digest");
        let released = released.bind(owner).fetch_all(&mut *self.write).await?;
        self.trash_unowned(&column(released, "digest")?).await
    }

    /// Frees a piece of what an owner had that will never own a blob again, and lists it if there is more.
    pub async fn depart(&mut self, owner: &str) -> Result<()> {
        if self.clear_piece(owner).await? {
            let sql = "INSERT INTO departed_owners (tenant_id, owner) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            self.write.defer(sql, [self.tenant.as_str().into(), owner.into()]).await?;
        }
        Ok(())
    }

    /// Returns whether there may be more. A session's blobs go last, so that no row names one that is gone.
    async fn clear_piece(&mut self, owner: &str) -> Result<bool> {
        if SessionId::parse(owner).is_some() {
            for (sql, size) in SESSION_PIECES {
                sqlx::query(sql).bind(owner).bind(size as i64).execute(&mut *self.write).await?;
            }
            if sqlx::query(SESSION_HAS_ROWS).bind(owner).fetch_optional(&mut *self.write).await?.is_some() {
                return Ok(true);
            }
        }
        self.release_piece(owner, None).await
    }

    /// Returns whether there may be more.
    pub async fn release_piece(&mut self, owner: &str, expired_by_ms: Option<i64>) -> Result<bool> {
        let released = sqlx::query(
            "DELETE FROM blob_owners WHERE owner = $1 AND digest IN (
                 SELECT digest FROM blob_owners WHERE owner = $1 AND COALESCE(expires_at, $2) <= $3 LIMIT $4)
             RETURNING digest",
        );
        let released = released
            .bind(owner)
            .bind(i64::MAX)
            .bind(expired_by_ms.unwrap_or(i64::MAX))
            .bind(self.may_free as i64);
        let digests = column(released.fetch_all(&mut *self.write).await?, "digest")?;
        self.may_free -= digests.len();
        self.trash_unowned(&digests).await.map(|()| self.may_free == 0)
    }
}

impl Store {
    pub async fn release_blobs(&self, tenant: &TenantId, holder: &str) -> Result<()> {
        self.release_in_pieces(tenant, holder, None).await
    }

    pub async fn release_abandoned_blobs_of_any_tenant(&self, now_ms: i64) -> Result<()> {
        let rows = sqlx::query("SELECT DISTINCT tenant_id, owner FROM blob_owners WHERE expires_at <= $1");
        for row in rows.bind(now_ms).fetch_all(&self.pool).await? {
            // Another gateway may have renewed some of them since.
            let (tenant, owner) = (row.id("tenant_id")?, row.try_get::<String, _>("owner")?);
            self.release_in_pieces(&tenant, &owner, Some(now_ms)).await?;
        }
        Ok(())
    }

    /// Frees the rest of what the tenant's departed owners had.
    pub async fn finish_departures(&self, tenant: &TenantId) -> Result<()> {
        let owners =
            sqlx::query_scalar::<_, String>("SELECT owner FROM departed_owners WHERE tenant_id = $1");
        for owner in owners.bind(tenant.as_str()).fetch_all(&self.pool).await? {
            let mut has_more = true;
            while has_more {
                let mut owning = self.owning(tenant, Durability::Unsynced).await?;
                has_more = owning.clear_piece(&owner).await?;
                if !has_more {
                    let sql = "DELETE FROM departed_owners WHERE owner = $1";
                    owning.write.defer(sql, [owner.as_str().into()]).await?;
                }
                owning.commit().await?;
            }
        }
        Ok(())
    }

    /// For those that no request waits for, and those that a crash cut off.
    pub async fn finish_departures_of_any_tenant(&self) -> Result<()> {
        let tenants = sqlx::query("SELECT DISTINCT tenant_id FROM departed_owners");
        // One tenant's failure must not keep the others'.
        let mut outcome = Ok(());
        for row in tenants.fetch_all(&self.pool).await? {
            outcome = outcome.and(self.finish_departures(&row.id("tenant_id")?).await);
        }
        outcome
    }

    async fn release_in_pieces(
        &self,
        tenant: &TenantId,
        owner: &str,
        expired_by_ms: Option<i64>,
    ) -> Result<()> {
        loop {
            let mut owning = self.owning(tenant, Durability::Unsynced).await?;
            let has_more = owning.release_piece(owner, expired_by_ms).await?;
            owning.commit().await?;
            if !has_more {
                return Ok(());
            }
        }
    }
}
