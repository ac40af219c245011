//! The gateway: the API, tenancy, admission, the event log and dispatch.
//!
//! Each module adds its operations to [`Gateway`]. `docs/architecture.md` has their order, from `store` up to `api`.

mod access;
mod api;
mod approvals;
mod automation;
pub mod backup;
mod blobs;
mod budgets;
mod cluster;
mod connections;
mod dispatch;
mod environments;
mod error;
mod fields;
mod files;
mod git;
mod harnesses;
mod holdings;
mod memories;
mod monitoring;
mod passwords;
mod per_tenant;
mod secrets;
mod sessions;
mod settings;
mod store;
mod tasks;
mod terminals;
mod upkeep;
mod vault;
mod wakeups;
mod webhooks;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use terret_mcp::Guard;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::TenantId;
use terret_protocol::secret::Secret;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use crate::api::tls::RunnerPort;
pub use crate::blobs::BlobPlace;
use crate::blobs::Blobs;
use crate::cluster::{Cluster, RateLimit};
use crate::connections::Connections;
pub use crate::connections::Providers;
pub use crate::connections::editing::ConnectionWrite;
use crate::dispatch::Dispatcher;
use crate::error::Error;
#[cfg(fuzzing)]
pub use crate::files::fuzzing;
use crate::passwords::Passwords;
use crate::secrets::Secrets;
pub use crate::settings::Limits;
pub use crate::store::keys::Scope;
use crate::store::{Actor, Store};
use crate::vault::Vault;
pub use crate::vault::{MasterKeys, rotation};

pub struct Config {
    pub database_url: String,
    pub redis_url: Option<Secret>,
    pub blobs: BlobPlace,
    pub master_keys: MasterKeys,
    /// Says which addresses a tenant's URL may lead to.
    pub guard: Guard,
    /// The default tenant's admin key, if the operator chose it.
    pub api_key: Option<Secret>,
    pub runner_token: Secret,
    pub providers: Providers,
    pub limits: Limits,
}

pub struct Gateway {
    store: Store,
    blobs: Blobs,
    secrets: Arc<Secrets>,
    guard: Guard,
    cluster: Arc<Cluster>,
    passwords: Passwords,
    buffers: api::buffers::Buffers,
    viewers: terminals::Viewers,
    large_batches: Arc<tasks::frames::LargeBatches>,
    large_checkpoints: per_tenant::PerTenant,
    connections: Arc<Connections>,
    dispatcher: Arc<Dispatcher>,
    limits: Limits,
    runner_token: Secret,
    requests: RateLimit,
    /// Cancelled once the gateway takes no more connections.
    draining: CancellationToken,
    /// The tenants and bases that are known to have had their starter harness.
    starters: Mutex<HashSet<(TenantId, String)>>,
}

impl Gateway {
    /// Opens the store. Also returns the admin key, if it was made now.
    pub async fn open(config: Config) -> anyhow::Result<(Arc<Self>, Option<Secret>)> {
        monitoring::start();
        let Admin { store, default_tenant } = Admin::open(&config.database_url).await?;
        let vault = Vault::unlock(store.clone(), config.master_keys).await?;
        let secrets = Arc::new(Secrets { store: store.clone(), vault });
        let blobs = Blobs::open(&config.blobs, store.clone())?;
        let connections = Connections::new(
            store.clone(),
            secrets.clone(),
            config.guard.clone(),
            default_tenant.clone(),
            config.providers,
        )?;
        let connections = Arc::new(connections);
        if connections.apis().await?.is_empty() {
            tracing::warn!(
                "No model provider is connected: set ANTHROPIC_API_KEY or OPENAI_API_KEY, or see /v1/connections."
            );
        }
        let new_key =
            access::ensure_admin_key(&store, default_tenant.clone(), config.api_key.as_ref()).await?;
        let cluster = Arc::new(Cluster::new(config.redis_url.as_ref(), default_tenant.suffix())?);
        let dispatcher = Dispatcher::open(
            store.clone(),
            cluster.clone(),
            connections.clone(),
            secrets.clone(),
            config.limits.clone(),
            default_tenant,
        )
        .await?;
        let gateway = Self {
            store,
            blobs,
            secrets,
            connections,
            dispatcher,
            guard: config.guard,
            runner_token: config.runner_token,
            requests: RateLimit::new("requests", config.limits.rate_limit_per_minute),
            buffers: api::buffers::Buffers::new(&config.limits),
            large_checkpoints: Default::default(),
            large_batches: Arc::new(tasks::frames::LargeBatches::new(config.limits.max_unread_bytes.get())),
            limits: config.limits,
            cluster,
            draining: CancellationToken::new(),
            passwords: Passwords::default(),
            viewers: Default::default(),
            starters: Mutex::default(),
        };
        Ok((Arc::new(gateway), new_key))
    }

    /// Serves until it has drained or is dropped. Either is safe: what was acknowledged is committed.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        runner_port: Option<RunnerPort>,
    ) -> std::io::Result<()> {
        tokio::select! {
            served = api::serve(self.clone(), listener, runner_port) => served,
            () = self.keep_delivering() => Ok(()),
            () = self.keep_automating() => Ok(()),
            () = self.keep_purging() => Ok(()),
            () = monitoring::keep_compacting() => Ok(()),
            _ = async { tokio::join!(self.keep_up(), self.keep_in_touch(), self.dispatcher.keep_in_step()) } => Ok(()),
        }
    }

    /// Closes the port and sends the runners to other gateways. Returns whether there can be others, without
    /// which the requests that are still open have nothing to wait for.
    pub fn drain(&self) -> bool {
        self.draining.cancel();
        self.store.is_shared()
    }

    /// Counts a request against the rate limit of a key or a share link.
    async fn count_request(&self, caller: &str) -> error::Result<()> {
        self.requests.count(&self.cluster, caller).await.map_err(|wait| {
            let message = format!(
                "The limit of {} requests a minute has been reached.",
                self.limits.rate_limit_per_minute
            );
            Error::new(ErrorCode::RateLimited, message).retry_after(wait)
        })
    }
}

/// Administration straight on the store, for the command line. It is safe beside a running gateway.
pub struct Admin {
    store: Store,
    default_tenant: TenantId,
}

impl Admin {
    pub async fn open(database_url: &str) -> anyhow::Result<Self> {
        let store = Store::open(database_url).await.context("cannot open the database")?;
        Ok(Self { default_tenant: access::default_tenant(&store).await?.id, store })
    }

    pub async fn create_tenant(&self, name: &str) -> anyhow::Result<TenantId> {
        Ok(access::create_tenant(&self.store, name, None).await?.id)
    }

    pub async fn create_key(
        &self,
        tenant: &str,
        name: &str,
        scopes: BTreeSet<Scope>,
    ) -> anyhow::Result<Secret> {
        let actor = Actor { tenant: access::find_tenant(&self.store, tenant).await?.id, key: None };
        Ok(access::mint_key(&self.store, &actor, name, scopes).await?.1)
    }
}
