//! What an operator can set on a runner.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;

/// A task's last events hold its text four times, and neither database stores a value of over 1 GB.
const MAX_OUTPUT_BYTES: u64 = 128 << 20;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Runner")]
pub struct Settings {
    /// Tasks that run at once; the rest wait in the gateway's queue
    #[arg(long, value_name = "N", default_value_t = 16)]
    pub max_running_tasks: usize,
    /// CLI processes kept alive; past this, the one that has been idle longest is stopped
    #[arg(long, value_name = "N", default_value_t = 32)]
    pub max_live_sessions: usize,
    /// CLI processes started ahead for the next new sessions; 0 starts none
    #[arg(long, value_name = "N", default_value_t = 2)]
    pub max_spare_processes: usize,
    /// Memory that the host and the container should have left; below it, idle and spare CLIs are stopped
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 20)]
    pub min_free_memory_bytes: u64,
    /// How long a CLI process stays alive after its last task
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    pub idle_process_seconds: u32,
    /// How long a workspace stays on disk after its CLI has stopped; the next task restores it
    #[arg(long, value_name = "SECONDS", default_value = "86400")]
    pub idle_workspace_seconds: NonZeroU32,
    /// How long running tasks get to finish after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub drain_seconds: u32,
    /// How long a CLI may take to answer its handshake
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub startup_seconds: u32,
    /// How long a model call is retried while its providers are rate-limited, overloaded or unreachable,
    /// if the task has had no reply yet
    #[arg(long, value_name = "SECONDS", default_value_t = 8)]
    pub first_call_retry_seconds: u32,
    /// The same once the task has had a reply; a longer Retry-After ends the retries
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub later_call_retry_seconds: u32,
    /// The longest line that is read from a CLI; a longer one is skipped
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20)]
    pub max_line_bytes: usize,
    /// The text and tool traffic of one task, as JSON, past which it ends incomplete
    #[arg(long, value_name = "BYTES", default_value_t = 32 << 20, value_parser = RangedU64ValueParser::<usize>::new().range(..=MAX_OUTPUT_BYTES))]
    pub max_output_bytes: usize,
    /// The output of one task that no gateway has stored yet, past which its CLI has to wait
    #[arg(long, value_name = "BYTES", default_value_t = 8 << 20)]
    pub max_spool_bytes: usize,
    /// Processes and threads of one session
    #[arg(long, value_name = "N", default_value_t = 1024)]
    pub max_session_processes: u64,
    /// Open files of each process in a session
    #[arg(long, value_name = "N", default_value_t = 4096)]
    pub max_session_open_files: u64,
    /// Memory of one session
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 30)]
    pub max_session_memory_bytes: u64,
    /// Disk space of one session
    #[arg(long, value_name = "BYTES", default_value_t = 10 << 30)]
    pub max_session_disk_bytes: u64,
    /// Files and directories of one session that a checkpoint can hold
    #[arg(long, value_name = "N", default_value_t = 200_000)]
    pub max_session_files: usize,
    /// Builds of environments that run at once; the rest wait
    #[arg(long, value_name = "N", default_value = "4")]
    pub max_running_builds: NonZeroUsize,
    /// Disk space for unpacked environments; past it, those that nothing uses are removed
    #[arg(long, value_name = "BYTES", default_value_t = 20 << 30)]
    pub max_environment_cache_bytes: u64,
    /// Lines of a sources.list for the apt packages of environments [default: the system's sources]
    #[arg(long, value_name = "LINES", hide_env_values = true)]
    pub apt_sources: Option<String>,
    /// How a harness's egress may be enforced, separated by commas; the first that works here is used
    #[arg(long, value_name = "MEANS", value_delimiter = ',', default_value = "namespace,landlock")]
    pub egress_enforcement: Vec<terret_protocol::egress::Enforcement>,
    /// How long a terminal stays open with nobody connected
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    pub abandoned_terminal_seconds: u32,
    /// The PATH that sessions get
    #[arg(long, value_name = "PATH", default_value = crate::bases::DEFAULT_SESSION_PATH)]
    pub session_path: String,
    /// Directories that sessions may read besides the system's, separated by commas
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    pub session_readable: Vec<PathBuf>,
    /// Directories of skill folders that every session gets, separated by commas
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    pub skills_dir: Vec<PathBuf>,
    /// The first uid and gid of the range that is reserved for sessions
    #[arg(long, value_name = "UID", default_value_t = 40000)]
    pub first_session_uid: u32,
    /// The size of that range
    #[arg(long, value_name = "N", default_value_t = 10000)]
    pub session_uids: u32,
    /// Where uids are claimed; the same for every Terret on the host
    #[arg(long, value_name = "DIR", default_value = "/run/terret")]
    pub lock_dir: PathBuf,
}

impl Settings {
    pub(crate) fn retry_windows(&self) -> terret_broker::RetryWindows {
        terret_broker::RetryWindows {
            first_call: Duration::from_secs(self.first_call_retry_seconds.into()),
            later_calls: Duration::from_secs(self.later_call_retry_seconds.into()),
        }
    }

    pub(crate) fn sandbox_limits(&self) -> terret_sandbox::Limits {
        terret_sandbox::Limits {
            processes: self.max_session_processes,
            open_files: self.max_session_open_files,
            memory_bytes: self.max_session_memory_bytes,
            disk_bytes: self.max_session_disk_bytes,
        }
    }
}
