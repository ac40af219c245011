//! Making, changing and finding connections, and the chains that name them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{ConnectionId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::provider::ModelApi;
use terret_protocol::secret::Secret;
use terret_providers::{Account, Invalid, Provider, canonical};
use utoipa::ToSchema;

use super::source::{MAX_MODELS, is_model_id};
use super::{Connections, Source};
use crate::access::{Caller, plain_name};
use crate::error::{Error, Resource, Result, quoted};
use crate::store::Actor;
use crate::store::connections::{ConnectionSettings, StoredConnection};
use crate::store::keys::Scope;
use crate::store::tenants::Chains;

const MAX_CONNECTIONS: usize = 50;
const MAX_CHAIN_LENGTH: usize = 8;
const MAX_CHAINS: usize = 200;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConnectionWrite {
    /// Up to 64 letters, digits, `-`, `_` and `.`, kept in lower case. It never changes.
    pub name: String,
    pub provider: Provider,
    /// Required for Azure Foundry, Bedrock and a compatible endpoint.
    pub base_url: Option<String>,
    /// The one format to speak to it in. A compatible endpoint speaks `openai-chat` by default.
    pub api: Option<ModelApi>,
    /// Never read back. An update that leaves it out keeps it, unless the provider or the URL changes.
    #[schema(value_type = Option<String>)]
    pub api_key: Option<Secret>,
    /// The provider's ids of the models to offer, in place of its own list.
    pub models: Option<Vec<String>>,
    /// The provider's id, such as a deployment's name, for each of Terret's.
    pub aliases: Option<BTreeMap<String, String>>,
    /// Makes it the operator's, for every tenant. It never changes.
    pub shared: Option<bool>,
}

impl ConnectionWrite {
    pub fn of_vendor(name: &str, provider: Provider, base_url: Option<String>, key: Secret) -> Self {
        Self {
            name: name.into(),
            provider,
            base_url,
            api: None,
            api_key: Some(key),
            models: None,
            aliases: None,
            shared: None,
        }
    }

    pub(super) fn check(self, key: Secret) -> Result<(String, ConnectionSettings, Account)> {
        let Self { name, provider, base_url, api, models, aliases, .. } = self;
        let aliases = aliases.unwrap_or_default();
        check_models("models", models.iter().flatten())?;
        check_models("aliases", aliases.keys())?;
        check_models("aliases", aliases.values())?;
        let settings = ConnectionSettings { provider, base_url, api, models, aliases };
        let account = account(&settings, key)?;
        Ok((plain_name("name", &name)?, settings, account))
    }
}

pub(super) fn account(settings: &ConnectionSettings, key: Secret) -> Result<Account> {
    let account = Account::new(settings.provider, settings.base_url.as_deref(), settings.api, key);
    account.map_err(|Invalid { field, message }| Error::invalid(field, message))
}

fn check_models<'a>(param: &str, ids: impl Iterator<Item = &'a String>) -> Result<()> {
    match ids.enumerate().find(|(index, id)| *index >= MAX_MODELS || !is_model_id(id)) {
        Some((MAX_MODELS, _)) => {
            Err(Error::invalid(param, format!("'{param}' may have {MAX_MODELS} entries.")))
        }
        Some((_, id)) => Err(Error::invalid(param, format!("{} cannot be a model's id.", quoted(id)))),
        None => Ok(()),
    }
}

fn check_chain(param: &str, names: Vec<String>) -> Result<Vec<String>> {
    let names = names.iter().map(|name| plain_name(param, name)).collect::<Result<Vec<_>>>()?;
    if names.len() > MAX_CHAIN_LENGTH || (1..names.len()).any(|index| names[..index].contains(&names[index]))
    {
        return Err(Error::invalid(
            param,
            format!("A chain is up to {MAX_CHAIN_LENGTH} different connections."),
        ));
    }
    Ok(names)
}

pub(super) fn check_chains(chains: Chains) -> Result<Chains> {
    if chains.len() > MAX_CHAINS {
        return Err(Error::invalid("chains", format!("There may be {MAX_CHAINS} chains.")));
    }
    let check = |(pattern, names): (String, Vec<String>)| {
        if pattern != "*" && !is_model_id(pattern.strip_suffix('*').unwrap_or(&pattern)) {
            return Err(Error::invalid(
                "chains",
                format!("{} is not a model's id, or the start of one and '*'.", quoted(&pattern)),
            ));
        }
        let names = check_chain(&format!("chains.{pattern}"), names)?;
        Ok((if pattern.ends_with('*') { pattern } else { canonical(&pattern) }, names))
    };
    let count = chains.len();
    let chains = chains.into_iter().map(check).collect::<Result<Chains>>()?;
    if chains.len() < count {
        return Err(Error::invalid("chains", "Two chains are for one model, in different spellings."));
    }
    Ok(chains)
}

impl Connections {
    /// Those that the caller can see in that tenant: for an operator, every shared one.
    pub async fn visible(&self, caller: &Caller, tenant: &TenantId) -> Result<Vec<Arc<Source>>> {
        Ok(match caller.scopes.contains(&Scope::Operator) {
            true => self.all(tenant).await?,
            false => self.of(&self.store.tenant(tenant).await?).await?,
        })
    }

