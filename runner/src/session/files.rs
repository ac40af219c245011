//! A turn's files: the workspace that it starts from, what it is given, and the checkpoint that ends it.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use terret_checkpoint::Rules;
use terret_protocol::fact::Outcome;
use terret_protocol::internal::Saved;
use terret_sandbox::Cell;

use super::Session;
use super::ending::cannot;
use super::turn::Turn;
use crate::Runner;
use crate::drivers::Prompt;
use crate::workspace::{Transfer, Workspace, attach, is_saved, obstacle, outlast_survivors};

/// How long a task that has been stopped still tries to reach the gateway with its files.
const SAVE_GRACE: Duration = Duration::from_secs(15);

/// Most turns change only the CLI's own small files. Sent with the checkpoint, they cost no request or object.
const MAX_INLINE_BYTES: u64 = 64 << 10;

impl Turn<'_> {
    pub(super) async fn open_workspace(&self, session: &mut Session) -> Result<Arc<Cell>, Outcome> {
        const ACTION: &str = "prepare the session's workspace";
        let (residence, number) = (self.assignment.residence.clone(), self.assignment.checkpoint);
        if let Some(workspace) = &mut session.workspace
            && workspace.serves(&residence, number).map_err(Into::into).map_err(cannot(ACTION))?
        {
            return Ok(workspace.cell.clone());
        }
        // Only a workspace that was not open can have another runner process's children in it.
        let was_open = session.workspace.is_some();
        session.sleep().await;
        let (runner, directory, root) = (session.runner.clone(), session.directory.clone(), session.root());
        let open = move |transfer: &Transfer| {
            if !was_open && !is_saved(&root) {
                outlast_survivors(&root, &runner.settings.lock_dir)?;
            }
            Workspace::open(runner.sandbox.claim(&directory)?, &residence, number, transfer)
        };
        let workspace = match self.assignment.recover_from {
            None => self.transfer(&session.runner, ACTION, open).await?,
            Some(_) => self.transfer_to_the_last(&session.runner, open).await.map_err(cannot(ACTION))?,
        };
        Ok(session.workspace.insert(workspace).cell.clone())
    }

    pub(super) async fn attach_files(
        &self,
        runner: &Arc<Runner>,
        cell: &Arc<Cell>,
    ) -> Result<Prompt, Outcome> {
        let work = &self.assignment.work;
        let (cell, text, attachments) = (cell.clone(), work.prompt.clone(), work.attachments.clone());
        if attachments.is_empty() {
            return Ok(Prompt { text, images: Vec::new() });
        }
        if let Some(message) = obstacle(&cell, &attachments, runner.settings.max_session_disk_bytes) {
            return Err(Outcome::harness_failed("files_do_not_fit", message));
        }
        self.transfer(runner, "fetch the task's files", move |transfer| {
            transfer.persist(|| attach(&cell, &text, &attachments, transfer))
        })
        .await
    }

    /// For work before the prompt, which a cancel or the task's deadline cuts short.
    pub(super) async fn transfer<T: Send + 'static>(
        &self,
        runner: &Arc<Runner>,
        action: &'static str,
        work: impl FnOnce(&Transfer) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Outcome> {
        let mut stopped = None;
        let cut = async { stopped = Some(self.stopped().await) };
        let done = Transfer::run(runner, self.assignment.attempt_id(), pending::<()>(), cut, work).await;
        done.map_err(|error| stopped.unwrap_or_else(|| cannot(action)(error)))
    }

    /// For keeping what a task did, which goes on after a cancel unless the gateway is away.
    async fn transfer_to_the_last<T: Send + 'static>(
        &self,
        runner: &Arc<Runner>,
        work: impl FnOnce(&Transfer) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let give_up = async {
            self.stopped().await;
            tokio::time::sleep(SAVE_GRACE).await;
        };
        Transfer::run(runner, self.assignment.attempt_id(), give_up, self.reporter.forgotten(), work).await
    }

    /// However the turn ended, what it did is kept.
    pub(super) async fn save(
        &self,
        runner: &Arc<Runner>,
        slot: &mut Option<Workspace>,
    ) -> anyhow::Result<Saved> {
        let Some(mut workspace) = slot.take() else { return Ok(Saved::default()) };
        let definition = runner.bases.definition(&self.assignment.work.setup.base)?;
        let rules = Rules {
            owner: workspace.cell.owner(),
            excluded: definition.unsaved_paths(),
            max_entries: runner.settings.max_session_files,
            max_bytes: runner.settings.max_session_disk_bytes,
            max_inline_bytes: MAX_INLINE_BYTES,
        };
        let (cli_names, is_recovery) =
            (definition.workspace_names.clone(), self.assignment.recover_from.is_some());
        let save = move |transfer: &Transfer| {
            Ok((workspace.save(rules, cli_names, is_recovery, transfer), workspace))
        };
        let (saved, workspace) = self.transfer_to_the_last(runner, save).await?;
        *slot = Some(workspace);
        Ok(saved)
    }
}
