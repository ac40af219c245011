//! The previews that are being made. One gateway waits for each, and the runner may answer to another.

use terret_protocol::id::RequestId;
use terret_protocol::now_ms;

use super::engine::Durability;
use super::files::{self, File};
use super::{Result, Store};

impl Store {
    /// False if the file's tenant has `limit` of them already.
    pub async fn list_conversion(
        &self,
        id: &RequestId,
        file: &File,
        expires_at_ms: i64,
        limit: i64,
    ) -> Result<bool> {
        let mut write = self.write_for_tenant(&file.tenant, Durability::Unsynced).await?;
        let abandoned = sqlx::query("DELETE FROM conversions WHERE tenant_id = $1 AND expires_at < $2");
        abandoned.bind(file.tenant.as_str()).bind(now_ms()).execute(&mut *write).await?;
        let listed = sqlx::query(
            "INSERT INTO conversions (id, tenant_id, file_id, digest, expires_at)
             SELECT $1, $2, $3, $4, $5 WHERE (SELECT COUNT(*) FROM conversions WHERE tenant_id = $2) < $6",
        )
        .bind(id.as_str())
        .bind(file.tenant.as_str())
        .bind(file.id.as_str())
        .bind(&file.content.digest)
        .bind(expires_at_ms)
        .bind(limit);
        let listed = listed.execute(&mut *write).await?.rows_affected() > 0;
        write.commit().await.map(|()| listed)
    }

    /// None once the conversion is over, or its file has changed.
    pub async fn document_of_any_tenant(&self, conversion: &RequestId) -> Result<Option<File>> {
        let row = sqlx::query(
            "SELECT files.* FROM conversions JOIN files ON files.id = file_id AND files.digest = conversions.digest
             WHERE conversions.id = $1",
        );
        row.bind(conversion.as_str()).fetch_optional(&self.pool).await?.as_ref().map(files::read).transpose()
    }

    /// The file as it is now, if its content is still the same.
    pub async fn unchanged_file(&self, file: &File) -> Result<Option<File>> {
        let row = sqlx::query("SELECT * FROM files WHERE id = $1 AND digest = $2");
        let row = row.bind(file.id.as_str()).bind(&file.content.digest).fetch_optional(&self.pool).await?;
        row.as_ref().map(files::read).transpose()
    }

    pub async fn unlist_conversion(&self, id: &RequestId, file: &File) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let unlisted = sqlx::query("DELETE FROM conversions WHERE tenant_id = $1 AND id = $2");
        unlisted.bind(file.tenant.as_str()).bind(id.as_str()).execute(&mut *write).await?;
        write.commit().await
    }
}
