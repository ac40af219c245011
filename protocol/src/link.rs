//! The link between a runner and a gateway: JSON messages on a WebSocket that the runner dials.
//!
//! A runner numbers each task's facts from 0 and keeps them until they are acknowledged, so the link
//! can drop at any point without a fact being lost or recorded twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::approval::{Decision, Policy};
use crate::checkpoint::Blob;
use crate::egress::{Egress, Enforcement};
use crate::environment::Attached;
use crate::fact::Fact;
use crate::git::Origin;
use crate::id::{EnvironmentId, InputRequestId, RequestId, ResponseId, RunnerId, SteerId, TenantId};
use crate::mcp::McpConnection;
use crate::money::Usd;
use crate::plugin::Plugin;
use crate::provider::{Connection, Effort, ModelApi};
use crate::response::Warning;
use crate::secret::Secret;
use crate::terminal::{Attach, Size};

/// Of these messages and the routes in [`crate::internal`]. It goes up with a change that the other end would misread.
pub const VERSION: &str = "1";
/// A runner gives its version in this header when it dials.
pub const VERSION_HEADER: &str = "terret-link-version";
pub const MAX_MESSAGE_BYTES: usize = 256 << 20;
/// Either end drops a link that is silent for this long.
pub const SILENCE: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromRunner {
    /// Always first.
    Hello(Hello),
    /// The answer to `Welcome`, and again whenever an installation ends.
    Bases(Vec<BaseReport>),
    /// The runner is stopping, and takes no more tasks.
    Leaving,
    /// Asks for the lease to be renewed. The number means something to the runner alone.
    Beat(u64),
    Facts {
        task: ResponseId,
        first: u64,
        facts: Vec<Fact>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub runner: RunnerId,
    /// Differs for each start of the runner's process.
    pub incarnation: String,
    /// Greater for each link, so that a hello that comes late cannot displace a newer one.
    pub link: i64,
    pub report: RunnerReport,
    /// The tasks that it is running or still has facts for.
    pub tasks: Vec<ResponseId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunnerReport {
    pub capacity: usize,
    /// It is stopping, and takes no more tasks.
    pub leaving: bool,
    /// Whether each session gets its own OS user. Without that, a runner serves only one tenant.
    pub separates_tenants: bool,
    /// Whether it has LibreOffice.
    pub converts: bool,
    /// Where its sessions find environments.
    #[serde(default)]
    pub environments_dir: String,
    pub egress: Option<Enforcement>,
    pub bases: Vec<BaseReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromGateway {
    /// Always first. `apis` are the formats that have a connection, and so the CLIs worth installing.
    /// A runner that cannot reach a gateway for `lease_seconds` stops its tasks.
    Welcome {
        apis: Vec<ModelApi>,
        lease_seconds: u64,
    },
    /// The lease now runs from when that beat was sent.
    Renewed(u64),
    /// The answer to `Leaving`, once the runner holds no task.
    Dismissed,
    Run(Box<Assignment>),
    Cancel {
        task: ResponseId,
    },
    /// It may come more than once.
    Intervene {
        task: ResponseId,
        intervention: Intervention,
    },
    /// The first `count` facts are committed.
    Ack {
        task: ResponseId,
        count: u64,
    },
    /// The task has ended, so whatever is left of it can stop and be dropped.
    Forget {
        task: ResponseId,
    },
    /// The session that had this directory has been deleted or has expired.
    Discard {
        directory: String,
    },
    Convert(Conversion),
    Attach(Attach),
    /// It holds no secret, since an order may wait in the database.
    Push(RequestId),
    /// It may come more than once.
    Build(RequestId),
    Errand(RequestId),
    /// The environment has been deleted.
    Unshelve(EnvironmentId),
    /// There is a new connection, in this format.
    Connected(ModelApi),
    Install {
        base: String,
    },
}

/// What a person has to say to a running task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intervention {
    Steer { id: SteerId, text: String },
    Decide(Decision),
}

/// What a runner can say of one harness CLI.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseReport {
    pub id: String,
    pub label: String,
    pub version: Option<String>,
    pub api: ModelApi,
    /// The models that suit it, best first, for when a provider cannot list its own.
    pub models: Vec<String>,
    /// The longest prompt that it takes.
    pub max_prompt_chars: Option<usize>,
    /// The CLI connects to a TCP server of its own.
    #[serde(default)]
    pub needs_loopback: bool,
    pub capabilities: BaseCapabilities,
    pub state: BaseState,
    /// Why the installation failed, or cannot be used.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BaseCapabilities {
    /// The model is shown a task's images. Otherwise they are only files in the workspace.
    pub images: bool,
    /// It loads skills itself. Otherwise its instructions say where they are.
    pub skills: bool,
    /// It calls the tools of a harness's MCP servers.
    pub mcp: bool,
    /// A new process takes up its own conversation. Otherwise it is given the stored prompts and answers.
    pub resume: bool,
    /// Those that `disabled_tools` blocks outright, besides the tools of MCP servers.
    pub blockable_tools: Vec<String>,
    /// It takes a message in the middle of a turn.
    pub steer: bool,
    /// The kinds of tool whose every call `approvals` can hold or deny.
    pub approvable_tools: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BaseState {
    Failed,
    NotInstalled,
    Installing,
    Installed,
}

/// A task, with everything that a runner needs to run it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub task: ResponseId,
    pub tenant: TenantId,
    /// The fencing token. Once the gateway has moved on to another attempt, this one can write nothing.
    pub attempt: u32,
    /// Set when an earlier process of this runner had the task: how many of its facts are recorded. The task
    /// must not be run again, only saved and accounted for.
    pub recover_from: Option<u64>,
    /// Changes whenever the session moves. Files that a runner has from another residence are out of date.
    pub residence: String,
    /// The session's directory. CLIs key their transcripts on its path, so it never changes once it has been used.
    pub directory: String,
    /// What the session's last `Fact::Conversation` said.
    pub conversation: Option<String>,
    /// How many checkpoints the session has had.
    pub checkpoint: u64,
    /// Where its model calls go, in the order to try.
    pub chain: Vec<Connection>,
    /// Whether it may spend only what [`crate::internal::ALLOWANCE`] grants.
    pub budgeted: bool,
    pub mcp: Vec<McpConnection>,
    /// Every secret answer that the session has been given.
    pub secrets: Vec<(InputRequestId, Secret)>,
    /// Set while the session has a repository that it has yet to clone.
    pub origin: Option<Origin>,
    /// What the gateway could not provide, for the runner to report among the task's facts.
    pub warnings: Vec<Warning>,
    pub work: Work,
}

impl Assignment {
    /// The `{id}` in the routes of [`crate::internal`].
    pub fn attempt_id(&self) -> String {
        format!("{}.{}", self.task, self.attempt)
    }
}

/// The part of an assignment that is fixed when the task is accepted. It holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub setup: Setup,
    pub prompt: String,
    /// What the user wrote, where `prompt` holds more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_text: Option<String>,
    /// For an answer: the request, and each question and answer since, which `prompt` quotes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dialogue: Vec<crate::internal::Exchange>,
    /// For a resume, the request that it takes up, which `prompt` quotes.
    pub resumed_request: Option<String>,
    pub attachments: Vec<Attachment>,
    /// The other models that this session has run on.
    pub earlier_models: Vec<String>,
    pub max_step: Option<u32>,
    pub max_output_tokens: Option<u64>,
    pub max_cost_usd: Option<Usd>,
    pub timeout_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Policy>,
    /// The JSON Schema that the answer has to meet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<serde_json::Value>,
    /// The span of the request that made the task, if traces are on.
    pub traceparent: Option<String>,
    /// Set when the task is a person at a shell, and no CLI is started.
    pub terminal: Option<Size>,
    /// No CLI is started: `prompt` is a shell command, or with `schema` text to check against that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_command: bool,
    /// In place of the CLI's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
}

/// What a CLI is started with. A live process serves the next task only if this is unchanged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub base: String,
    pub model: String,
    pub instructions: String,
    pub skills: Vec<Skill>,
    /// Names that the harness has switched off, which also holds for a runner's built-in skills.
    #[serde(default)]
    pub disabled_skills: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plugins: Vec<Plugin>,
    pub disabled_tools: Vec<String>,
    #[serde(default)]
    pub memory_tools: crate::memory::Offer,
    /// Whether the CLI asks before its tool calls.
    #[serde(default)]
    pub asks_permission: bool,
    #[serde(default)]
    pub egress: Egress,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<Attached>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    /// A JSON list of [`crate::internal::SkillFile`].
    pub bundle: Blob,
}

/// A file that is put in the workspace before the turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// Its path in the workspace.
    pub name: String,
    pub content: Blob,
    /// The media type of an image that the model is also shown.
    pub image: Option<String>,
}

/// A document to turn into a PDF.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conversion {
    pub id: RequestId,
    pub extension: String,
}
