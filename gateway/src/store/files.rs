//! Uploads and artifacts.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use terret_protocol::checkpoint::Blob;
use terret_protocol::id::{FileId, SessionId, TenantId};
use terret_protocol::now_ms;

use super::bulk::{Bulk, Cell};
use super::engine::Durability;
use super::row::{Columns, all, to_json};
use super::tasks::Task;
use super::{Actor, Page, Result, Store, Window, audit};

#[derive(Clone, Debug)]
pub struct File {
    pub id: FileId,
    pub tenant: TenantId,
    /// None for an upload.
    pub session_id: Option<SessionId>,
    /// For an artifact, its path in the workspace.
    pub name: String,
    pub content: Blob,
    pub purpose: String,
    /// The PDF that was made of this content.
    pub preview: Option<Blob>,
    pub created_at: i64,
}

/// What a turn did to its session's artifacts, by name.
#[derive(Debug, Default, PartialEq)]
pub struct ArtifactChanges {
    pub written: Vec<(String, Blob)>,
    pub removed: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct ArtifactLimits {
    pub count: u64,
    pub bytes: u64,
}

pub(super) fn read(row: &AnyRow) -> Result<File> {
    Ok(File {
        id: row.id("id")?,
        tenant: row.id("tenant_id")?,
        session_id: row.optional_id("session_id")?,
        name: row.try_get("name")?,
        content: Blob { digest: row.try_get("digest")?, size: row.count("size")? },
        purpose: row.try_get("purpose")?,
        preview: row.optional_json("preview")?,
        created_at: row.seconds("created_at")?,
    })
}

/// Returns how many of the written ones did not fit the limits.
pub(super) async fn change_artifacts(
    write: &mut AnyConnection,
    task: &Task,
    changes: ArtifactChanges,
    limits: ArtifactLimits,
) -> Result<usize> {
    let (session, now) = (task.session_id.as_str(), now_ms());
    // A changed file steps out and comes back in, so that it counts at its new size.
    let names: Vec<&String> =
        changes.removed.iter().chain(changes.written.iter().map(|(name, _)| name)).collect();
    let sql =
        "UPDATE files SET removed_at = $2 WHERE session_id = $1 AND name IN ({list}) AND removed_at IS NULL";
    Bulk::new(sql, [session.into(), now.into()]).over(write, &names).await?;
    if changes.written.is_empty() {
        return Ok(0);
    }

    let listed = sqlx::query(
        "SELECT COUNT(*) AS files, CAST(COALESCE(SUM(size), 0) AS BIGINT) AS bytes
         FROM files WHERE session_id = $1 AND removed_at IS NULL",
    );
    let listed = listed.bind(session).fetch_one(&mut *write).await?;
    let (mut count, mut bytes) = (listed.count("files")?, listed.count("bytes")?);
    let mut rows: Vec<[Cell; 9]> = Vec::new();
    for (name, Blob { digest, size }) in &changes.written {
        if count < limits.count && bytes + size <= limits.bytes {
            (count, bytes) = (count + 1, bytes + size);
            let texts = [
                FileId::generate().as_str(),
                task.tenant.as_str(),
                session,
                name,
                digest,
                "assistants_output",
                task.id.as_str(),
            ]
            .map(Cell::from);
            let [id, tenant, session, name, digest, purpose, task] = texts;
            rows.push([id, tenant, session, name, digest, purpose, task, (*size as i64).into(), now.into()]);
        }
    }
    let unlisted = changes.written.len() - rows.len();
    let sql = "INSERT INTO files (id, tenant_id, session_id, name, digest, purpose, task_id, size, created_at) VALUES {list}
               ON CONFLICT (session_id, name) DO UPDATE
               SET digest = excluded.digest, size = excluded.size, task_id = excluded.task_id, preview = NULL, removed_at = NULL";
    Bulk::new(sql, []).insert(write, rows).await?;
    Ok(unlisted)
}

impl Store {
    pub async fn add_upload(
        &self,
        tenant: &TenantId,
        name: &str,
        purpose: &str,
        content: &Blob,
    ) -> Result<File> {
        let id = FileId::generate();
        let mut owning = self.owning(tenant, Durability::Synced).await?;
        owning.own(id.as_str(), [content.digest.as_str()]).await?;
        let rows = sqlx::query(
            "INSERT INTO files (id, tenant_id, name, digest, size, purpose, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING *",
        )
        .bind(id.as_str())
        .bind(tenant.as_str())
        .bind(name)
        .bind(&content.digest)
        .bind(content.size as i64)
        .bind(purpose)
        .bind(now_ms())
        .fetch_all(&mut *owning.write)
        .await?;
        owning.commit().await?;
        all(rows, read)?.pop().ok_or(sqlx::Error::RowNotFound)
    }

