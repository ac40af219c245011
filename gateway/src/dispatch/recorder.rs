//! One task on one link: claims it, hands it over, and commits what the runner says of it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use terret_protocol::fact::{End, Fact, Outcome, WorkspaceState};
use terret_protocol::fold::Fold;
use terret_protocol::id::ResponseId;
use terret_protocol::link::{Assignment, FromGateway};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::Dispatcher;
use super::board::Seat;
use crate::cluster::Signal;
use crate::error::is_refused_statement;
use crate::store;
use crate::store::attempts::Claim;
use crate::store::log::{Batch, Replay};
use crate::store::tasks::Task;
use crate::wakeups::Subscription;

const QUOTA_RETRY: Duration = Duration::from_secs(1);
const STORE_RETRY: Duration = Duration::from_millis(500);
/// A commit that lost a race can be refused too, and then passes.
const MAX_REFUSALS: u32 = 5;
/// Facts that are already waiting join one commit, up to this weight.
const MAX_GROUP_BYTES: usize = 256 << 10;

pub enum Note {
    Facts {
        first: u64,
        facts: Vec<Fact>,
    },
    /// Asks for the response as JSON, if this recorder has seen that many facts. Another may have taken over.
    Read(u64, oneshot::Sender<String>),
}

pub enum Start {
    Waiting,
    Fresh(Box<Fresh>),
    /// It is the runner's, but the runner does not know yet.
    Claimed(Task),
    Running(Task),
}

/// A task that was claimed as it was accepted, so that nothing has to be read for it.
pub struct Fresh {
    pub task: Task,
    pub fold: Fold,
    pub assignment: Assignment,
    pub stops: Subscription<ResponseId, ()>,
}

/// Why a recorder stops.
enum Exit {
    /// With the batch that ended the task, if that is at hand.
    Ended(Option<Arc<Batch>>),
    /// The task has been deleted, or the attempt is over.
    Gone,
    /// The runner's next link takes over.
    Unlinked,
}

struct Recorder<'a> {
    dispatcher: &'a Dispatcher,
    seat: &'a mut Seat,
    task: Task,
    /// How many interventions the task had when they were last sent on.
    passed_on: u64,
    log: Replay,
}

impl Dispatcher {
    pub(super) fn record(self: &Arc<Self>, seat: Seat, start: Start) {
        let span = tracing::info_span!(parent: None, "task", id = %seat.task, tenant = %seat.tenant);
        tokio::spawn(self.clone().occupy(seat, start).instrument(span));
    }

    async fn occupy(self: Arc<Self>, mut seat: Seat, start: Start) {
        let Err(exit) = match start {
            Start::Fresh(fresh) => self.begin(&mut seat, *fresh).await,
            Start::Claimed(task) => self.take_up(&mut seat, task, false).await,
            Start::Running(task) => self.take_up(&mut seat, task, true).await,
            Start::Waiting => match self.claim(&seat).await {
                Some(task) => self.take_up(&mut seat, task, false).await,
                None => return,
            },
        };
        if !matches!(exit, Exit::Unlinked) {
            send(&seat, FromGateway::Forget { task: seat.task.clone() });
        }
        // Before anyone hears of the end, so that their next task finds the place free.
        self.change(|board| board.vacate(&seat));
        if let Exit::Ended(batch) = exit {
            self.announce_end(&seat.tenant, &seat.task, batch);
        }
    }

    async fn begin(
        &self,
        seat: &mut Seat,
        Fresh { task, fold, assignment, stops }: Fresh,
    ) -> Result<Infallible, Exit> {
        send(seat, FromGateway::Run(Box::new(assignment)));
        self.join_trace(&task).await;
        follow(Recorder { dispatcher: self, seat, task, passed_on: 0, log: Replay::new(fold) }, stops).await
    }

