//! Reading a task. Streams, resumed streams and plain answers all come from the log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use terret_protocol::id::ResponseId;
use tokio_util::task::AbortOnDropHandle;

use super::frames::{Frames, Framing, LargeBatches, Sending, in_pieces};
use crate::Gateway;
use crate::cluster::Commit;
use crate::error::{Resource, Result};
use crate::store::log::Batch;
use crate::store::tasks::Task;
use crate::store::{self, Store};
use crate::wakeups::Subscription;

const OUTAGE_PATIENCE: Duration = Duration::from_secs(30);
const OUTAGE_RETRY: Duration = Duration::from_millis(250);

/// Follows one task's events from a given sequence number to its end.
pub struct Follower {
    store: Store,
    large_batches: Arc<LargeBatches>,
    task: Arc<Task>,
    commits: Subscription<ResponseId, Commit>,
    next_sequence: u64,
    /// The place in the log of the last batch taken.
    fact_count: Option<u64>,
    ready: VecDeque<Arc<Batch>>,
    position: Position,
    framing: Framing,
    /// Whether the task's deletion ends it quietly.
    may_vanish: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// The log may hold more than `ready` does.
    Behind,
    CaughtUp,
    AtTheEnd,
}

impl Gateway {
    pub(crate) fn follow(&self, task: Task, first_sequence: u64) -> Follower {
        Follower {
            store: self.store.clone(),
            commits: self.cluster.commits.subscribe(&task.id),
            large_batches: self.large_batches.clone(),
            task: Arc::new(task),
            next_sequence: first_sequence,
            fact_count: None,
            ready: VecDeque::new(),
            position: Position::Behind,
            framing: Framing::default(),
            may_vanish: false,
        }
    }

    pub(crate) async fn until_finished(&self, task: &Task) -> Result<()> {
        let mut ending = self.cluster.endings.subscribe(&task.id);
        if !patiently(|| has_finished(&self.store, task)).await? {
            ending.next().await;
        }
        Ok(())
    }

    /// Looks again whenever the task's events mention `id`, until `look` finds something or the task has ended.
    pub(crate) async fn until_found<T, F: Future<Output = store::Result<Option<T>>>>(
        &self,
        task: &Task,
        id: &str,
        look: impl Fn() -> F,
    ) -> Result<Option<T>> {
        let mut commits = self.cluster.commits.subscribe(&task.id);
        let mut next_sequence = None;
        loop {
            let finished = patiently(|| has_finished(&self.store, task)).await?;
            let found = patiently(&look).await?;
            if finished || found.is_some() {
                return Ok(found);
            }
            while let Commit { batch: Some(batch), finished: false } = commits.next().await
                && next_sequence.replace(batch.next_sequence) == Some(batch.first_sequence)
                && !batch.events.contains(id)
            {}
        }
    }

    /// The final response as JSON, once there is one.
    pub(crate) async fn final_response(&self, task: &Task) -> Result<String> {
        self.until_finished(task).await?;
        patiently(|| self.store.response_json(task)).await?.ok_or_else(|| task.id.not_found())
    }

    /// The response as JSON, with the output so far if the task is still running.
    pub(crate) async fn current_response(&self, task: &Task) -> Result<String> {
        let json = match task.finished_at_ms {
            Some(_) => self.store.response_json(task).await?,
            None if let Some(snapshot) = self.dispatcher.snapshot(task).await => Some(snapshot),
            None => self
                .store
                .replay(task)
                .await?
                .map(|log| serde_json::to_string(log.fold.response()))
                .transpose()?,
        };
        json.ok_or_else(|| task.id.not_found())
    }
}

/// A client that is waiting for a task anyway is better served by a delay than by an error.
async fn patiently<T, F: Future<Output = store::Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    let deadline = Instant::now() + OUTAGE_PATIENCE;
    loop {
        match read().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(OUTAGE_RETRY).await,
            result => return Ok(result?),
        }
    }
}

