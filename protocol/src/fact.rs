//! What happens during a task, in words that no CLI owns. Drivers report facts; the fold turns them
//! into events.

use serde::{Deserialize, Serialize};

use crate::approval::{Decision, HeldCall};
use crate::error::{ErrorBody, ErrorCode};
use crate::id::SteerId;
use crate::provider::ModelCall;
use crate::question::Question;
use crate::response::{Budget, Citation, SteerOutcome, Warning};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Started,
    /// The session, which had nothing anywhere yet, has taken this directory in place of the one it was given.
    Directory(String),
    /// What the driver needs to resume this conversation in a new process.
    Conversation(String),
    /// More text on a channel. The first delta opens an item.
    Delta(Channel, String),
    /// The channel's item is finished. Its whole text, when the CLI gives it, overrules the deltas.
    Done(Channel, Option<String>),
    /// The reply in progress was cut off and will be asked for again, so its text no longer counts.
    Retracted,
    /// The messages after the last tool call, found again after a crash. The log may have any start of them.
    Recovered(Vec<String>),
    ToolCall {
        call_id: String,
        name: String,
        arguments: String,
    },
    ToolResult {
        call_id: String,
        output: String,
        is_error: bool,
    },
    /// What became of a message that was sent into the turn.
    Steered {
        id: SteerId,
        text: String,
        outcome: SteerOutcome,
    },
    Held(HeldCall),
    /// The CLI has been told whether it may make a call that was held.
    Released(Decision),
    Configured(Configuration),
    ModelCall(ModelCall),
    Warning(Warning),
    Ended(End),
}

impl Fact {
    /// Roughly how many bytes this fact takes, for bounding output and batches.
    pub fn weight(&self) -> usize {
        const OVERHEAD: usize = 32;
        OVERHEAD
            + match self {
                Self::Delta(_, text) | Self::Done(_, Some(text)) | Self::Steered { text, .. } => text.len(),
                Self::Held(HeldCall { call_id, name, arguments, .. })
                | Self::ToolCall { call_id, name, arguments } => call_id.len() + name.len() + arguments.len(),
                Self::ToolResult { call_id, output, .. } => call_id.len() + output.len(),
                Self::Recovered(messages) => messages.iter().map(String::len).sum(),
                _ => 0,
            }
    }
}

/// What a runner ran a task with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Configuration {
    pub runner_version: String,
    pub cli_version: Option<String>,
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    Answer,
    Reasoning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    /// Unix milliseconds.
    pub at_ms: i64,
    pub citations: Vec<Citation>,
    /// It came from the runner, so every model call of the task came before it.
    #[serde(skip)]
    pub by_runner: bool,
}

impl End {
    pub fn now(outcome: Outcome) -> Self {
        Self { outcome, at_ms: crate::now_ms(), citations: Vec::new(), by_runner: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Incomplete(Budget),
    Asked(Question),
    Cancelled,
    Failed(ErrorBody),
}

impl Outcome {
    /// The harness could not do the work. `reason` is for programs and `message` for people.
    pub fn harness_failed(reason: &str, message: impl Into<String>) -> Self {
        Self::Failed(ErrorBody::new(ErrorCode::HarnessError, message).with("reason", reason))
    }

    /// Terret itself cut the task short, after it may have acted.
    pub fn interrupted(cause: &str, workspace: WorkspaceState) -> Self {
        let message = format!("The task was interrupted because {cause}. It was not run again.");
        let error = ErrorBody::new(ErrorCode::HarnessError, message);
        let error = error.with("reason", "interrupted").with("workspace", workspace.as_str());
        Self::Failed(error.with("effects_may_repeat", true))
    }
}

/// What the next task of a session finds after an interruption.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkspaceState {
    /// As the task left it.
    Kept,
    /// As it was last saved.
    Checkpoint,
    Lost,
}

impl WorkspaceState {
    /// What is left of a session with this many checkpoints once its runner's files are out of reach.
    pub fn without_runner(checkpoints: u64) -> Self {
        if checkpoints > 0 { Self::Checkpoint } else { Self::Lost }
    }

    /// None unless the error is an interruption.
    pub fn after(error: &ErrorBody) -> Option<Self> {
        let detail = |name: &str| error.detail.as_ref()?.get(name)?.as_str();
        let states = [Self::Kept, Self::Checkpoint, Self::Lost];
        states.into_iter().find(|state| {
            detail("reason") == Some("interrupted") && detail("workspace") == Some(state.as_str())
        })
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Kept => "kept",
            Self::Checkpoint => "checkpoint",
            Self::Lost => "lost",
        }
    }
}
