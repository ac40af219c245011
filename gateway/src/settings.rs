//! What an operator can set on a gateway.

use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use crate::error::{Error, Result};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Gateway limits")]
pub struct Limits {
    /// Requests a minute for each key, all of which may come at once
    #[arg(long, value_name = "N", default_value = "6000")]
    pub rate_limit_per_minute: NonZeroU32,
    /// Tasks that may wait for a runner
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pub max_queued_tasks: usize,
    /// Tasks of one tenant that may wait for a runner
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub max_queued_tasks_per_tenant: usize,
    /// Tasks of one tenant that run at once, unless it has a quota of its own [default: no limit]
    #[arg(long, value_name = "N")]
    pub max_running_tasks_per_tenant: Option<u32>,
    /// How long a task may wait for a runner
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    pub max_queue_seconds: u32,
    /// How long a task may run, and its time budget when it names none
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    pub max_task_seconds: u32,
    /// The size of a request's body
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    pub max_body_bytes: usize,
    /// The size of a task's text, instructions included
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 20)]
    pub max_input_bytes: usize,
    /// The size of an uploaded file
    #[arg(long, value_name = "BYTES", default_value_t = 512 << 20)]
    pub max_upload_bytes: u64,
    /// Artifacts that one session lists
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    pub max_artifacts: u64,
    /// The size of the artifacts that one session lists
    #[arg(long, value_name = "BYTES", default_value_t = 5 << 30)]
    pub max_artifact_bytes: u64,
    /// Files and directories of an environment's source
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    pub max_environment_files: u64,
    /// The size of an environment's source
    #[arg(long, value_name = "BYTES", default_value_t = 2 << 30)]
    pub max_environment_bytes: u64,
    /// How long a build of an environment may take
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    pub max_build_seconds: u32,
    /// How long a session is kept after its last task [default: until it is deleted]
    #[arg(long, value_name = "SECONDS")]
    pub session_retention_seconds: Option<NonZeroU64>,
    /// How long a runner may be out of reach before its tasks count as interrupted
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    pub lease_seconds: NonZeroU32,
    /// The longest silence on a stream before a keep-alive comment
    #[arg(long, value_name = "SECONDS", default_value = "15")]
    pub keep_alive_seconds: NonZeroU32,
    /// How long a client may take over a request's headers, be silent in its body, or leave an answer unread
    #[arg(long, value_name = "SECONDS", default_value_t = terret_http::DEFAULT_TIMEOUT_SECONDS)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    pub client_timeout_seconds: u16,
    /// What a tenant's clients may leave unread of large answers, and as much again of streams' large events
    #[arg(long, value_name = "BYTES", default_value = "268435456")]
    pub max_unread_bytes: NonZeroUsize,
}

impl Limits {
    pub(crate) fn client_timeout(&self) -> Duration {
        Duration::from_secs(self.client_timeout_seconds.into())
    }

    pub(crate) fn check_timeout(&self, seconds: u32) -> Result<()> {
        let limit = self.max_task_seconds;
        if seconds > limit {
            let message = format!("'timeout_seconds' is above this server's limit of {limit}.");
            return Err(Error::invalid("timeout_seconds", message).with("max_seconds", limit));
        }
        Ok(())
    }
}
