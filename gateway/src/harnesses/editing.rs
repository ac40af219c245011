//! Creating and changing a harness.

use std::collections::HashSet;
use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::Value;
use terret_protocol::approval::Policy;
use terret_protocol::egress::Egress;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{HarnessId, TenantId};
use terret_protocol::link::BaseReport;
use terret_protocol::money::Usd;
use terret_protocol::now_ms;
use utoipa::ToSchema;

use super::mcp::McpServer;
use super::plugins::MAX_PLUGINS;
use super::plugins::wire::PluginWrite;
use super::skills::Skill;
use crate::Gateway;
use crate::access::check_label;
use crate::error::{Error, Resource, Result, quoted};
use crate::store::Actor;
use crate::store::acceptance::Idempotency;
use crate::store::harnesses::{Condition, Harness, HarnessSettings};

const MAX_HARNESSES: usize = 500;
/// For all of a tenant's harnesses, which are read together to list them or to choose one.
const MAX_SETTINGS_BYTES: usize = 16 << 20;
const MAX_SYSTEM_PROMPT_BYTES: usize = 256 << 10;
const MAX_MCP_SERVERS: usize = 32;
const MAX_SKILLS: usize = 64;
const MAX_DISABLED_TOOLS: usize = 256;

/// A harness's whole configuration. Each field may also be spelt as a harness is read, in camel case.
#[derive(Deserialize, ToSchema)]
pub struct HarnessWrite {
    /// Required on creation, and never changes.
    base: Option<String>,
    name: Option<String>,
    default_model: Option<String>,
    /// Instructions for every task.
    system_prompt: Option<String>,
    mcp_servers: Option<Vec<McpServer>>,
    skills: Option<Vec<Skill>>,
    plugins: Option<Vec<PluginWrite>>,
    disabled_tools: Option<Vec<String>>,
    approvals: Option<Policy>,
    /// For a task that names none.
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_step: Option<NonZeroU32>,
    /// For a task that names none.
    #[schema(value_type = Option<u32>, minimum = 1)]
    timeout_seconds: Option<NonZeroU32>,
    /// For a task that names none.
    max_cost_usd: Option<Usd>,
    /// The names of the only connections to use, in the order to try them.
    connections: Option<Vec<String>>,
    egress: Option<Egress>,
    /// The id of the environment that its tasks read.
    environment: Option<String>,
    /// The request is served as a version that refuses a model which the base cannot run.
    #[serde(skip)]
    pub is_strict: bool,
    /// `default_model` is where a harness that follows its base's model shows that one.
    #[serde(skip)]
    pub may_echo_base_model: bool,
}

/// Lets a harness be written back as it was read. Where both spellings are there, the added one wins.
pub fn accept_read_spellings(body: &mut Value) {
    let Some(fields) = body.as_object_mut() else { return };
    for (read, written) in [
        ("defaultModel", "default_model"),
        ("systemPrompt", "system_prompt"),
        ("mcpServers", "mcp_servers"),
        ("disabledTools", "disabled_tools"),
        ("maxCostUsd", "max_cost_usd"),
        ("maxStep", "max_step"),
        ("timeoutSeconds", "timeout_seconds"),
    ] {
        if let Some(value) = fields.remove(read) {
            fields.entry(written).or_insert(value);
        }
    }
}

impl Gateway {
    /// Creates a harness, or finds the one that its idempotency key already created.
    pub(crate) async fn create_harness(
        &self,
        actor: &Actor,
        request: HarnessWrite,
        idempotency: Option<Idempotency>,
    ) -> Result<Harness> {
        let Some(idempotency) = idempotency else {
            return self.add_harness(actor, request, Condition::Always).await;
        };
        if let Some(first) = self.first_harness(&actor.tenant, &idempotency).await? {
            return Ok(first);
        }
        let sealed =
            self.secrets.vault.seal(&actor.tenant, &idempotency.request_digest.as_str().into()).await?;
        let condition = Condition::FirstWith { key: &idempotency.key, sealed_request: &sealed };
        match self.add_harness(actor, request, condition).await {
            // A request with the same key may have got there first.
            Err(refusal) => self.first_harness(&actor.tenant, &idempotency).await?.ok_or(refusal),
            created => created,
        }
    }

