use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::approval::Policy;
use terret_protocol::checkpoint::Blob;
use terret_protocol::egress::Egress;
use terret_protocol::id::{HarnessId, TenantId};
use terret_protocol::mcp::{McpConnection, Transport};
use terret_protocol::money::Usd;
use terret_protocol::now_ms;
use terret_protocol::plugin::Program;
use terret_protocol::secret::sha256_hex;

use super::engine::Durability;
use super::row::{Columns, all, to_json};
use super::{Actor, Result, Store, audit};

const BY_KEY: &str = "SELECT * FROM harnesses WHERE tenant_id = $1 AND idempotency_key = $2";

#[derive(Clone, Debug)]
pub struct Harness {
    pub id: HarnessId,
    pub base: String,
    pub settings: HarnessSettings,
    pub task_count: u64,
    /// Whether a grant names its agent.
    pub has_memories: bool,
    pub created_at_ms: i64,
}

impl Harness {
    /// Changes whenever a setting does.
    pub fn version(&self) -> String {
        sha256_hex(json!([self.id, self.settings]).to_string())[..32].to_owned()
    }
}

/// What has to hold for a harness to be written.
#[derive(Clone, Copy)]
pub enum Condition<'a> {
    Always,
    HasVersion(&'a str),
    /// No harness of the tenant was created with this idempotency key.
    FirstWith {
        key: &'a str,
        sealed_request: &'a str,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HarnessSettings {
    pub name: String,
    pub default_model: Option<String>,
    pub system_prompt: String,
    pub mcp_servers: Vec<McpSetting>,
    pub skills: Vec<SkillSetting>,
    pub plugins: Vec<PluginSetting>,
    pub disabled_tools: Vec<String>,
    pub approvals: Option<Policy>,
    pub max_step: Option<u32>,
    pub timeout_seconds: Option<u32>,
    pub max_cost_usd: Option<Usd>,
    /// Its chain, by name.
    pub connections: Vec<String>,
    pub egress: Egress,
    /// It may have been deleted since.
    pub environment: Option<terret_protocol::id::EnvironmentId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkillSetting {
    pub name: String,
    pub enabled: bool,
    /// None for a skill that is only named, to be switched off.
    pub bundle: Option<Blob>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpSetting {
    pub name: String,
    /// A URL, or `secret:NAME`.
    pub url: String,
    pub transport: Transport,
    pub enabled: bool,
    pub headers: BTreeMap<String, Credential>,
    pub auth: Option<Credential>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Sealed(String),
    /// One of the tenant's secrets.
    Named(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginSetting {
    pub enabled: bool,
    pub bundle: Blob,
    pub package: Package,
}

/// What a plugin's files say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub manifest: Value,
    pub servers: Vec<(String, PluginServer)>,
    /// Each name, with its description.
    pub skills: Vec<(String, String)>,
    /// Each path, with the reason.
    pub skipped: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PluginServer {
    /// Nothing in it can name one of the tenant's secrets.
    Remote {
        transport: Transport,
        url: String,
        headers: BTreeMap<String, String>,
    },
    Stdio(Program),
}

fn read(row: &AnyRow) -> Result<Harness> {
    Ok(Harness {
        id: row.id("id")?,
        base: row.try_get("base")?,
        settings: row.json("settings")?,
        task_count: row.count("task_count")?,
        has_memories: row.count("has_memories")? > 0,
        created_at_ms: row.try_get("created_at")?,
    })
}

fn bundles_of(harness: &Harness) -> Vec<&str> {
    let HarnessSettings { skills, plugins, .. } = &harness.settings;
    let skills = skills.iter().filter_map(|skill| skill.bundle.as_ref());
    skills.chain(plugins.iter().map(|plugin| &plugin.bundle)).map(|bundle| bundle.digest.as_str()).collect()
}

impl Store {
    /// Gives the tenant its first harness for a base. It happens once, even if that one is deleted.
    pub async fn add_starter_harness(
        &self,
        tenant: &TenantId,
        base: &str,
        settings: &HarnessSettings,
    ) -> Result<()> {
        let mut write = self.write().await?;
        sqlx::query(
            "INSERT INTO harnesses (id, tenant_id, base, settings, starter_for, created_at)
             VALUES ($1, $2, $3, $4, $3, $5) ON CONFLICT DO NOTHING",
        )
        .bind(HarnessId::generate().as_str())
        .bind(tenant.as_str())
        .bind(base)
        .bind(to_json(settings)?)
        .bind(now_ms())
        .execute(&mut *write)
        .await?;
        write.commit().await
    }

    /// Creates the harness, or replaces its settings. False if the condition fails, it has been deleted or a bundle is gone.
    pub async fn put_harness(
        &self,
        actor: &Actor,
        harness: &Harness,
        condition: Condition<'_>,
    ) -> Result<bool> {
        let id = harness.id.as_str();
        let mut owning = self.owning(&actor.tenant, Durability::Synced).await?;
        let before = sqlx::query("SELECT * FROM harnesses WHERE id = $1 AND settings IS NOT NULL");
        let before = all(before.bind(id).fetch_all(&mut *owning.write).await?, read)?.pop();
        // The tenant's row is locked, so what is read here holds until the commit.
        let keyed = match condition {
            Condition::HasVersion(version) if before.as_ref().is_none_or(|it| it.version() != version) => {
                return Ok(false);
            }
            Condition::FirstWith { key, sealed_request } => {
                let first = sqlx::query(BY_KEY).bind(actor.tenant.as_str()).bind(key);
                if first.fetch_optional(&mut *owning.write).await?.is_some() {
                    return Ok(false);
                }
                Some((key, sealed_request))
            }
            _ => None,
        };
        let (key, sealed_request) = keyed.unzip();
        let written = sqlx::query(
            "INSERT INTO harnesses (id, tenant_id, base, settings, created_at, idempotency_key, sealed_request)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (id) DO UPDATE SET settings = excluded.settings
             WHERE harnesses.tenant_id = $2 AND harnesses.settings IS NOT NULL",
        )
        .bind(id)
        .bind(actor.tenant.as_str())
        .bind(&harness.base)
        .bind(to_json(&harness.settings)?)
        .bind(harness.created_at_ms)
        .bind(key)
        .bind(sealed_request)
        .execute(&mut *owning.write)
        .await?;
        let bundles = bundles_of(harness);
        if written.rows_affected() == 0 || !owning.own(id, bundles.clone()).await?.is_empty() {
            return Ok(false);
        }
        let dropped: Vec<String> = before
            .iter()
            .flat_map(bundles_of)
            .filter(|digest| !bundles.contains(digest))
            .map(str::to_owned)
            .collect();
        owning.release(id, &dropped).await?;
        audit::record(
            &mut owning.write,
            actor,
            if before.is_some() { "harness.update" } else { "harness.create" },
            id,
        )
        .await?;
        owning.commit().await?;
        Ok(true)
    }

    pub async fn delete_harness(&self, actor: &Actor, id: &HarnessId) -> Result<()> {
        let mut owning = self.owning(&actor.tenant, Durability::Synced).await?;
        let deleted = sqlx::query(
            "UPDATE harnesses SET settings = NULL, idempotency_key = NULL, sealed_request = NULL
             WHERE tenant_id = $1 AND id = $2 AND settings IS NOT NULL",
        );
        if deleted
            .bind(actor.tenant.as_str())
            .bind(id.as_str())
            .execute(&mut *owning.write)
            .await?
            .rows_affected()
            > 0
        {
            owning.release_all(id.as_str()).await?;
            audit::record(&mut owning.write, actor, "harness.delete", id.as_str()).await?;
        }
        owning.commit().await
    }

    pub async fn harness(&self, tenant: &TenantId, id: &HarnessId) -> Result<Option<Harness>> {
        let row =
            sqlx::query("SELECT * FROM harnesses WHERE tenant_id = $1 AND id = $2 AND settings IS NOT NULL")
                .bind(tenant.as_str())
                .bind(id.as_str())
                .fetch_optional(&self.pool)
                .await?;
        row.as_ref().map(read).transpose()
    }

    /// The harness that was created with an idempotency key, and the sealed digest of that request.
    pub async fn harness_by_key(&self, tenant: &TenantId, key: &str) -> Result<Option<(Harness, String)>> {
        let row = sqlx::query(BY_KEY).bind(tenant.as_str()).bind(key).fetch_optional(&self.pool).await?;
        row.map(|row| Ok((read(&row)?, row.try_get("sealed_request")?))).transpose()
    }

    /// How many harnesses the tenant has besides `id`, and the length of their settings.
    pub async fn other_harnesses(&self, tenant: &TenantId, id: &HarnessId) -> Result<(usize, usize)> {
        let sizes = sqlx::query_scalar(
            "SELECT CAST(octet_length(settings) AS BIGINT) FROM harnesses
             WHERE tenant_id = $1 AND id <> $2 AND settings IS NOT NULL",
        );
        let sizes: Vec<i64> = sizes.bind(tenant.as_str()).bind(id.as_str()).fetch_all(&self.pool).await?;
        Ok((sizes.len(), sizes.iter().sum::<i64>() as usize))
    }

    /// Oldest first.
    pub async fn harnesses(&self, tenant: &TenantId) -> Result<Vec<Harness>> {
        let rows =
            sqlx::query("SELECT * FROM harnesses WHERE tenant_id = $1 AND settings IS NOT NULL ORDER BY id")
                .bind(tenant.as_str())
                .fetch_all(&self.pool)
                .await?;
        all(rows, read)
    }
}

pub fn cli_name(name: &str) -> String {
    name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

impl HarnessSettings {
    pub fn enabled_plugins(&self) -> impl Iterator<Item = &PluginSetting> {
        self.plugins.iter().filter(|plugin| plugin.enabled)
    }
}

impl PluginSetting {
    /// Its remote servers.
    pub fn connections(&self) -> impl Iterator<Item = McpConnection> {
        self.package.servers.iter().filter_map(|(name, server)| {
            let PluginServer::Remote { transport, url, headers } = server else { return None };
            let headers = headers.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
            Some(McpConnection {
                name: cli_name(name),
                url: url.as_str().into(),
                transport: *transport,
                headers,
            })
        })
    }
}