/// A task that no longer exists has finished too.
async fn has_finished(store: &Store, task: &Task) -> store::Result<bool> {
    Ok(task.finished_at_ms.is_some()
        || store.task(&task.tenant, &task.id).await?.is_none_or(|task| task.finished_at_ms.is_some()))
}

/// A stream is not polled while its client is not reading, nor one of a feed's while the feed is busy. A read that
/// waited with it would keep one of the few connections that all tenants share.
async fn unhindered<T: Send + 'static>(read: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    AbortOnDropHandle::new(tokio::spawn(read)).await?
}

impl Follower {
    /// As one of many in a feed, with `before` and `after` around each event.
    pub fn framed(self, before: String, after: &'static str) -> BoxStream<'static, Result<Frames>> {
        Self { framing: Framing(before.into(), after), may_vanish: true, ..self }.into_frames().boxed()
    }

    /// The events as server-sent frames.
    pub fn into_stream(self) -> impl Stream<Item = Result<String>> + Send {
        in_pieces(self.into_frames())
    }

    fn into_frames(self) -> impl Stream<Item = Result<Frames>> + Send {
        stream::try_unfold(self, async |mut follower| {
            Ok(follower.next().await?.map(|frames| (frames, follower)))
        })
    }

    async fn next(&mut self) -> Result<Option<Frames>> {
        loop {
            if let Some(batch) = self.ready.pop_front() {
                let Some(sending) = self.filled(batch).await? else {
                    return if self.may_vanish { Ok(None) } else { Err(self.task.id.not_found()) };
                };
                let (batch, unseen) = (&sending.batch, self.next_sequence);
                self.next_sequence = unseen.max(batch.next_sequence);
                self.fact_count = self.fact_count.max(Some(batch.fact_count));
                match Frames::of(sending, unseen, self.framing.clone()) {
                    Some(frames) => return Ok(Some(frames)),
                    None => continue,
                }
            }
            match self.position {
                Position::Behind => self.read_log().await?,
                Position::CaughtUp => self.await_commit().await,
                Position::AtTheEnd => return Ok(None),
            }
        }
    }

    /// None if the log has been erased.
    async fn filled(&mut self, batch: Arc<Batch>) -> Result<Option<Sending>> {
        if !batch.is_outline() {
            return Ok(Some(batch.into()));
        }
        let (large, store, task) = (self.large_batches.clone(), self.store.clone(), self.task.clone());
        unhindered(async move { patiently(|| large.fill(&store, &task, &batch)).await }).await
    }

    async fn read_log(&mut self) -> Result<()> {
        let (store, task) = (self.store.clone(), self.task.clone());
        let Self { fact_count, next_sequence, may_vanish, .. } = *self;
        let (finished, batches) = unhindered(async move {
            // In this order: if it had finished before the read, an empty read is really the end.
            let finished = patiently(|| has_finished(&store, &task)).await?;
            let batches = patiently(|| store.batches(&task, fact_count, next_sequence)).await?;
            // A stream that just stopped would pass for one that had sent everything.
            if finished && batches.is_empty() && !may_vanish && !store.has_contents(&task).await? {
                return Err(task.id.not_found());
            }
            Ok((finished, batches))
        })
        .await?;
        if batches.len() < Batch::PAGE {
            self.position = if finished { Position::AtTheEnd } else { Position::CaughtUp };
        }
        self.ready.extend(batches.into_iter().map(Arc::new));
        Ok(())
    }

    async fn await_commit(&mut self) {
        let Commit { batch, finished } = self.commits.next().await;
        match batch.filter(|batch| batch.first_sequence <= self.next_sequence) {
            Some(batch) => {
                self.ready.push_back(batch);
                self.position = if finished { Position::AtTheEnd } else { Position::CaughtUp };
            }
            None => self.position = Position::Behind,
        }
    }
}