    async fn first_harness(&self, tenant: &TenantId, idempotency: &Idempotency) -> Result<Option<Harness>> {
        let Some((first, sealed)) = self.store.harness_by_key(tenant, &idempotency.key).await? else {
            return Ok(None);
        };
        if self
            .secrets
            .vault
            .open(tenant, &sealed)
            .is_none_or(|digest| digest.expose() != idempotency.request_digest)
        {
            return Err(crate::error::key_reused());
        }
        Ok(Some(first))
    }

    async fn add_harness(
        &self,
        actor: &Actor,
        request: HarnessWrite,
        condition: Condition<'_>,
    ) -> Result<Harness> {
        let base = self
            .supported_base(
                request.base.as_deref().ok_or_else(|| Error::invalid("base", "'base' is required."))?,
            )
            .await?;
        self.add_starters(&actor.tenant).await?;
        let id = HarnessId::generate();
        let (count, _) = self.store.other_harnesses(&actor.tenant, &id).await?;
        if count >= MAX_HARNESSES {
            return Err(Error::new(
                ErrorCode::LimitReached,
                format!("A tenant may have {MAX_HARNESSES} harnesses."),
            ));
        }
        let settings = HarnessSettings { name: base.label, ..HarnessSettings::default() };
        let blank = Harness {
            id,
            base: base.id,
            settings,
            task_count: 0,
            has_memories: false,
            created_at_ms: now_ms(),
        };
        self.configure_harness(actor, blank, request, condition).await
    }

    async fn supported_base(&self, id: &str) -> Result<BaseReport> {
        let mut bases = self.dispatcher.bases().await.to_vec();
        if let Some(base) = bases.iter().find(|base| base.id == id) {
            return Ok(base.clone());
        }
        // Clients take the first as their choice, so those that can run come first.
        bases.sort_by_key(|base| self.check_usable(base).is_err());
        let supported: Vec<String> = bases.into_iter().map(|base| base.id).collect();
        Err(Error::new(ErrorCode::UnsupportedBase, format!("There is no base {}.", quoted(id)))
            .param("base")
            .with("supported", supported))
    }

    /// Replaces every setting. Only the name is kept when it is left out.
    pub(crate) async fn configure_harness(
        &self,
        actor: &Actor,
        before: Harness,
        request: HarnessWrite,
        condition: Condition<'_>,
    ) -> Result<Harness> {
        if request.base.is_some_and(|base| base != before.base) {
            return Err(Error::invalid("base", "A harness's base never changes; create another harness."));
        }
        let mut settings = HarnessSettings {
            name: request.name.unwrap_or_else(|| before.settings.name.clone()),
            default_model: request.default_model.filter(|model| !model.is_empty()),
            system_prompt: request.system_prompt.unwrap_or_default(),
            disabled_tools: at_most("disabled_tools", request.disabled_tools, MAX_DISABLED_TOOLS)?,
            approvals: request.approvals.filter(|policy| !policy.rules.is_empty()),
            max_step: request.max_step.map(NonZeroU32::get),
            timeout_seconds: request.timeout_seconds.map(NonZeroU32::get),
            max_cost_usd: request.max_cost_usd,
            egress: request.egress.unwrap_or_default(),
            environment: self
                .named_environment(&actor.tenant, request.environment.as_deref(), "environment")
                .await?
                .map(|environment| environment.id),
            connections: self
                .connections
                .existing_chain(&actor.tenant, "connections", request.connections.unwrap_or_default())
                .await?,
            ..HarnessSettings::default()
        };
        self.check_settings(&settings)?;
        let base = self.base(&before.base).await;
        if request.may_echo_base_model
            && let Some(base) = &base
        {
            let reach = self.connections.reach(&actor.tenant).await?;
            let followed = [&before.settings.connections, &settings.connections]
                .map(|connections| reach.offer(base, connections).default_model(None));
            settings.default_model.take_if(|model| followed.iter().flatten().any(|it| it == model));
        }
        // A model that has since gone must not keep the rest of a harness from being edited.
        if request.is_strict
            && settings.default_model != before.settings.default_model
            && let Some(base) = &base
        {
            self.check_model(&actor.tenant, base, &settings).await?;
        }
        if let Some(policy) = &settings.approvals {
            crate::harnesses::policy::check_policy(policy)?;
            base.iter().try_for_each(|base| crate::harnesses::policy::check_support(policy, base))?;
        }
        for (index, server) in
            at_most("mcp_servers", request.mcp_servers, MAX_MCP_SERVERS)?.into_iter().enumerate()
        {
            settings.mcp_servers.push(
                self.mcp_setting(&actor.tenant, server, &before.settings, &format!("mcp_servers[{index}]."))
                    .await?,
            );
        }
        unique(
            "mcp_servers",
            settings.mcp_servers.iter().map(|server| crate::store::harnesses::cli_name(&server.name)),
        )?;
        let skills = at_most("skills", request.skills, MAX_SKILLS)?;
        unique("skills", skills.iter().map(|skill| skill.name.clone()))?;
        let mut hold = self.blobs.hold(&actor.tenant);
        for (index, skill) in skills.into_iter().enumerate() {
            settings.skills.push(
                self.skill_setting(
                    &actor.tenant,
                    skill,
                    &before.settings,
                    &mut hold,
                    &format!("skills[{index}]"),
                )
                .await?,
            );
        }
        for (index, plugin) in at_most("plugins", request.plugins, MAX_PLUGINS)?.into_iter().enumerate() {
            let param = format!("plugins[{index}]");
            settings
                .plugins
                .push(self.plugin_setting(&actor.tenant, plugin, &before.settings, &mut hold, &param).await?);
        }
        settings.check_composition(base.as_ref())?;
        let (_, others_bytes) = self.store.other_harnesses(&actor.tenant, &before.id).await?;
        if others_bytes + serde_json::to_vec(&settings)?.len() > MAX_SETTINGS_BYTES {
            let message =
                format!("A tenant's harnesses may have {MAX_SETTINGS_BYTES} bytes of settings in all.");
            return Err(Error::new(ErrorCode::LimitReached, message).with("max_bytes", MAX_SETTINGS_BYTES));
        }

        let harness = Harness { settings, ..before };
        if self.store.put_harness(actor, &harness, condition).await? {
            return Ok(harness);
        }
        match (condition, self.store.harness(&actor.tenant, &harness.id).await?) {
            (Condition::HasVersion(_), Some(_)) => Err(stale()),
            _ => Err(harness.id.not_found()),
        }
    }

