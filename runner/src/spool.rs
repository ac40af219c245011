//! The facts that no gateway has acknowledged yet, and the way to stop each task.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use terret_protocol::fact::{Fact, Outcome};
use terret_protocol::id::ResponseId;
use terret_protocol::link::{FromRunner, Intervention};
use tokio::sync::{Notify, watch};

/// A message takes facts until it is this heavy.
const MAX_BATCH_BYTES: usize = 256 << 10;

/// How long a runner that is stopping waits for a gateway to come back.
const RELINK_PATIENCE: Duration = Duration::from_secs(2);

pub struct Spool {
    state: Mutex<State>,
    has_news: Notify,
    standing: watch::Sender<Standing>,
    max_task_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unlinked,
    Linked,
    Dismissed,
}

#[derive(Default)]
struct State {
    tasks: HashMap<ResponseId, Entry>,
    with_unsent: HashSet<ResponseId>,
    /// Set once the runner is stopping: how any task that still arrives ends.
    closed: Option<Outcome>,
    leaving: bool,
    said_leaving: bool,
}

struct Entry {
    /// How many facts were acknowledged, and so the number of the first in `kept`.
    acknowledged: u64,
    kept: VecDeque<Fact>,
    /// How many of `kept` went out on the current link.
    sent: usize,
    /// The weight of `kept`.
    bytes: watch::Sender<usize>,
    stop: watch::Sender<Option<Outcome>>,
    interventions: watch::Sender<Vec<Intervention>>,
}

/// A task's own end of the spool.
pub struct Reporter {
    spool: Arc<Spool>,
    task: ResponseId,
    bytes: watch::Receiver<usize>,
    stop: watch::Receiver<Option<Outcome>>,
    interventions: watch::Receiver<Vec<Intervention>>,
    taken: AtomicUsize,
}

impl Entry {
    /// The first reason to stop is the one that counts.
    fn stop(&self, outcome: &Outcome) {
        self.stop.send_modify(|reason| _ = reason.get_or_insert_with(|| outcome.clone()));
    }
}

impl Spool {
    pub fn new(max_task_bytes: usize) -> Self {
        let standing = watch::Sender::new(Standing::Unlinked);
        Self { state: Mutex::default(), has_news: Notify::new(), standing, max_task_bytes }
    }

    /// Its facts are numbered from `first`. None if the task is already here: an assignment that arrives twice
    /// runs once.
    pub fn admit(self: &Arc<Self>, task: &ResponseId, first: u64) -> Option<Reporter> {
        let mut state = self.state.lock();
        if state.tasks.contains_key(task) {
            return None;
        }
        let (stop, stopped) = watch::channel(state.closed.clone());
        let (bytes, weighed) = watch::channel(0);
        let (interventions, heard) = watch::channel(Vec::new());
        state.tasks.insert(
            task.clone(),
            Entry { acknowledged: first, kept: VecDeque::new(), sent: 0, bytes, stop, interventions },
        );
        Some(Reporter {
            spool: self.clone(),
            task: task.clone(),
            bytes: weighed,
            stop: stopped,
            interventions: heard,
            taken: 0.into(),
        })
    }

    pub fn cancel(&self, task: &ResponseId) {
        self.state.lock().tasks.get(task).inspect(|entry| entry.stop(&Outcome::Cancelled));
    }

    /// One that arrives twice is passed on once.
    pub fn intervene(&self, task: &ResponseId, intervention: Intervention) {
        if let Some(entry) = self.state.lock().tasks.get(task)
            && !entry.interventions.borrow().contains(&intervention)
        {
            entry.interventions.send_modify(|all| all.push(intervention));
        }
    }

    pub fn stop_all(&self, outcome: &Outcome) {
        self.state.lock().tasks.values().for_each(|entry| entry.stop(outcome));
    }

    /// Tells the gateway to send no more tasks.
    pub fn leave(&self) {
        self.state.lock().leaving = true;
        self.has_news.notify_one();
    }

    pub fn close(&self, outcome: &Outcome) {
        self.leave();
        self.state.lock().closed = Some(outcome.clone());
        self.stop_all(outcome);
    }

