use std::path::PathBuf;

use terret_runner::{Config, GatewayApi, Settings};
use tokio::signal::unix::SignalKind;

use crate::data_dir::{DataDir, Tools};
use crate::logging::Traces;
use crate::role::{self, Role, RunnerToken};
use crate::tls::GatewayCa;

#[derive(clap::Args)]
pub struct GatewayUrl {
    /// Where the gateway listens
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:3001", help_heading = "General")]
    pub gateway_url: String,
}

#[derive(clap::Args)]
pub struct Runner {
    #[command(flatten)]
    gateway: GatewayUrl,
    #[command(flatten)]
    gateway_ca: GatewayCa,
    #[command(flatten)]
    data_dir: DataDir,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    runner_token: RunnerToken,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    addresses: role::Addresses,
    #[command(flatten)]
    pub traces: Traces,
    /// The settings file of the `terret serve` that started this process
    #[arg(long, hide = true)]
    supervisor_config: Option<PathBuf>,
    #[command(flatten)]
    role: Role,
}

impl Runner {
    pub fn run(self, settings_file: Option<PathBuf>) -> anyhow::Result<()> {
        self.role.begin()?;
        let gateway =
            GatewayApi::new(&self.gateway.gateway_url, self.gateway_ca.roots()?, self.runner_token.get()?)?;
        let _exporter = self.traces.export("terret-runner")?;
        let data_dir = self.data_dir.create()?;
        let config = Config {
            gateway,
            bases: self.tools.bases(&data_dir)?,
            data_dir,
            settings_file: self.supervisor_config.or(settings_file),
            guard: self.addresses.guard()?,
            launcher: vec![role::SELF.into(), role::LAUNCHER.into()],
            answer_check: [role::SELF.into(), role::ANSWER_CHECK.into()],
            settings: self.settings,
        };
        role::block_on(async {
            terret_runner::run(
                config,
                role::caught(SignalKind::terminate())?,
                role::caught(SignalKind::interrupt())?,
            )
            .await
        })
    }
}