    /// One that is known will do, so a harness can be written before its connection works.
    async fn check_model(
        &self,
        tenant: &TenantId,
        base: &BaseReport,
        settings: &HarnessSettings,
    ) -> Result<()> {
        let Some(model) = &settings.default_model else { return Ok(()) };
        let reach = self.connections.reach(tenant).await?;
        let offer = reach.offer(base, &settings.connections);
        if offer.serves(model) || offer.models().any(|known| known == model) {
            return Ok(());
        }
        let message = format!("Neither {} nor any connection knows the model {}.", base.label, quoted(model));
        let available: Vec<String> = offer.available().cloned().collect();
        Err(Error::new(ErrorCode::ModelNotAvailable, message)
            .param("default_model")
            .with("available", available))
    }

    fn check_settings(&self, settings: &HarnessSettings) -> Result<()> {
        check_label("name", &settings.name)?;
        settings.default_model.iter().try_for_each(|model| check_label("default_model", model))?;
        settings.disabled_tools.iter().try_for_each(|tool| check_label("disabled_tools", tool))?;
        if settings.system_prompt.len() > MAX_SYSTEM_PROMPT_BYTES {
            return Err(Error::too_large(
                ErrorCode::RequestTooLarge,
                "The system prompt",
                MAX_SYSTEM_PROMPT_BYTES as u64,
            )
            .param("system_prompt"));
        }
        settings.timeout_seconds.map_or(Ok(()), |seconds| self.limits.check_timeout(seconds))
    }
}

pub fn stale() -> Error {
    Error::new(ErrorCode::PreconditionFailed, "The harness has changed since it was read; read it again.")
}

fn at_most<T>(param: &str, items: Option<Vec<T>>, limit: usize) -> Result<Vec<T>> {
    let items = items.unwrap_or_default();
    if items.len() > limit {
        Err(Error::invalid(param, format!("'{param}' may have {limit} entries.")))
    } else {
        Ok(items)
    }
}

fn unique(param: &str, mut names: impl Iterator<Item = String>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => {
            Err(Error::invalid(param, format!("Two entries of '{param}' have the name {}.", quoted(&name))))
        }
        None => Ok(()),
    }
}
