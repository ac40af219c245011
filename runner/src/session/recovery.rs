//! Accounts for a task that an earlier process of this runner had. Nothing here starts a CLI.

use terret_protocol::fact::{Fact, Outcome, WorkspaceState};
use terret_protocol::response::{Warning, WarningCode};
use terret_sandbox::Cell;

use super::Session;
use super::ending::blocking;
use super::turn::Turn;
use super::witness::find_history;
use crate::Runner;
use crate::workspace::{Beginning, Note, Progress, catch_up, holds, outlast_survivors};

const CAUSE: &str = "its runner restarted";

impl Turn<'_> {
    /// Leaves the workspace open if there is anything to save.
    pub(super) async fn recover(&self, session: &mut Session) -> Outcome {
        session.sleep().await;
        let (runner, root) = (session.runner.clone(), session.root());
        let (task, residence) = (self.assignment.task.clone(), self.assignment.residence.clone());
        let (number, owner) = (self.assignment.checkpoint, runner.clone());
        let inspect = move || {
            outlast_survivors(&root, &owner.settings.lock_dir)?;
            let note = Note::read(&root).filter(|(beginning, _)| beginning.task == task);
            if note.is_some() {
                catch_up(&root, &residence, number)?;
            }
            Ok(holds(&root, &residence, number).then_some(note))
        };
        let interrupted = Outcome::interrupted(CAUSE, WorkspaceState::Kept);
        let note = match blocking("look at what the task left", inspect).await {
            Ok(Some(note)) => note,
            Ok(None) => return Outcome::interrupted(CAUSE, WorkspaceState::without_runner(number)),
            Err(_) => return interrupted,
        };
        if let Some((beginning, _)) = &note {
            self.reporter.report(Fact::Conversation(beginning.conversation.clone()));
        }
        let (Ok(cell), Some((beginning, progress))) = (self.open_workspace(session).await, note) else {
            return interrupted;
        };
        let base = self.assignment.work.setup.base.clone();
        let read = move || Ok(answer(&runner, &base, &cell, &beginning, progress));
        let Ok(Some(messages)) = blocking("read the CLI's history", read).await else { return interrupted };

        let message = "The runner restarted after the agent had finished. Its answer was recovered, but other \
                       output and some usage may be missing.";
        self.warn([Warning::new(WarningCode::AnswerRecovered, message)]);
        self.reporter.report(Fact::Recovered(messages));
        Outcome::Completed
    }
}

/// The closing messages of a turn that had finished.
fn answer(
    runner: &Runner,
    base: &str,
    cell: &Cell,
    beginning: &Beginning,
    progress: Progress,
) -> Option<Vec<String>> {
    match progress {
        Progress::Doubtful => None,
        Progress::Completed(messages) => Some(messages),
        Progress::Replied => {
            let definition = runner.bases.definition(base).ok()?;
            let written = find_history(definition, cell, &beginning.conversation)?
                .since(beginning.history.as_ref()?)?;
            let messages = definition.history.as_ref()?.answer(&written)?;
            Some(messages.iter().map(|message| beginning.token.redact(message)).collect())
        }
    }
}
