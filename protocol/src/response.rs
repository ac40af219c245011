//! The response object: what a client knows about a task.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::approval::ApprovalStatus;
use crate::error::ErrorBody;
use crate::id::{ApprovalId, HarnessId, InputRequestId, MemoryId, ResponseId, RunId, SessionId};
use crate::money::Usd;
use crate::provider::Tokens;
use crate::question::{QuestionKind, QuestionOption};
use crate::route::RouteChoice;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Response {
    pub id: ResponseId,
    #[schema(example = "response")]
    pub object: String,
    /// Unix seconds.
    pub created_at: i64,
    /// Unix seconds; null until the task ends.
    pub completed_at: Option<i64>,
    pub status: Status,
    /// Set only when the task failed.
    pub error: Option<ErrorBody>,
    /// Set only when a budget or a question stopped the task.
    pub incomplete_details: Option<IncompleteDetails>,
    pub previous_response_id: Option<ResponseId>,
    /// The model that really ran.
    pub model: String,
    pub output: Vec<Item>,
    /// Null when no provider reported any.
    pub usage: Option<Usage>,
    pub metadata: Metadata,
    pub store: bool,
    #[serde(default)]
    pub background: bool,
    pub instructions: Option<String>,
    pub max_output_tokens: Option<u64>,
    /// The request's, if it asked for a typed result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub text: Option<Value>,
    #[serde(flatten, skip_deserializing)]
    #[schema(inline)]
    pub tool_settings: ToolSettings,
}

impl Response {
    /// A task that has just been accepted, with every option at its default.
    pub fn accepted(id: ResponseId, created_at: i64, model: String, metadata: Metadata) -> Self {
        Self {
            id,
            object: "response".into(),
            created_at,
            completed_at: None,
            status: Status::InProgress,
            error: None,
            incomplete_details: None,
            previous_response_id: None,
            model,
            output: Vec::new(),
            usage: None,
            metadata,
            store: true,
            background: false,
            instructions: None,
            max_output_tokens: None,
            text: None,
            tool_settings: ToolSettings::default(),
        }
    }

    /// The messages that landed in the turn.
    pub fn steers(&self) -> impl Iterator<Item = &str> {
        self.output.iter().filter_map(|item| match item {
            Item::Steer { text, outcome: SteerOutcome::Landed, .. } => Some(text.as_str()),
            _ => None,
        })
    }

    /// The text of the last message.
    pub fn answer(&self) -> String {
        let last = self.output.iter().rev().find_map(|item| match item {
            Item::Message { content, .. } => Some(content),
            _ => None,
        });
        last.into_iter().flatten().map(|part| part.text.as_str()).collect()
    }

    /// The text of every message, with a blank line between messages.
    pub fn text(&self) -> String {
        let parts = self.output.iter().flat_map(|item| match item {
            Item::Message { content, .. } => content.as_slice(),
            _ => &[],
        });
        parts.map(|part| part.text.as_str()).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
    }
}

/// Fixed fields that the OpenAI SDKs require. An agent's tools come from its harness.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct ToolSettings {
    parallel_tool_calls: bool,
    tool_choice: &'static str,
    #[schema(value_type = Vec<Object>)]
    tools: [Value; 0],
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self { parallel_tool_calls: true, tool_choice: "auto", tools: [] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    InProgress,
    Completed,
    Failed,
    Incomplete,
    Cancelled,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Incomplete => "incomplete",
            Self::Cancelled => "cancelled",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct IncompleteDetails {
    pub reason: Budget,
}

/// What can stop a task short: a budget, or a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Budget {
    MaxSteps,
    Timeout,
    MaxOutputTokens,
    MaxOutputBytes,
    MaxCostUsd,
    InputRequired,
}

/// The client's own metadata, with what Terret has to say about the task beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Metadata {
    pub session_id: SessionId,
    pub harness_id: HarnessId,
    /// The model that was asked for, when another one ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_fallback: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_fallback_reason: Option<String>,
    /// On the first response of a branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branched_from: Option<ResponseId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_from: Option<ResponseId>,
    /// The run that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// What the route that it came by chose, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Box<RouteChoice>>,
    /// The environment that the task reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<crate::id::EnvironmentId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment_version: Option<u64>,
    /// The session's default memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryId>,
    /// What each memory added to the agent's instructions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memory_priming: Vec<crate::memory::Priming>,
    /// The question that this task passed over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub voided_input_requests: Vec<InputRequestId>,
    /// The request fields that had no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_fields: Vec<String>,
    /// What went wrong without failing the task.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub client: Map<String, Value>,
}

impl Metadata {
    const OWN_FIELDS: &[&str] = &[
        "session_id",
        "harness_id",
        "requested_model",
        "model_fallback",
        "model_fallback_reason",
        "branched_from",
        "replayed_from",
        "run_id",
        "route",
        "environment",
        "environment_version",
        "memory",
        "memory_priming",
        "voided_input_requests",
        "ignored_fields",
        "warnings",
    ];

    /// For the fields that later versions add, so that none takes over a client's.
    const RESERVED_PREFIX: &str = "terret_";