    pub async fn find(&self, caller: &Caller, tenant: &TenantId, id: &ConnectionId) -> Result<Arc<Source>> {
        let sources = self.visible(caller, tenant).await?;
        sources.into_iter().find(|source| source.record.id == *id).ok_or_else(|| id.not_found())
    }

    /// Who a change is made as: a shared connection is the default tenant's, and only an operator's to touch.
    pub fn owner(&self, caller: &Caller, actor: &Actor, shared: bool) -> Result<Actor> {
        caller.require(shared.then_some(Scope::Operator))?;
        Ok(if shared {
            Actor { tenant: self.default_tenant.clone(), ..actor.clone() }
        } else {
            actor.clone()
        })
    }

    pub async fn create(&self, owner: &Actor, mut written: ConnectionWrite) -> Result<ConnectionId> {
        let (shared, key) =
            (written.shared == Some(true), written.api_key.take().unwrap_or_else(|| "".into()));
        let sealed_key = Some(self.secrets.vault.seal(&owner.tenant, &key).await?);
        let (name, settings, _) = written.check(key)?;
        let mut siblings = self.all(&owner.tenant).await?;
        siblings.retain(|source| source.record.shared == shared);
        if siblings.len() >= MAX_CONNECTIONS {
            return Err(Error::new(
                ErrorCode::LimitReached,
                format!("An owner may have {MAX_CONNECTIONS} connections."),
            ));
        }
        let (id, tenant) = (ConnectionId::generate(), owner.tenant.clone());
        let record =
            StoredConnection { id, tenant, shared, name, settings, sealed_key, created_at_ms: now_ms() };
        if siblings.iter().any(|source| source.record.name == record.name)
            || !self.store.add_connection(owner, &record).await?
        {
            return Err(Error::new(
                ErrorCode::NameTaken,
                format!("There is already a connection {}.", quoted(&record.name)),
            )
            .param("name"));
        }
        Ok(record.id)
    }

    pub async fn update(
        &self,
        owner: &Actor,
        before: &StoredConnection,
        mut written: ConnectionWrite,
    ) -> Result<()> {
        let sealed = stored_key(before)?;
        if !written.name.eq_ignore_ascii_case(&before.name)
            || written.shared.is_some_and(|shared| shared != before.shared)
        {
            return Err(Error::invalid(
                "name",
                "A connection's name and owner never change; create another.",
            ));
        }
        // Or whoever may edit a connection could have its key sent to them.
        let same_place =
            (written.provider, &written.base_url) == (before.settings.provider, &before.settings.base_url);
        let kept = self
            .secrets
            .vault
            .open(&before.tenant, sealed)
            .filter(|key| same_place || key.expose().is_empty());
        let key = written
            .api_key
            .take()
            .or(kept)
            .ok_or_else(|| Error::invalid("api_key", "A new provider or URL needs the key again."))?;
        let sealed_key = Some(self.secrets.vault.seal(&before.tenant, &key).await?);
        let record = StoredConnection { settings: written.check(key)?.1, sealed_key, ..before.clone() };
        if self.store.update_connection(owner, &record).await? { Ok(()) } else { Err(record.id.not_found()) }
    }

    pub async fn delete(&self, owner: &Actor, record: &StoredConnection) -> Result<()> {
        stored_key(record)?;
        self.store.delete_connection(owner, &record.id).await?;
        self.opened.lock().remove(&record.id);
        Ok(())
    }

    /// The names as they are stored, if the tenant can use a connection of each.
    pub async fn existing_chain(
        &self,
        tenant: &TenantId,
        param: &str,
        names: Vec<String>,
    ) -> Result<Vec<String>> {
        let names = check_chain(param, names)?;
        if !names.is_empty() {
            check_exist(&self.of(&self.store.tenant(tenant).await?).await?, param, &names)?;
        }
        Ok(names)
    }

    pub async fn set_chains(&self, actor: &Actor, chains: Chains) -> Result<Chains> {
        let (chains, sources) =
            (check_chains(chains)?, self.of(&self.store.tenant(&actor.tenant).await?).await?);
        chains
            .iter()
            .try_for_each(|(pattern, names)| check_exist(&sources, &format!("chains.{pattern}"), names))?;
        self.store.set_chains(actor, &chains).await?;
        Ok(chains)
    }
}

fn check_exist(sources: &[Arc<Source>], param: &str, names: &[String]) -> Result<()> {
    match names.iter().find(|name| sources.iter().all(|source| source.record.name != **name)) {
        Some(name) => Err(Error::invalid(param, format!("There is no connection {}.", quoted(name)))),
        None => Ok(()),
    }
}

fn stored_key(record: &StoredConnection) -> Result<&str> {
    let message = "This connection comes from the server's settings, and is changed there.";
    record.sealed_key.as_deref().ok_or_else(|| Error::invalid("connection_id", message))
}