    pub fn acknowledge(&self, task: &ResponseId, count: u64) {
        if let Some(entry) = self.state.lock().tasks.get_mut(task) {
            let newly = (count.saturating_sub(entry.acknowledged) as usize).min(entry.kept.len());
            let freed: usize = entry.kept.drain(..newly).map(|fact| fact.weight()).sum();
            entry.bytes.send_modify(|bytes| *bytes -= freed);
            entry.acknowledged += newly as u64;
            entry.sent = entry.sent.saturating_sub(newly);
        }
    }

    /// Drops a task, which also stops it if it is running.
    pub fn forget(&self, task: &ResponseId) {
        self.state.lock().tasks.remove(task);
    }

    /// Starts a new link, on which all that is kept is sent again. Returns the tasks that are here.
    pub fn link_up(&self) -> Vec<ResponseId> {
        let mut state = self.state.lock();
        state.tasks.values_mut().for_each(|entry| entry.sent = 0);
        state.with_unsent = state.tasks.keys().cloned().collect();
        state.said_leaving = false;
        state.tasks.keys().cloned().collect()
    }

    pub fn is_leaving(&self) -> bool {
        self.state.lock().leaving
    }

    pub fn set_linked(&self, linked: bool) {
        if *self.standing.borrow() != Standing::Dismissed {
            let now = if linked { Standing::Linked } else { Standing::Unlinked };
            self.standing.send_if_modified(|standing| std::mem::replace(standing, now) != now);
        }
    }

    pub fn dismiss(&self) {
        self.standing.send_replace(Standing::Dismissed);
    }

    /// A batch for each task that has unsent facts, so that none can starve another. Safe to cancel.
    pub async fn next_batches(&self) -> Vec<FromRunner> {
        loop {
            let batches = self.take_batches();
            if !batches.is_empty() {
                return batches;
            }
            self.has_news.notified().await;
        }
    }

    fn take_batches(&self) -> Vec<FromRunner> {
        let State { tasks, with_unsent, leaving, said_leaving, .. } = &mut *self.state.lock();
        let mut batches = Vec::new();
        // Before any task ends, or the gateway would fill its place with one that was waiting.
        if *leaving && !std::mem::replace(said_leaving, true) {
            batches.push(FromRunner::Leaving);
        }
        with_unsent.retain(|task| {
            let Some(entry) = tasks.get_mut(task).filter(|entry| entry.sent < entry.kept.len()) else {
                return false;
            };
            let mut weight = 0;
            let fits = |fact: &&Fact| {
                let had_room = weight < MAX_BATCH_BYTES;
                weight += fact.weight();
                had_room
            };
            let facts: Vec<Fact> = entry.kept.range(entry.sent..).take_while(fits).cloned().collect();
            let first = entry.acknowledged + entry.sent as u64;
            entry.sent += facts.len();
            batches.push(FromRunner::Facts { task: task.clone(), first, facts });
            entry.sent < entry.kept.len()
        });
        batches
    }

    /// Resolves when a gateway has heard how every task ended, or none can be told.
    pub async fn delivered(&self) {
        let mut standing = self.standing.subscribe();
        loop {
            let now = *standing.borrow_and_update();
            match now {
                Standing::Linked => _ = standing.changed().await,
                Standing::Unlinked
                    if tokio::time::timeout(RELINK_PATIENCE, standing.changed()).await.is_ok() => {}
                _ => return,
            }
        }
    }

    /// Like `delivered`, but tasks are worth waiting for even while no gateway answers.
    pub async fn drained(&self) {
        self.delivered().await;
        while *self.standing.borrow() != Standing::Dismissed && !self.state.lock().tasks.is_empty() {
            self.delivered().await;
        }
    }
}

impl Reporter {
    pub fn report(&self, fact: Fact) {
        let State { tasks, with_unsent, .. } = &mut *self.spool.state.lock();
        let Some(entry) = tasks.get_mut(&self.task) else { return };
        // No client sees a conversation's handle, so it waits to share a commit with the next fact, if there is room for one.
        let has_room = *entry.bytes.borrow() + fact.weight() <= self.spool.max_task_bytes;
        let can_wait = has_room && matches!(fact, Fact::Conversation(_));
        if !can_wait && !with_unsent.contains(&self.task) {
            with_unsent.insert(self.task.clone());
            self.spool.has_news.notify_one();
        }
        // Only room is news to a waiter.
        entry.bytes.send_if_modified(|bytes| {
            *bytes += fact.weight();
            false
        });
        entry.kept.push_back(fact);
    }