    /// Keeps the client's fields. Any that would pass for Terret's is named in `ignored_fields` instead.
    pub fn new(session_id: SessionId, harness_id: HarnessId, mut client: Map<String, Value>) -> Self {
        let is_own = |field: &String| {
            Self::OWN_FIELDS.contains(&field.as_str()) || field.starts_with(Self::RESERVED_PREFIX)
        };
        let ignored_fields =
            client.keys().filter(|field| is_own(field)).map(|field| format!("metadata.{field}")).collect();
        client.retain(|field, _| !is_own(field));
        Self {
            session_id,
            harness_id,
            requested_model: None,
            model_fallback: None,
            model_fallback_reason: None,
            branched_from: None,
            replayed_from: None,
            run_id: None,
            route: None,
            environment: None,
            environment_version: None,
            memory: None,
            memory_priming: Vec::new(),
            voided_input_requests: Vec::new(),
            ignored_fields,
            warnings: Vec::new(),
            client,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
}

impl Warning {
    pub fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn mcp_unavailable(server: &str, reason: impl std::fmt::Display) -> Self {
        Self::new(
            WarningCode::McpUnavailable,
            format!("The task ran without the MCP server '{server}': {reason}."),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    /// The CLI had lost the conversation, and was given the stored transcript instead.
    ConversationRebuilt,
    /// Part of what the CLI printed was too long or unreadable.
    OutputSkipped,
    /// An MCP server could not be used, and the task ran without its tools.
    McpUnavailable,
    /// Some or all of the session's files could not be saved.
    FilesNotSaved,
    /// The session has as many artifacts as it may, so some files are saved but not listed.
    ArtifactLimit,
    /// The CLI has no switch for a disabled tool, so the agent was only told not to use it.
    ToolNotBlocked,
    /// Part of a model call has no counterpart in the provider's format, and was left out.
    NotTranslated,
    /// The runner crashed after the turn had finished. Some of the turn's other output and usage may be missing.
    AnswerRecovered,
}

/// One thing that the agent said or did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schema(as = OutputItem)]
pub enum Item {
    Message {
        id: String,
        status: ItemStatus,
        role: String,
        content: Vec<OutputText>,
    },
    Reasoning {
        id: String,
        status: ItemStatus,
        summary: Vec<SummaryText>,
    },
    FunctionCall {
        id: String,
        status: ItemStatus,
        call_id: String,
        name: String,
        arguments: String,
    },
    FunctionCallOutput {
        id: String,
        status: ItemStatus,
        call_id: String,
        output: String,
        is_error: bool,
    },
    /// A message that was sent into the turn.
    Steer {
        id: String,
        status: ItemStatus,
        text: String,
        outcome: SteerOutcome,
    },
    /// A tool call that waits for a decision.
    ApprovalRequest {
        id: String,
        status: ItemStatus,
        call_id: String,
        name: String,
        arguments: String,
        expires_at: i64,
    },
    ApprovalResponse {
        id: String,
        status: ItemStatus,
        approval_id: ApprovalId,
        outcome: ApprovalStatus,
        reason: Option<String>,
    },
    /// The question that ended the task.
    InputRequest {
        id: String,
        status: ItemStatus,
        kind: QuestionKind,
        prompt: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        options: Vec<QuestionOption>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expires_at: Option<i64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SteerOutcome {
    Pending,
    /// The CLI took it into the turn's conversation.
    Landed,
    /// The agent has not had it, and never will.
    Missed,
    /// The CLI or its runner stopped without saying.
    Unknown,
}

impl Item {
    pub fn id(&self) -> &str {
        let (Self::Message { id, .. }
        | Self::Reasoning { id, .. }
        | Self::FunctionCall { id, .. }
        | Self::FunctionCallOutput { id, .. }
        | Self::Steer { id, .. }
        | Self::ApprovalRequest { id, .. }
        | Self::ApprovalResponse { id, .. }
        | Self::InputRequest { id, .. }) = self;
        id
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemStatus {
    InProgress,
    Completed,
    Incomplete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputText {
    #[serde(rename = "type")]
    #[schema(example = "output_text")]
    pub kind: String,
    pub text: String,
    pub annotations: Vec<Citation>,
}

impl OutputText {
    pub fn new(text: String, annotations: Vec<Citation>) -> Self {
        Self { kind: "output_text".into(), text, annotations }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SummaryText {
    #[serde(rename = "type")]
    #[schema(example = "summary_text")]
    pub kind: String,
    pub text: String,
}

impl SummaryText {
    pub fn new(text: String) -> Self {
        Self { kind: "summary_text".into(), text }
    }
}

/// A file that the task made or changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Citation {
    #[serde(rename = "type")]
    #[schema(example = "container_file_citation")]
    pub kind: String,
    pub container_id: String,
    pub file_id: String,
    pub filename: String,
    pub start_index: usize,
    pub end_index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Includes the cached tokens.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub total_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub input_tokens_details: InputTokensDetails,
    pub output_tokens_details: OutputTokensDetails,
    /// Null when a model has no price.
    pub cost_usd: Option<Usd>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InputTokensDetails {
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct OutputTokensDetails {
    pub reasoning_tokens: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        Self {
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            total_tokens: tokens.input.saturating_add(tokens.output),
            cache_read_tokens: tokens.cache_read,
            cache_write_tokens: tokens.cache_write,
            input_tokens_details: InputTokensDetails {
                cached_tokens: tokens.cache_read,
                cache_write_tokens: tokens.cache_write,
            },
            cost_usd: None,
            output_tokens_details: OutputTokensDetails { reasoning_tokens: tokens.reasoning },
        }
    }
}
