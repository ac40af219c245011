use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use terret_protocol::id::{KeyId, TenantId};
use terret_protocol::money::Usd;
use terret_protocol::now_ms;
use terret_protocol::secret::Secret;
use utoipa::ToSchema;

use super::bulk::Bulk;
use super::row::{Columns, all, to_json};
use super::{Actor, Page, Result, Store, Window, audit};

/// What a key may do. None implies another.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Read the tenant's responses, sessions, files and harnesses
    Read,
    /// Start, cancel and delete tasks
    Run,
    /// Administer the tenant
    Manage,
    /// Administer every tenant
    Operator,
}

impl Scope {
    pub const ALL: [Self; 4] = [Self::Read, Self::Run, Self::Manage, Self::Operator];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Run => "run",
            Self::Manage => "manage",
            Self::Operator => "operator",
        }
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(tag = "object", rename = "key")]
pub struct Key {
    pub id: KeyId,
    pub tenant_id: TenantId,
    pub name: String,
    /// The secret's last characters, for telling keys apart.
    pub hint: String,
    pub scopes: BTreeSet<Scope>,
    /// What its tasks may cost in each calendar month, in UTC.
    pub monthly_budget_usd: Option<Usd>,
    pub created_at: i64,
    pub revoked_at: Option<i64>,
}

pub struct NewKey<'a> {
    pub name: &'a str,
    pub secret: &'a Secret,
    pub scopes: BTreeSet<Scope>,
}

pub(super) fn read(row: &AnyRow) -> Result<Key> {
    Ok(Key {
        id: row.id("id")?,
        tenant_id: row.id("tenant_id")?,
        name: row.try_get("name")?,
        hint: row.try_get("hint")?,
        scopes: row.json("scopes")?,
        monthly_budget_usd: row.try_get::<Option<i64>, _>("monthly_budget")?.map(|nanos| Usd(nanos as u64)),
        created_at: row.seconds("created_at")?,
        revoked_at: row.optional_seconds("revoked_at")?,
    })
}

/// None if that secret has been a key before.
pub(super) async fn insert(
    write: &mut AnyConnection,
    actor: &Actor,
    key: &NewKey<'_>,
    configured: bool,
) -> Result<Option<Key>> {
    // A key that someone chose may be short, and its end would give too much of it away.
    let secret = key.secret.expose();
    let hint = if configured { "" } else { &secret[secret.len().saturating_sub(4)..] };
    let rows = sqlx::query(
        "INSERT INTO api_keys (id, tenant_id, name, digest, hint, scopes, configured, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING RETURNING *",
    )
    .bind(KeyId::generate().as_str())
    .bind(actor.tenant.as_str())
    .bind(key.name)
    .bind(key.secret.digest())
    .bind(hint)
    .bind(to_json(&key.scopes)?)
    .bind(i64::from(configured))
    .bind(now_ms())
    .fetch_all(&mut *write)
    .await?;
    let key = all(rows, read)?.pop();
    if let Some(key) = &key {
        audit::record(write, actor, "key.create", key.id.as_str()).await?;
    }
    Ok(key)
}

impl Store {
    pub async fn revoked_keys_of_any_tenant(&self, among: &[KeyId]) -> Result<Vec<KeyId>> {
        let revoked =
            Bulk::new("SELECT id FROM api_keys WHERE id IN ({list}) AND revoked_at IS NOT NULL", []);
        let among: Vec<&str> = among.iter().map(KeyId::as_str).collect();
        all(revoked.over(&mut *self.pool.acquire().await?, &among).await?, |row| row.id("id"))
    }

    pub async fn create_key(&self, actor: &Actor, key: NewKey<'_>) -> Result<Key> {
        let mut write = self.write().await?;
        let key = insert(&mut write, actor, &key, false).await?.ok_or(sqlx::Error::RowNotFound)?;
        write.commit().await?;
        Ok(key)
    }

    /// Makes this the tenant's configured key and revokes the one before it. A secret that is already
    /// known changes nothing, so a revoked key stays revoked.
    pub async fn configure_key(&self, actor: &Actor, key: NewKey<'_>) -> Result<()> {
        let mut write = self.write().await?;
        let Some(key) = insert(&mut write, actor, &key, true).await? else { return Ok(()) };
        let replaced = sqlx::query(
            "UPDATE api_keys SET revoked_at = $1
             WHERE tenant_id = $2 AND configured = 1 AND id <> $3 AND revoked_at IS NULL RETURNING *",
        )
        .bind(now_ms())
        .bind(actor.tenant.as_str())
        .bind(key.id.as_str())
        .fetch_all(&mut *write)
        .await?;
        for old in all(replaced, read)? {
            audit::record(&mut write, actor, "key.revoke", old.id.as_str()).await?;
        }
        write.commit().await
    }

    pub async fn live_key_of_any_tenant(&self, secret: &Secret) -> Result<Option<Key>> {
        let row = sqlx::query("SELECT * FROM api_keys WHERE digest = $1 AND revoked_at IS NULL")
            .bind(secret.digest())
            .fetch_optional(&self.pool)
            .await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn key(&self, tenant: &TenantId, id: &KeyId) -> Result<Option<Key>> {
        let row = sqlx::query("SELECT * FROM api_keys WHERE tenant_id = $1 AND id = $2")
            .bind(tenant.as_str())
            .bind(id.as_str())
            .fetch_optional(&self.pool)
            .await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn keys(&self, tenant: &TenantId, window: &Window) -> Result<Page<Key>> {
        let rows =
            sqlx::query("SELECT * FROM api_keys WHERE tenant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(tenant.as_str())
                .bind(window.bound())
                .bind(window.rows())
                .fetch_all(&self.pool)
                .await?;
        Ok(window.page(all(rows, read)?, |key| key.id.to_string()))
    }

    pub async fn set_key_budget(&self, actor: &Actor, id: &KeyId, budget: Option<Usd>) -> Result<()> {
        let query = sqlx::query("UPDATE api_keys SET monthly_budget = $3 WHERE tenant_id = $1 AND id = $2");
        let query =
            query.bind(actor.tenant.as_str()).bind(id.as_str()).bind(budget.map(|budget| budget.0 as i64));
        self.audited(query, actor, "key.update", id.as_str()).await.map(drop)
    }

    /// A user's key takes the user with it.
    pub async fn revoke_key(&self, actor: &Actor, id: &KeyId) -> Result<()> {
        let (tenant, mut write) = (actor.tenant.as_str(), self.write().await?);
        let revoked = sqlx::query(
            "UPDATE api_keys SET revoked_at = $3 WHERE tenant_id = $1 AND id = $2 AND revoked_at IS NULL",
        );
        if revoked.bind(tenant).bind(id.as_str()).bind(now_ms()).execute(&mut *write).await?.rows_affected()
            > 0
        {
            audit::record(&mut write, actor, "key.revoke", id.as_str()).await?;
        }
        let users = sqlx::query("DELETE FROM users WHERE tenant_id = $1 AND key_id = $2 RETURNING id");
        for user in users.bind(tenant).bind(id.as_str()).fetch_all(&mut *write).await? {
            audit::record(&mut write, actor, "user.delete", &user.try_get::<String, _>("id")?).await?;
        }
        write.commit().await
    }
}
