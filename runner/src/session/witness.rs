//! Keeps a turn's note true, so that a crash can be told from a failure and a finished turn from one cut short.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use terret_protocol::fact::{Channel, Fact};
use terret_protocol::link::Assignment;
use terret_protocol::provider::ModelCall;
use terret_sandbox::Cell;

use crate::Runner;
use crate::agent::{Agent, History};
use crate::bases::Definition;
use crate::workspace::{Beginning, HistoryFile, Mark, Note, Progress};

/// A longer answer is not noted.
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct Witness {
    /// None if it could not be written, as on a full disk. That costs only the chance of a recovery.
    note: Option<Note>,
    closing: Closing,
    /// The tool calls that have no result yet, during which silence is expected.
    open_calls: HashSet<String>,
    output_tokens_left: Option<u64>,
    last_call_went_well: bool,
}

/// The messages since the last tool call.
#[derive(Default)]
struct Closing {
    finished: Vec<String>,
    open: String,
    bytes: usize,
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
            last_call_went_well: false,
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

    /// A line of the CLI's was lost, and may have been a call's result.
    pub fn miss(&mut self) {
        self.open_calls.clear();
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
        self.record(if is_settled && self.last_call_went_well {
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

impl Closing {
    fn hear(&mut self, fact: &Fact) {
        match fact {
            Fact::ToolCall { .. } => *self = Self::default(),
            _ if self.bytes > MAX_ANSWER_BYTES => {}
            Fact::Delta(Channel::Answer, delta) => {
                self.bytes += delta.len();
                self.open.push_str(delta);
            }
            Fact::Done(Channel::Answer, whole) => {
                let streamed = std::mem::take(&mut self.open);
                self.bytes -= streamed.len();
                let message = whole.clone().unwrap_or(streamed);
                self.bytes += message.len();
                self.finished.extend(Some(message).filter(|message| !message.is_empty()));
            }
            Fact::Retracted => self.bytes -= std::mem::take(&mut self.open).len(),
            _ => {}
        }
    }

    fn into_messages(mut self) -> Option<Vec<String>> {
        self.hear(&Fact::Done(Channel::Answer, None));
        (self.bytes <= MAX_ANSWER_BYTES).then_some(self.finished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(facts: &[Fact]) -> Option<Vec<String>> {
        let mut closing = Closing::default();
        facts.iter().for_each(|fact| closing.hear(fact));
        closing.into_messages()
    }

    #[test]
    fn the_closing_messages_are_those_that_stand_after_the_last_call() {
        let delta = |text: &str| Fact::Delta(Channel::Answer, text.into());
        let call = Fact::ToolCall { call_id: "1".into(), name: "sh".into(), arguments: String::new() };
        let flood = delta(&"x".repeat(MAX_ANSWER_BYTES + 1));
        let done = Fact::Done(Channel::Answer, Some("One.".into()));
        let turn = [flood.clone(), call, delta("On"), done, delta("Tw"), Fact::Retracted, delta("Two.")];
        assert_eq!(messages(&turn).unwrap(), ["One.", "Two."]);
        assert_eq!(messages(&[flood, delta("x")]), None);
    }
}