    pub async fn file(&self, tenant: &TenantId, id: &FileId) -> Result<Option<File>> {
        let row = sqlx::query("SELECT * FROM files WHERE tenant_id = $1 AND id = $2")
            .bind(tenant.as_str())
            .bind(id.as_str())
            .fetch_optional(&self.pool)
            .await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn uploads(
        &self,
        tenant: &TenantId,
        purpose: Option<&str>,
        oldest_first: bool,
        window: &Window,
    ) -> Result<Page<File>> {
        let (sql, bound) = match oldest_first {
            true => (
                "SELECT * FROM files WHERE tenant_id = $1 AND session_id IS NULL AND id > $2
                 AND ($3 IS NULL OR purpose = $3) ORDER BY id LIMIT $4",
                window.after.as_deref().unwrap_or_default(),
            ),
            false => (
                "SELECT * FROM files WHERE tenant_id = $1 AND session_id IS NULL AND id < $2
                 AND ($3 IS NULL OR purpose = $3) ORDER BY id DESC LIMIT $4",
                window.bound(),
            ),
        };
        let rows = sqlx::query(sql)
            .bind(tenant.as_str())
            .bind(bound)
            .bind(purpose)
            .bind(window.rows())
            .fetch_all(&self.pool)
            .await?;
        Ok(window.page(all(rows, read)?, |file| file.id.to_string()))
    }

    /// False if there is no such upload.
    pub async fn delete_upload(&self, actor: &Actor, id: &FileId) -> Result<bool> {
        let mut owning = self.owning(&actor.tenant, Durability::Synced).await?;
        let deleted =
            sqlx::query("DELETE FROM files WHERE tenant_id = $1 AND id = $2 AND session_id IS NULL");
        if deleted
            .bind(actor.tenant.as_str())
            .bind(id.as_str())
            .execute(&mut *owning.write)
            .await?
            .rows_affected()
            == 0
        {
            return Ok(false);
        }
        owning.release_all(id.as_str()).await?;
        audit::record(&mut owning.write, actor, "file.delete", id.as_str()).await?;
        owning.commit().await?;
        Ok(true)
    }

    /// By name.
    pub async fn artifacts(&self, tenant: &TenantId, session: &SessionId) -> Result<Vec<File>> {
        self.files_by_name(
            "SELECT * FROM files WHERE tenant_id = $1 AND session_id = $2 AND removed_at IS NULL",
            tenant,
            session.as_str(),
        )
        .await
    }

    /// The artifacts that this task was the last to change, by name.
    pub async fn artifacts_of_task(&self, task: &Task) -> Result<Vec<File>> {
        self.files_by_name(
            "SELECT * FROM files WHERE tenant_id = $1 AND task_id = $2 AND removed_at IS NULL",
            &task.tenant,
            task.id.as_str(),
        )
        .await
    }

    /// Sorted here, since the two databases order text differently.
    async fn files_by_name(&self, sql: &'static str, tenant: &TenantId, id: &str) -> Result<Vec<File>> {
        let mut files =
            all(sqlx::query(sql).bind(tenant.as_str()).bind(id).fetch_all(&self.pool).await?, read)?;
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// Keeps a PDF for as long as its file's session or upload, or returns false if the file has changed.
    pub async fn keep_preview(&self, file: &File, pdf: &Blob) -> Result<bool> {
        let mut owning = self.owning(&file.tenant, Durability::Unsynced).await?;
        let kept = sqlx::query("UPDATE files SET preview = $3 WHERE id = $1 AND digest = $2");
        let kept = kept
            .bind(file.id.as_str())
            .bind(&file.content.digest)
            .bind(to_json(pdf)?)
            .execute(&mut *owning.write)
            .await?;
        if kept.rows_affected() > 0 {
            let owner = file.session_id.as_ref().map_or(file.id.as_str(), SessionId::as_str);
            owning.own(owner, [pdf.digest.as_str()]).await?;
        }
        owning.commit().await.map(|()| kept.rows_affected() > 0)
    }
}