    /// Safe to cancel.
    pub async fn next_intervention(&self) -> Intervention {
        let (mut all, index) = (self.interventions.clone(), self.taken.load(Ordering::Relaxed));
        let found = all.wait_for(|all| all.len() > index).await.map(|all| all[index].clone());
        let Ok(intervention) = found else { return std::future::pending().await };
        self.taken.store(index + 1, Ordering::Relaxed);
        intervention
    }

    pub fn untaken_interventions(&self) -> Vec<Intervention> {
        self.interventions.borrow()[self.taken.load(Ordering::Relaxed)..].to_vec()
    }

    /// Resolves when the spool can take more of this task.
    pub async fn room(&self) {
        _ = self.bytes.clone().wait_for(|&bytes| bytes <= self.spool.max_task_bytes).await;
    }

    /// Resolves when a gateway has stored all that was reported, or never will.
    pub async fn acknowledged(&self) {
        _ = self.bytes.clone().wait_for(|&bytes| bytes == 0).await;
    }

    /// Resolves when the gateway has ended the task, and takes nothing more of it.
    pub async fn forgotten(&self) {
        _ = self.stop.clone().wait_for(|_| false).await;
    }

    /// Resolves when the task is stopped or forgotten, with whether it was stopped.
    pub async fn overruled(&self) -> bool {
        self.stop.clone().wait_for(Option::is_some).await.is_ok()
    }

    /// Resolves when the task must stop, with how it is to end.
    pub async fn stopped(&self) -> Outcome {
        let mut stop = self.stop.clone();
        let reason = stop.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or(Outcome::Cancelled)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use terret_protocol::fact::Channel;

    use super::*;

    #[tokio::test]
    async fn a_task_is_admitted_once_and_stops_when_forgotten() {
        let (spool, task) = (Arc::new(Spool::new(0)), ResponseId::generate());
        let reporter = spool.admit(&task, 0).unwrap();
        assert!(spool.admit(&task, 0).is_none());
        spool.forget(&task);
        assert_eq!(reporter.stopped().await, Outcome::Cancelled);
    }

    #[test]
    fn a_task_waits_for_room_until_its_facts_are_acknowledged() {
        let (spool, task) = (Arc::new(Spool::new(100)), ResponseId::generate());
        let reporter = spool.admit(&task, 7).unwrap();
        reporter.report(Fact::Started);
        assert!(reporter.room().now_or_never().is_some());
        reporter.report(Fact::Delta(Channel::Answer, "x".repeat(100)));
        spool.acknowledge(&task, 8);
        assert!(reporter.room().now_or_never().is_none());
        spool.acknowledge(&task, 9);
        assert!(reporter.room().now_or_never().is_some());
    }

    #[test]
    fn a_conversation_waits_for_the_next_fact_unless_it_fills_the_spool() {
        for (limit, batches) in [(1000, 0), (0, 1)] {
            let spool = Arc::new(Spool::new(limit));
            spool.admit(&ResponseId::generate(), 0).unwrap().report(Fact::Conversation("c".into()));
            assert_eq!(spool.take_batches().len(), batches);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_fact_arrives_once_and_in_order_however_the_link_drops(steps in prop::collection::vec(0..6, 0..60)) {
            let (spool, task) = (Arc::new(Spool::new(0)), ResponseId::generate());
            let reporter = spool.admit(&task, 0).unwrap();
            let (mut reported, mut recorded) = (Vec::new(), Vec::new());
            for step in steps.into_iter().chain([3]) {
                match step {
                    0..3 => {
                        reported.push(Fact::Delta(Channel::Answer, reported.len().to_string()));
                        reporter.report(reported[reported.len() - 1].clone());
                    }
                    3 => for batch in spool.take_batches() {
                        let FromRunner::Facts { first, facts, .. } = batch else { panic!() };
                        prop_assert!(first as usize <= recorded.len(), "a gap");
                        recorded.extend(facts.into_iter().skip(recorded.len() - first as usize));
                    },
                    4 => spool.acknowledge(&task, recorded.len() as u64),
                    _ => {
                        spool.take_batches();
                        spool.link_up();
                    }
                }
            }
            prop_assert_eq!(recorded, reported);
        }
    }
}
