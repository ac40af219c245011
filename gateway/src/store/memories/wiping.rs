//! Leaves nothing of an erased record in SQLite's file.

use sqlx::AnyConnection;
use terret_protocol::id::TenantId;

use crate::store::engine::Durability;
use crate::store::row::Columns;
use crate::store::{Result, Store};

/// Taking a word out of the index is slow, and every tenant waits for the one writer meanwhile. So a transaction
/// takes about 8 KiB of words, or one record's.
const PURGE_SOME: &str = "DELETE FROM memory_search_keys WHERE id IN (SELECT id FROM (
        SELECT id, SUM(bytes) OVER (ORDER BY id) - bytes AS earlier FROM (
            SELECT id, octet_length(erased_words) AS bytes FROM memory_search_keys WHERE erased_tenant_id = $1 ORDER BY id LIMIT 64
        )
    ) WHERE earlier < 8192)";

/// Any write of a memory can move a record within the file, and what it left behind would outlive an erasure.
pub(super) async fn start(connection: &mut AnyConnection) -> Result<()> {
    run(connection, "PRAGMA secure_delete = ON").await
}

/// Other writes are spared the cost.
pub(super) async fn stop(connection: &mut AnyConnection) -> Result<()> {
    // The index would otherwise put its changes off until the commit.
    run(connection, "INSERT INTO memory_search (memory_search) VALUES ('flush')").await?;
    run(connection, "PRAGMA secure_delete = OFF").await
}

async fn run(connection: &mut AnyConnection, sql: &'static str) -> Result<()> {
    sqlx::query(sql).persistent(false).execute(connection).await.map(drop)
}

impl Store {
    pub(super) async fn purge_erased_words(&self, tenant: &TenantId) -> Result<()> {
        loop {
            let mut write = self.write_with(Durability::Unsynced).await?;
            start(&mut write).await?;
            let purged =
                sqlx::query(PURGE_SOME).bind(tenant.as_str()).execute(&mut *write).await?.rows_affected();
            stop(&mut write).await?;
            write.commit().await?;
            if purged == 0 {
                return Ok(());
            }
        }
    }

    /// Finishes the erasures that were cut off after their commit.
    pub async fn purge_erased_words_of_any_tenant(&self) -> Result<()> {
        if self.is_sqlite() {
            let sql =
                "SELECT DISTINCT erased_tenant_id FROM memory_search_keys WHERE erased_tenant_id IS NOT NULL";
            for row in sqlx::query(sql).fetch_all(&self.pool).await? {
                self.purge_erased_words(&row.id("erased_tenant_id")?).await?;
            }
        }
        Ok(())
    }
}
