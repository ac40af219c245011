//! Keeps a turn's note true, so that a crash can be told from a failure and a finished turn from one cut short.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use terret_protocol::fact::Fact;
use terret_protocol::link::Assignment;
use terret_protocol::provider::ModelCall;
use terret_sandbox::Cell;

use super::closing::Closing;
use crate::Runner;
use crate::agent::{Agent, History};
use crate::bases::Definition;
use crate::workspace::{Beginning, HistoryFile, Mark, Note, Progress};

pub struct Witness {
    /// None if it could not be written, as on a full disk. That costs only the chance of a recovery.
    note: Option<Note>,
    closing: Closing,
    /// The tool calls that have no result yet, during which silence is expected.
    open_calls: HashSet<String>,
    output_tokens_left: Option<u64>,
    has_missed: bool,
    last_call_went_well: bool,
    /// What the CLI's history says is neither validated nor rid of secrets.
    trusts_history: bool,
}

impl Witness {
    /// Call it before the prompt is given.
    pub async fn begin(
        runner: &Arc<Runner>,
        assignment: &Assignment,
        cell: &Arc<Cell>,
        agent: &mut Agent,
    ) -> Self {
        let (runner, cell, base) = (runner.clone(), cell.clone(), assignment.work.setup.base.clone());
        let known = std::mem::replace(&mut agent.history, History::Unknown);
        let mut beginning = Beginning {
            task: assignment.task.clone(),
            conversation: agent.conversation.clone(),
            history: matches!(known, History::Empty).then(Mark::default),
            uid: cell.owner(),
            token: agent.token().clone(),
        };
        let write = move || {
            let file = match known {
                History::Empty => None,
                History::Unknown => {
                    find_history(runner.bases.definition(&base)?, &cell, &beginning.conversation)
                }
                History::At(path) => HistoryFile::open(cell.dir(), cell.owner(), path),
            };
            if let Some(file) = &file {
                beginning.history = file.mark().ok();
            }
            anyhow::Ok((Note::begin(cell.root(), &beginning)?, file.map(|file| file.path)))
        };
        let written = tokio::task::spawn_blocking(write).await.map_err(Into::into).flatten();
        let (note, path) =
            written.inspect_err(|error| tracing::warn!("cannot note the turn: {error}")).ok().unzip();
        agent.history = path.flatten().map_or(History::Unknown, History::At);
        Self {
            note,
            closing: Closing::default(),
            open_calls: HashSet::new(),
            output_tokens_left: assignment.work.max_output_tokens,
            has_missed: false,
            last_call_went_well: false,
            trusts_history: assignment.work.schema.is_none() && assignment.secrets.is_empty(),
        }
    }

    pub fn hear(&mut self, fact: &Fact) {
        self.closing.hear(fact);
        match fact {
            Fact::ToolCall { call_id, .. } => _ = self.open_calls.insert(call_id.clone()),
            Fact::ToolResult { call_id, .. } => _ = self.open_calls.remove(call_id),
            _ => {}
        }
    }

    /// A line of the CLI's was lost, and may have been a call's result. Returns whether it is the first.
    pub fn miss(&mut self) -> bool {
        self.open_calls.clear();
        !std::mem::replace(&mut self.has_missed, true)
    }

    pub fn awaits_tool(&self) -> bool {
        !self.open_calls.is_empty()
    }

    pub fn see_call(&mut self, call: &ModelCall) {
        let output = call.tokens.map_or(0, |tokens| tokens.output);
        self.output_tokens_left = self.output_tokens_left.map(|left| left.saturating_sub(output));
        self.last_call_went_well =
            call.status == Some(200) && call.tokens.is_some() && self.output_tokens_left != Some(0);
    }

    /// `is_settled`: the broker has refused nothing, and expects no further call.
    pub fn take_stock(&mut self, is_settled: bool) {
        self.record(if is_settled && self.last_call_went_well && self.trusts_history {
            Progress::Replied
        } else {
            Progress::Doubtful
        });
    }

    pub fn complete(mut self) {
        if let Some(messages) = std::mem::take(&mut self.closing).into_messages() {
            self.record(Progress::Completed(messages));
        }
    }

    fn record(&mut self, progress: Progress) {
        if let Some(note) = &mut self.note {
            note.record(progress);
        }
    }
}

pub fn find_history(definition: &Definition, cell: &Cell, conversation: &str) -> Option<HistoryFile> {
    let directory = Path::new("home").join(&definition.history.as_ref()?.directory);
    HistoryFile::find(cell.dir(), cell.owner(), &directory, &definition.driver.history_name(conversation))
}
