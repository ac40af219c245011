use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::environment::Declared;
use terret_protocol::id::{EnvironmentId, TenantId};
use terret_protocol::now_ms;

use super::blobs::Owning;
use super::builds::version_owner;
use super::engine::Durability;
use super::row::{Columns, all, to_json};
use super::{Actor, Result, Store, audit};

#[derive(Clone, Debug)]
pub struct Environment {
    pub id: EnvironmentId,
    pub tenant: TenantId,
    pub slug: String,
    pub mount: String,
    pub settings: EnvironmentSettings,
    pub active_version: Option<u64>,
    pub totals: Totals,
    pub created_at_ms: i64,
    pub updated_at_ms: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EnvironmentSettings {
    pub name: String,
    pub description: String,
    pub entry: String,
    pub declared: Declared,
    pub python: String,
}

/// Of its source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Files and directories.
    pub entries: u64,
    pub files: u64,
    pub bytes: u64,
}

pub enum Creation {
    Created,
    SlugTaken,
    TooMany,
}

fn read(row: &AnyRow) -> Result<Environment> {
    Ok(Environment {
        id: row.id("id")?,
        tenant: row.id("tenant_id")?,
        slug: row.try_get("slug")?,
        mount: row.try_get("mount")?,
        settings: row.json("settings")?,
        active_version: row.try_get::<Option<i64>, _>("active_version")?.map(|version| version as u64),
        totals: Totals {
            entries: row.count("entries")?,
            files: row.count("files")?,
            bytes: row.count("bytes")?,
        },
        created_at_ms: row.try_get("created_at")?,
        updated_at_ms: row.try_get("updated_at")?,
    })
}

impl Store {
    /// Every change to an environment's files or builds starts here, under its tenant's lock. None if it is gone.
    pub(super) async fn change_environment<'a>(
        &self,
        tenant: &'a TenantId,
        id: &EnvironmentId,
    ) -> Result<Option<(Owning<'a>, Environment)>> {
        let mut owning = self.owning(tenant, Durability::Synced).await?;
        let touched = sqlx::query(
            "UPDATE environments SET updated_at = $3 WHERE tenant_id = $1 AND id = $2 RETURNING *",
        );
        let touched = touched.bind(tenant.as_str()).bind(id.as_str()).bind(now_ms());
        let environment = all(touched.fetch_all(&mut *owning.write).await?, read)?.pop();
        Ok(environment.map(|environment| (owning, environment)))
    }

    pub async fn create_environment(
        &self,
        actor: &Actor,
        environment: &Environment,
        limit: u64,
    ) -> Result<Creation> {
        let mut write = self.write_for_tenant(&actor.tenant, Durability::Synced).await?;
        let counted = sqlx::query("SELECT COUNT(*) AS count FROM environments WHERE tenant_id = $1");
        if counted.bind(actor.tenant.as_str()).fetch_one(&mut *write).await?.count("count")? >= limit {
            return Ok(Creation::TooMany);
        }
        let inserted = sqlx::query(
            "INSERT INTO environments (id, tenant_id, slug, mount, settings, created_at, updated_at)
             VALUES ($1, $2, $3, $4, $5, $6, $6) ON CONFLICT DO NOTHING",
        )
        .bind(environment.id.as_str())
        .bind(actor.tenant.as_str())
        .bind(&environment.slug)
        .bind(&environment.mount)
        .bind(to_json(&environment.settings)?)
        .bind(environment.created_at_ms);
        if inserted.execute(&mut *write).await?.rows_affected() == 0 {
            return Ok(Creation::SlugTaken);
        }
        audit::record(&mut write, actor, "environment.create", environment.id.as_str()).await?;
        write.commit().await.map(|()| Creation::Created)
    }

    pub async fn configure_environment(
        &self,
        actor: &Actor,
        id: &EnvironmentId,
        settings: &EnvironmentSettings,
    ) -> Result<bool> {
        let change = sqlx::query(
            "UPDATE environments SET settings = $3, updated_at = $4 WHERE tenant_id = $1 AND id = $2",
        );
        let change =
            change.bind(actor.tenant.as_str()).bind(id.as_str()).bind(to_json(settings)?).bind(now_ms());
        self.audited(change, actor, "environment.update", id.as_str()).await
    }

    /// False if a build is running.
    pub async fn delete_environment(&self, actor: &Actor, id: &EnvironmentId) -> Result<bool> {
        let Some((mut owning, _)) = self.change_environment(&actor.tenant, id).await? else {
            return Ok(true);
        };
        let builds =
            sqlx::query("DELETE FROM builds WHERE environment_id = $1 RETURNING version, finished_at");
        for build in builds.bind(id.as_str()).fetch_all(&mut *owning.write).await? {
            if build.optional_seconds("finished_at")?.is_none() {
                return Ok(false);
            }
            owning.depart(&version_owner(id, build.count("version")?)).await?;
        }
        sqlx::query("DELETE FROM environments WHERE id = $1")
            .bind(id.as_str())
            .execute(&mut *owning.write)
            .await?;
        owning.depart(id.as_str()).await?;
        audit::record(&mut owning.write, actor, "environment.delete", id.as_str()).await?;
        owning.commit().await?;
        self.finish_departures(&actor.tenant).await.map(|()| true)
    }

    pub async fn environment(&self, tenant: &TenantId, id: &EnvironmentId) -> Result<Option<Environment>> {
        let row = sqlx::query("SELECT * FROM environments WHERE tenant_id = $1 AND id = $2");
        let row = row.bind(tenant.as_str()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        row.as_ref().map(read).transpose()
    }

    /// Oldest first.
    pub async fn environments(&self, tenant: &TenantId) -> Result<Vec<Environment>> {
        let rows = sqlx::query("SELECT * FROM environments WHERE tenant_id = $1 ORDER BY id");
        all(rows.bind(tenant.as_str()).fetch_all(&self.pool).await?, read)
    }
}