    async fn take_up(&self, seat: &mut Seat, task: Task, delivered: bool) -> Result<Infallible, Exit> {
        self.join_trace(&task).await;
        let stops = self.cluster.stops.subscribe(&task.id);
        let (task, log) = reread(self, &task).await?;
        let mut recorder = Recorder { dispatcher: self, seat, task, passed_on: 0, log };
        if !delivered {
            recorder.hand_over().await?;
        }
        recorder.pass_on_news().await;
        follow(recorder, stops).await
    }

    /// Puts the task's span beneath the request that made it, which another gateway may have served.
    async fn join_trace(&self, task: &Task) {
        if terret_telemetry::is_exporting()
            && let Ok(Some(work)) = self.store.work(task).await
        {
            terret_telemetry::continue_trace(tracing::Span::current(), work.traceparent.as_deref());
        }
    }

    /// Gives the seat back if the task cannot be had.
    async fn claim(self: &Arc<Self>, seat: &Seat) -> Option<Task> {
        let mut spending = self.cluster.spending.subscribe(&seat.tenant);
        let claim =
            persist(|| self.store.claim_task(&seat.tenant, &seat.task, &seat.link, seat.max_running)).await;
        match claim {
            Claim::Taken(task) => {
                self.cluster.tell_others(Signal::Queue);
                return Some(*task);
            }
            Claim::Gone => {}
            Claim::OverQuota => self.board.lock().note_at_quota(&seat.tenant),
            Claim::Draining => _ = self.read_runners().await,
            Claim::Unlinked => self.board.lock().disconnect(&seat.link),
        }
        self.change(|board| board.vacate(seat));
        if matches!(claim, Claim::OverQuota) {
            // The end of any of the tenant's tasks is announced as spending.
            _ = tokio::time::timeout(QUOTA_RETRY, spending.next()).await;
        }
        // Reading the queue puts the task back.
        self.cluster.announce(Signal::Queue);
        None
    }
}

async fn follow(
    mut recorder: Recorder<'_>,
    mut stops: Subscription<ResponseId, ()>,
) -> Result<Infallible, Exit> {
    let mut put_back = None;
    loop {
        let note = match put_back.take() {
            Some(note) => note,
            None => tokio::select! {
                biased;
                () = stops.next() => {
                    recorder.task = current(recorder.dispatcher, &recorder.task).await?;
                    recorder.pass_on_news().await;
                    continue;
                }
                note = recorder.seat.notes.recv() => note.ok_or(Exit::Unlinked)?,
            },
        };
        match note {
            Note::Facts { first, mut facts } => {
                put_back = gather(recorder.seat, first, &mut facts);
                recorder.record(Some(first), facts).await?;
            }
            Note::Read(facts, _) if facts > recorder.log.fact_count => {}
            Note::Read(_, reply) => {
                _ = serde_json::to_string(recorder.log.fold.response()).map(|json| reply.send(json))
            }
        }
    }
}

/// The task as it is now, while this attempt lasts.
async fn current(dispatcher: &Dispatcher, task: &Task) -> Result<Task, Exit> {
    match persist(|| dispatcher.store.task(&task.tenant, &task.id)).await {
        // Perhaps by a commit of ours that seemed to fail, and that nobody has been told of.
        Some(now) if now.finished_at_ms.is_some() => Err(Exit::Ended(None)),
        now => now.filter(|now| now.attempt() == task.attempt()).ok_or(Exit::Gone),
    }
}

async fn reread(dispatcher: &Dispatcher, task: &Task) -> Result<(Task, Replay), Exit> {
    let task = current(dispatcher, task).await?;
    match persist(|| dispatcher.store.replay(&task)).await.ok_or(Exit::Gone)? {
        log if log.fold.is_finished() => Err(Exit::Ended(None)),
        log => Ok((task, log)),
    }
}

