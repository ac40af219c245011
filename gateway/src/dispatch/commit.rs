//! Turns facts into a commit, and tells those who wait for it.

use std::sync::Arc;
use std::time::Duration;

use terret_protocol::fact::{End, Fact, Outcome, WorkspaceState};
use terret_protocol::id::{ResponseId, TenantId};
use terret_protocol::now_ms;
use terret_protocol::response::Response;

use super::Dispatcher;
use crate::cluster::Signal;
use crate::store;
use crate::store::log::{Batch, Replay};
use crate::store::tasks::Task;

/// Closing an item or a task repeats its text, so commits that repeat more than this take turns.
const HEAVY_BYTES: usize = 4 << 20;

impl Dispatcher {
    /// Unless it returns a batch, `log` has run ahead of the store and must be read again.
    pub(super) async fn commit(
        &self,
        task: &Task,
        log: &mut Replay,
        facts: &[Fact],
    ) -> store::Result<Option<Arc<Batch>>> {
        let _turn = if is_heavy(log, facts) { Some(self.heavy_commit.lock().await) } else { None };
        facts.iter().for_each(|fact| log.apply(fact.clone()));
        let Replay { fold, fact_count, .. } = log;
        let events = fold.take_events();
        let batch = Batch::new(*fact_count, fold.next_sequence(), &events)?;
        drop(events);
        if !self.store.append(task, facts, &batch, fold.response()).await? {
            return Ok(None);
        }
        for fact in facts {
            match fact {
                Fact::ModelCall(call) => crate::monitoring::note_model_call(call),
                Fact::Held(_) => self.cluster.webhooks.notify_one(),
                _ => {}
            }
        }
        if fold.is_finished() && task.run.is_some() {
            self.cluster.automation.notify_one();
        }
        if fold.is_finished() && !task.is_terminal {
            count_ending(task, fold.response());
        } else if facts.iter().any(|fact| matches!(fact, Fact::ModelCall(_))) {
            self.cluster.announce(Signal::Spending(task.tenant.clone()));
        }
        Ok(Some(Arc::new(batch)))
    }

    /// Ends a task that no runner has, unless it has changed since it was read.
    pub(super) async fn end_unheld(&self, task: Task, outcome: Outcome) -> store::Result<()> {
        let Some(mut log) = self.store.replay(&task).await?.filter(|log| !log.fold.is_finished()) else {
            return Ok(());
        };
        if let Some(batch) = self.commit(&task, &mut log, &[Fact::Ended(End::now(outcome))]).await? {
            self.board.lock().withdraw(&task.id);
            self.cluster.tell_others(Signal::Queue);
            self.announce_end(&task.tenant, &task.id, Some(batch));
        }
        Ok(())
    }

    pub(super) fn announce_end(&self, tenant: &TenantId, task: &ResponseId, batch: Option<Arc<Batch>>) {
        self.cluster.announce(Signal::Spending(tenant.clone()));
        self.cluster.committed(task, batch, true);
        self.cluster.webhooks.notify_one();
    }
}

fn is_heavy(Replay { fold, weight, .. }: &Replay, facts: &[Fact]) -> bool {
    if facts.iter().any(|fact| matches!(fact, Fact::Ended(_))) {
        return weight + facts.iter().map(Fact::weight).sum::<usize>() > HEAVY_BYTES;
    }
    let may_close = fold.has_finished_answer() || !facts.iter().all(|fact| matches!(fact, Fact::Delta(..)));
    let texts = facts.iter().filter(|fact| matches!(fact, Fact::Delta(..) | Fact::Done(..)));
    may_close && fold.open_bytes() + texts.map(Fact::weight).sum::<usize>() > HEAVY_BYTES
}

fn count_ending(task: &Task, response: &Response) {
    let status = response.status.as_str();
    let error = response.error.as_ref().map(|error| error.code.as_str());
    tracing::info!(task = %task.id, status, error, "task ended");
    let (active_ms, waiting_ms) = task.times_until(now_ms());
    let interrupted = response.error.as_ref().and_then(WorkspaceState::after).is_some();
    metrics::counter!("terret_tasks_total", "status" => status).increment(1);
    metrics::counter!("terret_tasks_interrupted_total").increment(interrupted.into());
    metrics::histogram!("terret_task_waiting_seconds").record(Duration::from_millis(waiting_ms));
    metrics::histogram!("terret_task_active_seconds").record(Duration::from_millis(active_ms));
}

#[cfg(test)]
mod tests {
    use terret_protocol::fact::Channel;
    use terret_protocol::fold::Fold;
    use terret_protocol::id::{HarnessId, SessionId};
    use terret_protocol::response::Metadata;

    use super::*;

    #[test]
    fn only_a_commit_that_may_repeat_a_long_text_waits_its_turn() {
        let metadata = Metadata::new(SessionId::generate(), HarnessId::generate(), Default::default());
        let mut log =
            Replay::new(Fold::new(Response::accepted(ResponseId::generate(), 0, "m".into(), metadata)));
        let call =
            |id: &str| Fact::ToolCall { call_id: id.into(), name: "sh".into(), arguments: "{}".into() };
        for (fact, waits) in [
            (Fact::Delta(Channel::Answer, "x".repeat(HEAVY_BYTES + 1)), false),
            (Fact::Done(Channel::Answer, None), true),
            (Fact::Delta(Channel::Reasoning, "closes the answer".into()), true),
            (call("a"), false),
            (Fact::Ended(End::now(Outcome::Completed)), true),
        ] {
            assert_eq!(is_heavy(&log, std::slice::from_ref(&fact)), waits, "fact {}", log.fact_count);
            log.apply(fact);
        }
    }
}
