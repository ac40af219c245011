use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::checks::{Class, Suite};

const LONGEST_TASK_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(clap::Args)]
pub struct Options {
    /// The server's root, with any path prefix but without /v1
    #[arg(long, value_name = "URL", env = "TERRET_BASE_URL", hide_env_values = true)]
    pub(crate) base_url: String,

    /// The bearer token
    #[arg(long, value_name = "KEY", env = "UHP_API_KEY", hide_env_values = true)]
    pub(crate) api_key: Option<String>,

    /// A key of another tenant, for the strict tenancy checks
    #[arg(long, value_name = "KEY", env = "UHP_SECOND_API_KEY", hide_env_values = true)]
    pub(crate) second_api_key: Option<String>,

    /// The class to test; each includes those before it
    #[arg(long, value_enum, default_value_t = Class::Core)]
    pub(crate) class: Class,

    /// The edition of the standard checks
    #[arg(long, value_enum, default_value_t = Suite::Latest)]
    pub(crate) suite: Suite,

    /// Add the Z checks, and exit with 1 if any check is skipped
    #[arg(long)]
    pub(crate) strict: bool,

    /// The harness that runs the tasks [default: the first listed]
    #[arg(long, value_name = "ID")]
    pub(crate) harness_id: Option<String>,

    /// The model that runs the tasks [default: the harness's own]
    #[arg(long)]
    pub(crate) model: Option<String>,

    /// How long one task, or any other request, may take
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = seconds)]
    pub(crate) task_timeout: Duration,

    /// Run only these checks or families, such as T-01,P, whatever their class
    #[arg(long, value_name = "ID,ID", value_delimiter = ',')]
    pub(crate) only: Vec<String>,

    /// Send this header with every request; repeatable
    #[arg(long = "header", value_name = "NAME: VALUE")]
    pub(crate) headers: Vec<String>,

    /// Where the suite serves the MCP tools that P-11 and T-12 need
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:0")]
    pub(crate) fixture_listen: SocketAddr,

    /// The URL at which the server reaches those tools [default: http://ADDRESS:PORT/mcp]
    #[arg(long, visible_alias = "plugin-mcp-url", value_name = "URL", env = "UHP_PLUGIN_MCP_URL")]
    pub(crate) fixture_url: Option<String>,

    /// Validate against this JSON Schema instead of the built-in one
    #[arg(long, value_name = "FILE")]
    pub(crate) schema: Option<PathBuf>,

    /// A name for the server in the reports
    #[arg(long)]
    pub(crate) label: Option<String>,

    /// Write a JSON report
    #[arg(long, value_name = "PATH")]
    pub(crate) json: Option<PathBuf>,

    /// Write a JUnit XML report
    #[arg(long, value_name = "PATH")]
    pub(crate) junit: Option<PathBuf>,

    /// Print no colour
    #[arg(long)]
    pub(crate) plain: bool,
}

/// An option's value. An empty one, as an unset shell variable gives, counts as absent.
pub(crate) fn given(option: &Option<String>) -> Option<&str> {
    option.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn seconds(text: &str) -> Result<Duration, String> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TASK_TIMEOUT)
        .ok_or_else(|| format!("expected more than 0 and at most {} seconds", LONGEST_TASK_TIMEOUT.as_secs()))
}

#[cfg(test)]
impl Options {
    pub(crate) fn from_flags(flags: &[&str]) -> Self {
        use clap::{Args, FromArgMatches};
        let command = Self::augment_args(clap::Command::new("conformance").no_binary_name(true));
        let arguments = ["--base-url", "http://127.0.0.1"].iter().chain(flags);
        Self::from_arg_matches(&command.try_get_matches_from(arguments).unwrap()).unwrap()
    }
}
