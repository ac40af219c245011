use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use terret_gateway::{Config, Limits};
use terret_protocol::secret::Secret;
use tokio::signal::unix::SignalKind;

use crate::data_dir::{DataDir, Database};
use crate::providers::ProviderSettings;
use crate::role::{self, Role, RunnerToken};
use crate::settings::{SECRETS, given};
use crate::storage::Storage;

#[derive(clap::Args)]
pub struct Gateway {
    /// The address that consoles and runners use
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:3001", help_heading = "General")]
    listen: SocketAddr,
    /// How long open requests get to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 60, help_heading = "General")]
    drain_seconds: u32,
    #[command(flatten)]
    data_dir: DataDir,
    #[command(flatten)]
    database: Database,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    runner_token: RunnerToken,
    #[command(flatten)]
    addresses: role::Addresses,
    #[command(flatten)]
    pub traces: crate::logging::Traces,
    #[command(flatten)]
    runner_listen: crate::tls::RunnerListen,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    role: Role,
}

#[derive(clap::Args)]
#[command(next_help_heading = SECRETS)]
pub struct Credentials {
    /// The default tenant's admin key [default: made and printed on the first start]
    #[arg(long, value_name = "KEY")]
    api_key: Option<Secret>,
    /// A redis:// or rediss:// URL, through which the gateways of a cluster wake each other
    #[arg(long, value_name = "URL")]
    redis_url: Option<Secret>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    providers: ProviderSettings,
}

impl Gateway {
    pub fn run(self) -> anyhow::Result<()> {
        let listener = self.role.listener(self.listen)?;
        // While it is still root, who may be the only one to reach the prices and the key.
        let (providers, runner_port) = (self.credentials.providers.read()?, self.runner_listen.open()?);
        let state = self.database.enter(&self.data_dir)?;
        self.role.begin()?;
        let _exporter = self.traces.export("terret-gateway")?;
        let redis_url = given("TERRET_REDIS_URL", &self.credentials.redis_url)?;
        if redis_url.is_some() {
            ensure!(
                !state.database_url.starts_with("sqlite:"),
                "a cluster needs PostgreSQL: set TERRET_DATABASE_URL"
            );
            self.credentials.storage.check_shared()?;
        }
        let config = Config {
            redis_url,
            blobs: self.credentials.storage.blobs.place(&state)?,
            master_keys: self.credentials.storage.keys.read(&state)?,
            guard: self.addresses.guard()?,
            database_url: state.database_url,
            api_key: given("TERRET_API_KEY", &self.credentials.api_key)?,
            runner_token: self.runner_token.get()?,
            providers,
            limits: self.limits,
        };
        role::block_on(async {
            let (drain, stop) =
                (role::caught(SignalKind::terminate())?, role::caught(SignalKind::interrupt())?);
            let (gateway, new_key) = terret_gateway::Gateway::open(config).await?;
            if let Some(key) = new_key {
                println!(
                    "\nThe default tenant's admin key, which is shown only this once:\n\n    {}\n",
                    key.expose()
                );
            }
            let drained = async {
                drain.await;
                if gateway.drain() {
                    tracing::info!("stopping; open requests have {} seconds to finish", self.drain_seconds);
                    tokio::time::sleep(Duration::from_secs(self.drain_seconds.into())).await;
                }
            };
            let serving = gateway.clone().serve(listener.try_into()?, runner_port);
            tokio::select! {
                served = serving => served.context("the gateway stopped serving"),
                () = drained => Ok(()),
                () = stop => Ok(()),
            }
        })
    }
}
