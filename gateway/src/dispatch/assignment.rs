//! Joins a stored task with the secrets that it needs, at the moment that it is handed over.

use terret_protocol::fact::Outcome;
use terret_protocol::link::Assignment;
use terret_protocol::response::Warning;

use super::Dispatcher;
use crate::store;
use crate::store::tasks::Task;

impl Dispatcher {
    /// None if the task has been deleted, and how it ends if it cannot run.
    pub(super) async fn assignment(
        &self,
        task: &Task,
        recover_from: Option<u64>,
    ) -> store::Result<Option<Result<Assignment, Outcome>>> {
        let session = self.store.session(&task.tenant, &task.session_id).await?;
        let Some((session, work)) = session.zip(self.store.work(task).await?) else { return Ok(None) };
        let bare = Assignment {
            task: task.id.clone(),
            tenant: task.tenant.clone(),
            attempt: task.attempt(),
            recover_from,
            residence: session.residence,
            directory: session.directory,
            conversation: session.conversation,
            checkpoint: session.checkpoint,
            chain: Vec::new(),
            budgeted: false,
            mcp: Vec::new(),
            warnings: Vec::new(),
            work,
        };
        Ok(Some(if recover_from.is_some() { Ok(bare) } else { self.equip(task, bare).await? }))
    }

    async fn equip(
        &self,
        task: &Task,
        mut assignment: Assignment,
    ) -> store::Result<Result<Assignment, Outcome>> {
        let Assignment { chain, budgeted, mcp, warnings, work, .. } = &mut assignment;
        let Some(harness) = self.store.harness(&task.tenant, &task.harness_id).await? else {
            return Ok(Err(Outcome::harness_failed(
                "harness_deleted",
                "The harness was deleted while the task waited.",
            )));
        };
        let (harness, bases) = (harness.settings, self.bases().await);
        let reach = self.connections.reach(&task.tenant).await?;
        *budgeted = self.store.balance(&task.tenant, &task.key).await?.is_some();
        if let Some(base) = bases.iter().find(|base| base.id == work.setup.base) {
            *chain = reach.offer(base, &harness.connections).chain(&work.setup.model);
        }
        chain.retain(|connection| connection.price.is_some() || !*budgeted && work.max_cost_usd.is_none());
        if chain.is_empty() {
            let message = "The model lost its provider connection while the task waited.";
            return Ok(Err(Outcome::harness_failed("no_connection", message)));
        }
        for server in harness.mcp_servers.iter().filter(|server| server.enabled) {
            match self.secrets.connection(&task.tenant, server).await? {
                Ok(connection) => mcp.push(connection),
                Err(reason) => warnings.push(Warning::mcp_unavailable(&server.name, reason)),
            }
        }
        Ok(Ok(assignment))
    }
}
