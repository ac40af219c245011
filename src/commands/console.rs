use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::SignalKind;
use tokio_util::sync::CancellationToken;

use super::runner::GatewayUrl;
use super::serve::Listen;
use crate::data_dir::SERVICE_UID;
use crate::role::{self, Role};

#[derive(clap::Args)]
pub struct Console {
    #[command(flatten)]
    listen: Listen,
    #[command(flatten)]
    gateway: GatewayUrl,
    /// How long open requests get to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 60, help_heading = "General")]
    drain_seconds: u32,
    /// How long a client may take over a request's headers, be silent in its body, or leave an answer unread
    #[arg(long, value_name = "SECONDS", default_value_t = terret_http::DEFAULT_TIMEOUT_SECONDS)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..), help_heading = "General")]
    client_timeout_seconds: u16,
    /// As root, the console runs as the user after this one
    #[arg(long, value_name = "UID", default_value_t = SERVICE_UID, help_heading = "General")]
    service_uid: u32,
    #[command(flatten)]
    role: Role,
}

impl Console {
    pub fn run(self) -> anyhow::Result<()> {
        let address = self
            .gateway
            .gateway_url
            .strip_prefix("http://")
            .and_then(|url| url.trim_end_matches('/').parse().ok());
        let gateway = address.context("the gateway's URL must be like http://HOST:PORT")?;
        let listener = self.role.listener(self.listen.listen)?;
        if role::is_root() {
            terret_sandbox::become_user(self.service_uid.saturating_add(1)).context("cannot give up root")?;
        }
        self.role.begin()?;
        role::block_on(async {
            let (terminate, interrupt) =
                (role::caught(SignalKind::terminate())?, role::caught(SignalKind::interrupt())?);
            let draining = CancellationToken::new();
            let timeout = Duration::from_secs(self.client_timeout_seconds.into());
            let serving = terret_console::serve(listener.try_into()?, gateway, timeout, draining.clone());
            let out_of_time = async {
                terminate.await;
                draining.cancel();
                tracing::info!("stopping; open requests have {} seconds to finish", self.drain_seconds);
                tokio::time::sleep(Duration::from_secs(self.drain_seconds.into())).await;
            };
            tokio::select! {
                () = serving => Ok(()),
                () = out_of_time => Ok(()),
                () = interrupt => Ok(()),
            }
        })
    }
}
