//! Which bytes a tenant has stored, and who still needs them.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::checkpoint::Blob;
use terret_protocol::id::TenantId;
use terret_protocol::now_ms;

use super::bulk::{Bulk, Cell};
use super::engine::{Durability, Manner, Write};
use super::releasing::PIECE;
use super::{Result, Store, tenants};

/// How long something that is under way may keep bytes before it counts as abandoned.
const UNDER_WAY_MS: i64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Debug, PartialEq)]
pub enum Whereabouts {
    Object(String),
    Inline(Vec<u8>),
}

/// Its values that are not null.
pub(super) fn column(rows: Vec<AnyRow>, name: &str) -> Result<Vec<String>> {
    rows.iter().filter_map(|row| row.try_get::<Option<String>, _>(name).transpose()).collect()
}

fn decode(base64: &str) -> Result<Vec<u8>> {
    BASE64_STANDARD.decode(base64).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// A transaction that may change who owns a tenant's blobs.
pub(super) struct Owning<'a> {
    pub write: Write,
    pub tenant: &'a TenantId,
    /// How many more blobs it may free before the rest is put off.
    pub may_free: usize,
}

impl<'a> Owning<'a> {
    /// Takes the tenant's row first, so that nobody frees a blob while another takes it up.
    pub async fn new(mut write: Write, tenant: &'a TenantId) -> Result<Self> {
        tenants::lock(&mut write, tenant).await.map(|()| Self { write, tenant, may_free: PIECE })
    }

    /// Makes `owner` an owner of those of `digests` that are stored, and returns the others.
    pub async fn own(&mut self, owner: &str, digests: impl IntoIterator<Item = &str>) -> Result<Vec<String>> {
        self.own_until(owner, digests.into_iter().collect(), None).await
    }

    /// Stores those of `contents`, which are base64, that are `wanted`. The caller has to give them an owner.
    pub async fn add_inline(&mut self, contents: &[String], wanted: &[&str]) -> Result<()> {
        let (wanted, mut rows): (HashSet<_>, _) = (wanted.iter().copied().collect(), Vec::new());
        for content in contents {
            let bytes = decode(content)?;
            let digest = hex::encode(Sha256::digest(&bytes));
            if wanted.contains(digest.as_str()) {
                let size = bytes.len() as i64;
                rows.push([
                    self.tenant.as_str().into(),
                    digest.as_str().into(),
                    size.into(),
                    content.as_str().into(),
                ]);
            }
        }
        let sql = "INSERT INTO blobs (tenant_id, digest, size, content) VALUES {list} ON CONFLICT DO NOTHING RETURNING size";
        let added = Bulk::new(sql, []).insert(&mut self.write, rows).await?;
        self.count_stored(&added, 1).await
    }

    /// Like `own`, for a while. What arrives for a task that has ended can join no checkpoint, and is let go.
    pub async fn hold(&mut self, holder: &str, digests: BTreeSet<&str>) -> Result<Vec<String>> {
        let missing = self.own_until(holder, digests, Some(now_ms() + UNDER_WAY_MS)).await?;
        let ended = sqlx::query("SELECT id FROM tasks WHERE id = $1 AND finished_at IS NOT NULL");
        if ended.bind(holder).fetch_optional(&mut *self.write).await?.is_some() {
            self.depart(holder).await?;
        }
        Ok(missing)
    }

    async fn own_until(
        &mut self,
        owner: &str,
        digests: BTreeSet<&str>,
        expires_at: Option<i64>,
    ) -> Result<Vec<String>> {
        let digests: Vec<&str> = digests.into_iter().collect();
        let statement = Bulk::new(
            "INSERT INTO blob_owners (tenant_id, digest, owner, expires_at)
             SELECT tenant_id, digest, $2, $3 FROM blobs WHERE tenant_id = $1 AND digest IN ({list})
             ON CONFLICT (tenant_id, digest, owner) DO UPDATE SET expires_at = excluded.expires_at RETURNING digest",
            [self.tenant.as_str().into(), owner.into(), Cell::Integer(expires_at)],
        );
        let stored: HashSet<String> =
            column(statement.over(&mut self.write, &digests).await?, "digest")?.into_iter().collect();
        Ok(digests.into_iter().filter(|digest| !stored.contains(*digest)).map(str::to_owned).collect())
    }

    pub async fn trash_unowned(&mut self, digests: &[impl AsRef<str> + Sync]) -> Result<()> {
        let statement = Bulk::new(
            "DELETE FROM blobs WHERE tenant_id = $1 AND digest IN ({list}) AND NOT EXISTS (
                 SELECT 1 FROM blob_owners WHERE tenant_id = $1 AND blob_owners.digest = blobs.digest)
             RETURNING location, size",
            [self.tenant.as_str().into()],
        );
        let freed = statement.over(&mut self.write, digests).await?;
        self.count_stored(&freed, -1).await?;
        trash(&mut self.write, &column(freed, "location")?, 0).await
    }

    async fn count_stored(&mut self, blobs: &[AnyRow], sign: i64) -> Result<()> {
        let bytes = blobs.iter().map(|blob| blob.try_get::<i64, _>("size")).sum::<Result<i64>>()?;
        if bytes > 0 {
            let values = [self.tenant.as_str().into(), (sign * bytes).into()];
            self.write
                .defer("UPDATE tenants SET stored_bytes = stored_bytes + $2 WHERE id = $1", values)
                .await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        self.write.commit().await
    }
}