impl Recorder<'_> {
    async fn hand_over(&mut self) -> Result<(), Exit> {
        let recover_from = self.task.may_have_run().then_some(self.log.fact_count);
        let assignment = match self.task.cancel_requested && recover_from.is_none() {
            true => Err(Outcome::Cancelled),
            false => {
                persist(|| self.dispatcher.assignment(&self.task, recover_from)).await.ok_or(Exit::Gone)?
            }
        };
        match assignment {
            Ok(assignment) => send(self.seat, FromGateway::Run(Box::new(assignment))),
            Err(outcome) => self.record(None, vec![Fact::Ended(End::now(outcome))]).await?,
        }
        Ok(())
    }

    /// The runner ends a cancelled task once its processes are gone.
    async fn pass_on_news(&mut self) {
        if self.task.cancel_requested {
            send(self.seat, FromGateway::Cancel { task: self.task.id.clone() });
        } else if std::mem::replace(&mut self.passed_on, self.task.interventions) < self.task.interventions {
            for intervention in persist(|| self.dispatcher.store.open_interventions(&self.task)).await {
                send(self.seat, FromGateway::Intervene { task: self.task.id.clone(), intervention });
            }
        }
    }

    /// Commits the facts that are new. `first` is the runner's number for the first; None appends.
    async fn record(&mut self, mut first: Option<u64>, mut facts: Vec<Fact>) -> Result<(), Exit> {
        let mut refusals = 0;
        loop {
            // The database lost acknowledged facts, as a power cut or a failover can make it, or will not take these.
            if first > Some(self.log.fact_count) || refusals >= MAX_REFUSALS {
                let outcome = Outcome::interrupted("part of its record was lost", WorkspaceState::Kept);
                (first, facts) = (None, vec![Fact::Ended(End::now(outcome))]);
            }
            if let Some(Fact::Ended(end)) = facts.last_mut() {
                end.by_runner = first.is_some();
                if self.task.cancel_requested {
                    end.outcome = Outcome::Cancelled;
                }
            }
            let known = first.map_or(0, |first| self.log.fact_count - first);
            let fresh = facts.get(known as usize..).unwrap_or_default();
            if fresh.is_empty() {
                break;
            }
            match self.dispatcher.commit(&self.task, &mut self.log, fresh).await {
                Ok(Some(batch)) if self.log.fold.is_finished() => return Err(Exit::Ended(Some(batch))),
                Ok(Some(batch)) => {
                    break self.dispatcher.cluster.committed(&self.task.id, Some(batch), false);
                }
                Ok(None) => {}
                Err(error) => {
                    refusals += u32::from(is_refused_statement(&error));
                    wait_out(&error).await
                }
            }
            // The fold has run ahead of the log, or a commit that seemed to fail did not.
            (self.task, self.log) = reread(self.dispatcher, &self.task).await?;
            self.dispatcher.cluster.committed(&self.task.id, None, false);
            self.pass_on_news().await;
        }
        send(self.seat, FromGateway::Ack { task: self.task.id.clone(), count: self.log.fact_count });
        Ok(())
    }
}

/// If the link is gone, the runner's next hello settles what it has missed.
fn send(seat: &Seat, message: FromGateway) {
    seat.outbox.upgrade().inspect(|outbox| _ = outbox.send(message));
}

/// Adds the facts that directly follow and are already waiting, and returns the first other note.
fn gather(seat: &mut Seat, first: u64, facts: &mut Vec<Fact>) -> Option<Note> {
    let weigh = |facts: &[Fact]| facts.iter().map(Fact::weight).sum::<usize>();
    let mut weight = weigh(facts);
    while weight < MAX_GROUP_BYTES {
        match seat.notes.try_recv().ok()? {
            Note::Facts { first: next, facts: more }
                if first.checked_add(facts.len() as u64) == Some(next) =>
            {
                weight += weigh(&more);
                facts.extend(more);
            }
            other => return Some(other),
        }
    }
    None
}

/// A task has nobody to report a database failure to, so it waits for the database to return.
async fn persist<T, F: Future<Output = store::Result<T>>>(operation: impl Fn() -> F) -> T {
    loop {
        match operation().await {
            Ok(value) => return value,
            Err(error) => wait_out(&error).await,
        }
    }
}

async fn wait_out(error: &sqlx::Error) {
    tracing::error!(%error, "the database failed; trying again");
    tokio::time::sleep(STORE_RETRY).await;
}
