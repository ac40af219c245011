//! Records by id, and changes to them. The caller has checked the member's privileges on their memory.

use std::collections::HashMap;

use sqlx::Row;
use terret_protocol::id::{FileId, MemoryId, RecordId};
use terret_protocol::now_ms;

use super::filter::{attribute_values, sortable, storable};
use super::{CONTRADICTS, Memories, Privileges, Version};
use crate::store::Result;
use crate::store::bulk::{Bulk, Cell};
use crate::store::files::{self, File};
use crate::store::row::{Columns, all, to_json};

impl Memories<'_> {
    /// The memory of each that exists, with the member's privileges there.
    pub async fn homes(&mut self, records: &[RecordId]) -> Result<HashMap<RecordId, (MemoryId, Privileges)>> {
        if records.is_empty() {
            return Ok(HashMap::new());
        }
        let mut sql = self.sql();
        let text = format!(
            "SELECT r.id, r.memory_id, {} AS privileges FROM memory_records r WHERE r.tenant_id = $1 AND r.id IN {}",
            sql.privileges("r.memory_id"),
            sql.list(records)
        );
        let rows = self.rows(sql, text).await?;
        rows.iter()
            .map(|row| {
                Ok((row.id("id")?, (row.id("memory_id")?, Privileges(row.count("privileges")? as u8))))
            })
            .collect()
    }

    /// Oldest first, from the one after `after`.
    pub async fn versions(
        &mut self,
        memory: &MemoryId,
        record: &RecordId,
        after: u64,
        limit: usize,
    ) -> Result<Vec<Version>> {
        let sql = "SELECT * FROM memory_versions WHERE tenant_id = $1 AND memory_id = $3 AND record_id = $4 AND version > $5
                   ORDER BY version LIMIT $6";
        let values =
            [memory.as_str().into(), record.as_str().into(), (after as i64).into(), (limit as i64).into()];
        all(self.run(sql, values).await?, Version::read)
    }

    pub async fn latest(&mut self, memory: &MemoryId, record: &RecordId) -> Result<Option<Version>> {
        let sql = "SELECT * FROM memory_versions WHERE tenant_id = $1 AND memory_id = $3 AND record_id = $4
                   ORDER BY version DESC LIMIT 1";
        Ok(all(self.run(sql, [memory.as_str().into(), record.as_str().into()]).await?, Version::read)?.pop())
    }

    /// Pairs of one of `records` and another that says it contradicts it, up to `each` for each.
    pub async fn contradictions(
        &mut self,
        records: &[RecordId],
        each: usize,
    ) -> Result<Vec<(RecordId, RecordId)>> {
        let mut sql = self.sql();
        let text = format!(
            "SELECT target_id, record_id FROM (
                 SELECT l.*, ROW_NUMBER() OVER (PARTITION BY l.target_id ORDER BY l.record_id DESC) AS place
                 FROM memory_links l JOIN memory_records r ON r.id = l.record_id
                 WHERE r.tenant_id = $1 AND l.rel = '{CONTRADICTS}' AND l.target_id IN {}
             ) links WHERE place <= {each} ORDER BY record_id",
            sql.list(records)
        );
        all(self.rows(sql, text).await?, |row| Ok((row.id("target_id")?, row.id("record_id")?)))
    }

    /// Up to `limit` active facts of a rivalry that began at `time` or were true then, and when the first later one
    /// began.
    pub async fn rivals(
        &mut self,
        rivalry: &str,
        time: i64,
        limit: usize,
    ) -> Result<(Vec<Version>, Option<i64>)> {
        let current =
            "SELECT * FROM memory_versions WHERE tenant_id = $1 AND rivalry = $3 AND status = 'active'
                       AND valid_from <= $4 AND (valid_from = $4 OR valid_to IS NULL OR valid_to > $4)
                       ORDER BY record_id LIMIT $5";
        let current = all(
            self.run(current, [rivalry.into(), time.into(), (limit as i64).into()]).await?,
            Version::read,
        )?;
        let later = "SELECT valid_from FROM memory_versions WHERE tenant_id = $1 AND rivalry = $3 AND status = 'active'
                     AND valid_from > $4 ORDER BY valid_from LIMIT 1";
        Ok((current, all(self.run(later, [rivalry.into(), time.into()]).await?, |row| row.try_get(0))?.pop()))
    }

    pub async fn file(&mut self, id: &FileId) -> Result<Option<File>> {
        let sql = "SELECT * FROM files WHERE tenant_id = $1 AND id = $3";
        Ok(all(self.run(sql, [id.as_str().into()]).await?, files::read)?.pop())
    }

    /// Gives the record's id, which is an earlier record's if that has the same `digest`.
    pub async fn add_record(&mut self, first: &Version, digest: Option<String>) -> Result<RecordId> {
        let sql = "INSERT INTO memory_records (tenant_id, id, memory_id, digest) VALUES ($1, $3, $4, $5)
                   ON CONFLICT (memory_id, digest) DO UPDATE SET digest = $5 RETURNING id";
        let values = [first.record.as_str().into(), first.memory.as_str().into(), Cell::Text(digest)];
        let id = self.run(sql, values).await?.pop().ok_or(sqlx::Error::RowNotFound)?.id("id")?;
        if id == first.record {
            self.insert(first).await?;
        }
        Ok(id)
    }

    pub async fn add_version(&mut self, version: &Version) -> Result<()> {
        let sql = "UPDATE memory_versions SET status = 'superseded', invalidated_at = $4
                   WHERE tenant_id = $1 AND record_id = $3 AND status = 'active'";
        self.run(sql, [version.record.as_str().into(), version.written_at.into()]).await?;
        self.run("DELETE FROM memory_links WHERE record_id = $3", [version.record.as_str().into()]).await?;
        self.insert(version).await
    }

    async fn insert(&mut self, version: &Version) -> Result<()> {
        let (statement, record) = (&version.statement, || Cell::from(version.record.as_str()));
        let number = || Cell::from(version.number as i64);
        let sql = "INSERT INTO memory_versions (tenant_id, status, record_id, version, memory_id, kind, standing, rivalry,
                                                valid_from, valid_to, written_at, words, statement)
                   VALUES ($1, 'active', $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
        let values = [
            record(),
            number(),
            version.memory.as_str().into(),
            version.kind.as_str().into(),
            i64::from(statement.attributes.get("standing").is_some_and(|standing| standing == true)).into(),
            Cell::Text(version.rivalry()),
            Cell::Integer(version.valid_from),
            Cell::Integer(version.valid_to),
            version.written_at.into(),
            statement.terms().join(" ").into(),
            to_json(statement)?.into(),
        ];
        self.run(sql, values).await?;
        let attributes = attribute_values(&statement.attributes).map(|(name, value)| {
            let (kind, value) = sortable(value);
            [record(), number(), storable(&name).into(), kind.into(), value.into()]
        });
        let attributes = attributes.collect();
        let sql = "INSERT INTO memory_attributes (record_id, version, name, kind, value) VALUES {list}";
        Bulk::new(sql, []).insert(self.connection(), attributes).await?;
        let links = statement.references.iter();
        let links =
            links.map(|link| [record(), link.target.as_str().into(), link.rel.as_str().into()]).collect();
        let sql = "INSERT INTO memory_links (record_id, target_id, rel) VALUES {list} ON CONFLICT DO NOTHING";
        Bulk::new(sql, []).insert(self.connection(), links).await?;
        let digests: Vec<&str> = statement.files.values().map(|blob| blob.digest.as_str()).collect();
        if !digests.is_empty() && !self.owning()?.own(version.record.as_str(), digests).await?.is_empty() {
            return Err(sqlx::Error::RowNotFound);
        }
        Ok(())
    }

    pub async fn forget(&mut self, latest: &Version) -> Result<()> {
        let sql = "UPDATE memory_versions SET status = 'forgotten', invalidated_at = $4
                   WHERE tenant_id = $1 AND record_id = $3 AND status = 'active'";
        self.run(sql, [latest.record.as_str().into(), now_ms().max(latest.written_at).into()]).await.map(drop)
    }

    /// Deletes every version. Gives pairs of a record and the id of what may still hold some of it: a session, an
    /// episode of such a session, a record that was derived from it, or another owner of one of its files' bytes.
    pub async fn erase(&mut self, records: &[RecordId]) -> Result<Vec<(RecordId, String)>> {
        let mut sql = self.sql();
        let ids = sql.list(records);
        let text = format!(
            "SELECT c.record_id AS record_id, s.id AS holder FROM memory_copies c JOIN sessions s ON s.id = c.session_id
             WHERE s.tenant_id = $1 AND s.status <> 'expired' AND c.record_id IN {ids}
             UNION SELECT c.record_id, e.record_id FROM memory_copies c
             JOIN memory_copies e ON e.session_id = c.session_id JOIN memory_records r ON r.id = e.record_id
             WHERE r.tenant_id = $1 AND e.observed = 1 AND c.record_id IN {ids} AND e.record_id NOT IN {ids}
             UNION SELECT l.target_id, l.record_id FROM memory_links l JOIN memory_records r ON r.id = l.record_id
             WHERE r.tenant_id = $1 AND l.rel = 'derived_from' AND l.target_id IN {ids} AND l.record_id NOT IN {ids}
             UNION SELECT own.owner, other.owner FROM blob_owners own
             JOIN blob_owners other ON other.tenant_id = own.tenant_id AND other.digest = own.digest
             WHERE own.tenant_id = $1 AND own.owner IN {ids} AND other.owner NOT IN {ids} AND other.expires_at IS NULL
             ORDER BY 1, 2"
        );
        let copies =
            all(self.rows(sql, text).await?, |row| Ok((row.id("record_id")?, row.try_get("holder")?)))?;
        for record in records {
            self.owning()?.release_all(record.as_str()).await?;
            self.run("DELETE FROM memory_copies WHERE record_id = $3", [record.as_str().into()]).await?;
            self.run("DELETE FROM memory_records WHERE tenant_id = $1 AND id = $3", [record.as_str().into()])
                .await?;
        }
        self.note_erasure();
        Ok(copies)
    }
}
