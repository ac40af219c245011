//! Keeps the board in step with the database, and ends the tasks that no runner will.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use terret_protocol::fact::{Outcome, WorkspaceState};
use terret_protocol::now_ms;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Dispatcher;
use super::leases::Leases;
use crate::cluster::Signal;
use crate::store;
use crate::store::attempts::Unheld;
use crate::store::runners::Runner;

const LOOKS_IN_A_LEASE: u32 = 10;
/// Signals that come faster than this share a reading.
const PACE: Duration = Duration::from_millis(10);

impl Dispatcher {
    /// Never resolves.
    pub async fn keep_in_step(self: &Arc<Self>) {
        let cluster = &self.cluster;
        tokio::join!(
            self.watch_leases(),
            each_time(&cluster.queue, || self.read_queue()),
            each_time(&cluster.runners, || async { self.read_runners().await.map(drop) }),
            each_time(&cluster.orders, || self.pass_on_orders()),
        );
    }

    async fn watch_leases(self: &Arc<Self>) {
        let interval = Duration::from_secs(self.limits.lease_seconds.get().into()) / LOOKS_IN_A_LEASE;
        let mut leases = Leases::default();
        loop {
            if let Err(error) = self.expire_leases(&mut leases, interval).await {
                tracing::error!(%error, "could not look at the runners' leases");
                leases = Leases::default();
            }
            let overdue_ms = now_ms() - i64::from(self.limits.max_queue_seconds) * 1000;
            let waiting = self.board.lock().queue.waiting();
            if self.store.queue_differs_of_any_tenant(waiting, overdue_ms).await.unwrap_or(true) {
                self.cluster.queue.notify_one();
            }
            sleep(interval).await;
        }
    }

    async fn expire_leases(self: &Arc<Self>, leases: &mut Leases, elapsed: Duration) -> store::Result<()> {
        for runner in leases.look(&self.read_runners().await?, elapsed) {
            if self.store.expire_lease(runner).await? {
                tracing::warn!(runner = %runner.link.runner, "a runner's lease ran out");
                metrics::counter!("terret_leases_expired_total").increment(u64::from(!runner.report.leaving));
                self.change(|board| board.disconnect(&runner.link));
                [Signal::Runners, Signal::Queue].into_iter().for_each(|signal| self.cluster.announce(signal));
            }
        }
        Ok(())
    }

    pub(super) async fn read_runners(self: &Arc<Self>) -> store::Result<Vec<Runner>> {
        let _in_order = self.reading_runners.lock().await;
        let runners = self.store.runners().await?;
        let bases = self.board.lock().fleet.bases.clone();
        let mut is_news = self.change(|board| {
            board.fleet.update(&runners);
            board.fleet.bases != bases
        });
        if runners.iter().any(|runner| runner.connected) {
            is_news |= self.met_runner.send_if_modified(|met| !std::mem::replace(met, true));
        }
        // A waiting task may have no hope of its base any more.
        if is_news {
            self.cluster.queue.notify_one();
        }
        Ok(runners)
    }

    async fn read_queue(self: &Arc<Self>) -> store::Result<()> {
        self.board.lock().begin_reading();
        let (mut waiting, mut doomed) = (HashMap::new(), Vec::new());
        for Unheld { task, base, home, quotas, checkpoints } in
            self.store.unheld_tasks_of_any_tenant().await?
        {
            let (needs, limit) =
                (self.needs(&task.tenant, &quotas, base, home), self.limits.max_queue_seconds);
            let ending = if task.cancel_requested {
                Some(Outcome::Cancelled)
            } else if task.started_at_ms.is_some() {
                Some(Outcome::interrupted("its runner was lost", WorkspaceState::without_runner(checkpoints)))
            } else if now_ms() - task.created_at_ms >= i64::from(limit) * 1000 {
                let message = format!("No runner took the task within the limit of {limit} seconds.");
                Some(Outcome::harness_failed("queue_timeout", message))
            } else {
                self.board.lock().fleet.hopeless(&needs).filter(|_| *self.met_runner.borrow())
            };
            match ending {
                Some(outcome) => doomed.push((task, outcome)),
                None => _ = waiting.insert(task.id, needs),
            }
        }
        self.change(|board| board.mirror(waiting));
        for (task, outcome) in doomed {
            self.end_unheld(task, outcome).await?;
        }
        Ok(())
    }

    async fn pass_on_orders(&self) -> store::Result<()> {
        let linked = self.board.lock().linked_runners();
        for (runner, message) in self.store.take_orders(&linked).await? {
            self.board.lock().send(&runner, message);
        }
        Ok(())
    }
}

/// What fails is made up for when the leases are next looked at, or by the watchdog.
async fn each_time<F: Future<Output = store::Result<()>>>(signal: &Notify, act: impl Fn() -> F) {
    loop {
        signal.notified().await;
        if let Err(error) = act().await {
            tracing::debug!(%error, "could not follow the database");
        }
        sleep(PACE).await;
    }
}
