//! Fills a session's workspace from its repository, and saves that before any agent has touched it.

use std::sync::Arc;
use std::time::Duration;

use terret_protocol::fact::Outcome;
use terret_protocol::git::Origin;
use terret_sandbox::Cell;

use super::Session;
use super::ending::blocking;
use super::turn::Turn;
use crate::git::{self, Git, Service};
use crate::workspace::Transfer;

const TIME_LIMIT: Duration = Duration::from_secs(600);

fn failed(reason: String) -> Outcome {
    let reason = reason.trim_end_matches('.');
    Outcome::harness_failed("clone_failed", format!("The repository could not be cloned: {reason}."))
}

impl Turn<'_> {
    /// Half a clone is removed rather than saved, and the session's next task tries again.
    pub(super) async fn open_or_clone(&self, session: &mut Session) -> Result<Arc<Cell>, Outcome> {
        let Some(origin) = &self.assignment.origin else { return self.open_workspace(session).await };
        session.close_agent().await;
        let cloned = self.clone_and_save(session, origin).await;
        if cloned.is_err() {
            session.remove().await;
        }
        cloned
    }

    async fn clone_and_save(&self, session: &mut Session, origin: &Origin) -> Result<Arc<Cell>, Outcome> {
        let cell = self.open_workspace(session).await?;
        let (runner, emptied) = (session.runner.clone(), cell.clone());
        blocking("empty the workspace", move || crate::workspace::make_way_for_clone(&emptied)).await?;
        let rules = git::rules(&runner, &cell);
        let check_out = async {
            let git = Git::new(&runner, cell.clone(), origin, &[Service::Fetch]).await?;
            git.check_out(origin.repository.reference.as_deref()).await
        };
        let commit = tokio::select! {
            biased;
            outcome = self.stopped() => return Err(outcome),
            commit = check_out => commit.map_err(failed)?,
            () = tokio::time::sleep(TIME_LIMIT) => {
                return Err(failed(format!("it took more than {} seconds", TIME_LIMIT.as_secs())));
            }
        };
        let Some(mut workspace) = session.workspace.take() else { return Ok(cell) };
        let save = move |transfer: &Transfer| match workspace.save_clone(rules, commit, transfer) {
            Ok(saved) => Ok(Ok((saved, workspace))),
            Err(error) if error.is_limit() => Ok(Err(error.to_string())),
            Err(error) => Err(error.into()),
        };
        let (saved, workspace) = self.transfer(&runner, "save the clone", save).await?.map_err(failed)?;
        session.workspace = Some(workspace);
        self.warn(saved.warnings);
        Ok(cell)
    }
}