async fn trash(write: &mut Write, locations: &[String], due_at: i64) -> Result<()> {
    write.fills_trash |= due_at == 0 && !locations.is_empty();
    let rows = locations.iter().map(|location| [location.as_str().into(), due_at.into()]).collect();
    let sql = "INSERT INTO trash (location, due_at) VALUES {list} ON CONFLICT (location) DO UPDATE SET due_at = excluded.due_at";
    Bulk::new(sql, []).insert(write, rows).await.map(drop)
}

/// Fails if a gateway has begun to delete one of them, which it does when the write has taken too long.
async fn untrash(write: &mut Write, locations: &[String]) -> Result<()> {
    let statement =
        Bulk::new("DELETE FROM trash WHERE due_at > 0 AND location IN ({list}) RETURNING location", []);
    let is_whole = statement.over(write, locations).await?.len() == locations.len();
    if is_whole { Ok(()) } else { Err(sqlx::Error::RowNotFound) }
}

impl Store {
    pub(super) async fn owning<'a>(
        &self,
        tenant: &'a TenantId,
        durability: Durability,
    ) -> Result<Owning<'a>> {
        Owning::new(self.begin_bulky(durability, tenant).await?, tenant).await
    }

    /// Notes where objects are about to be written, so that they are deleted if nothing comes of them.
    pub async fn expect_objects(&self, locations: &[String]) -> Result<()> {
        let mut write = self.begin(Durability::Unsynced, Manner::Grouped).await?;
        trash(&mut write, locations, now_ms() + UNDER_WAY_MS).await?;
        write.commit().await
    }

    /// Makes those of them due that have not become blobs.
    pub async fn abandon_objects(&self, locations: &[String]) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let due = Bulk::new("UPDATE trash SET due_at = 0 WHERE due_at > 0 AND location IN ({list})", []);
        due.over(&mut write, locations).await?;
        write.fills_trash = true;
        write.commit().await
    }

    /// Records written objects as blobs that `holder` keeps for a while. Bytes that the tenant already has are trashed.
    pub async fn add_blobs(
        &self,
        tenant: &TenantId,
        holder: &str,
        blobs: &[Blob],
        locations: &[String],
    ) -> Result<()> {
        let mut owning =
            Owning::new(self.begin(Durability::Unsynced, Manner::Grouped).await?, tenant).await?;
        let row = |(blob, location): (&Blob, &String)| -> [Cell; 4] {
            [
                tenant.as_str().into(),
                blob.digest.as_str().into(),
                (blob.size as i64).into(),
                location.as_str().into(),
            ]
        };
        let rows = blobs.iter().zip(locations).map(row).collect();
        let sql = "INSERT INTO blobs (tenant_id, digest, size, location) VALUES {list} ON CONFLICT DO NOTHING RETURNING location, size";
        let kept = Bulk::new(sql, []).insert(&mut owning.write, rows).await?;
        owning.count_stored(&kept, 1).await?;
        let kept = column(kept, "location")?;
        let repeats: Vec<String> =
            locations.iter().filter(|location| !kept.contains(location)).cloned().collect();
        untrash(&mut owning.write, &kept).await?;
        trash(&mut owning.write, &repeats, 0).await?;
        let digests = blobs.iter().map(|blob| blob.digest.as_str()).collect();
        owning.hold(holder, digests).await?;
        owning.commit().await
    }

    /// Has `holder` keep for a while those of `digests` that are stored, and returns the others.
    pub async fn hold_blobs(
        &self,
        tenant: &TenantId,
        holder: &str,
        digests: &[String],
    ) -> Result<Vec<String>> {
        let mut owning =
            Owning::new(self.begin(Durability::Unsynced, Manner::Grouped).await?, tenant).await?;
        let missing = owning.hold(holder, digests.iter().map(String::as_str).collect()).await?;
        owning.commit().await?;
        Ok(missing)
    }

    /// By digest.
    pub async fn blob_locations(
        &self,
        tenant: &TenantId,
        digests: &[String],
    ) -> Result<HashMap<String, Whereabouts>> {
        let statement = Bulk::new(
            "SELECT digest, location, content FROM blobs WHERE tenant_id = $1 AND digest IN ({list})",
            [tenant.as_str().into()],
        );
        let rows = statement.over(&mut *self.pool.acquire().await?, digests).await?;
        let whereabouts = |row: &AnyRow| match row.try_get("location")? {
            Some(location) => Ok(Whereabouts::Object(location)),
            None => decode(&row.try_get::<String, _>("content")?).map(Whereabouts::Inline),
        };
        rows.iter().map(|row| Ok((row.try_get("digest")?, whereabouts(row)?))).collect()
    }

    /// Some of the objects that are due for deletion. None is while a backup runs, whose snapshot may need it.
    pub async fn trash_of_any_tenant(&self, now_ms: i64) -> Result<Vec<String>> {
        let rows = sqlx::query(
            "SELECT location FROM trash
             WHERE due_at <= $1 AND NOT EXISTS (SELECT 1 FROM backups WHERE expires_at > $1) LIMIT 250",
        )
        .bind(now_ms)
        .fetch_all(&self.pool)
        .await?;
        column(rows, "location")
    }

    /// Returns those that are still in the trash, and now stay there. The commit is synced, and with it the ones
    /// that freed them: otherwise a crash could bring back a blob whose object is gone.
    pub async fn condemn_objects(&self, locations: &[String]) -> Result<Vec<String>> {
        let mut write = self.write().await?;
        let statement =
            Bulk::new("UPDATE trash SET due_at = -1 WHERE location IN ({list}) RETURNING location", []);
        let condemned = column(statement.over(&mut write, locations).await?, "location")?;
        write.commit().await.map(|()| condemned)
    }

    pub async fn forget_objects(&self, locations: &[String]) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        Bulk::new("DELETE FROM trash WHERE location IN ({list})", []).over(&mut write, locations).await?;
        write.commit().await
    }
}
