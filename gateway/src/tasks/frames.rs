//! A batch of events on its way to a client, which may stop reading at any byte.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::{Stream, TryStreamExt, stream};
use terret_protocol::id::ResponseId;

use crate::error::Result;
use crate::holdings::{Holding, Holdings, Party};
use crate::per_tenant::PerTenant;
use crate::store::log::Batch;
use crate::store::tasks::Task;
use crate::store::{self, Store};

/// About the most of a batch that is copied for a client at a time.
const PIECE_BYTES: usize = 64 << 10;

/// What goes before and after each event.
#[derive(Clone)]
pub struct Framing(pub Arc<str>, pub &'static str);

impl Default for Framing {
    fn default() -> Self {
        Self("data: ".into(), "\n\n")
    }
}

/// A batch, which counts against its tenant's share for as long as it is kept if it is large.
pub struct Sending {
    pub batch: Arc<Batch>,
    _holding: Option<Arc<Holding>>,
}

impl From<Arc<Batch>> for Sending {
    fn from(batch: Arc<Batch>) -> Self {
        Self { batch, _holding: None }
    }
}

/// Server-sent frames in pieces. A piece may end inside a frame, so nothing else may be sent between two.
pub struct Frames {
    sending: Sending,
    /// How much of its text has been sent or skipped.
    at: usize,
    framing: Framing,
}

impl Frames {
    /// None if the batch has no event from `sequence` on.
    pub fn of(sending: Sending, sequence: u64, framing: Framing) -> Option<Self> {
        let batch = &sending.batch;
        let seen = sequence.saturating_sub(batch.first_sequence).try_into().unwrap_or(usize::MAX);
        let at = batch.events.split_inclusive('\n').take(seen).map(str::len).sum();
        (at < batch.events.len()).then_some(Self { sending, at, framing })
    }

    /// One frame that is not from a log.
    pub fn single(json: &str) -> Self {
        let batch = Batch { fact_count: 0, first_sequence: 0, next_sequence: 1, events: format!("{json}\n") };
        Self { sending: Arc::new(batch).into(), at: 0, framing: Framing::default() }
    }
}

impl Iterator for Frames {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        let (sent, rest) = self.sending.batch.events.split_at(self.at);
        let window = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        let (mut piece, mut opens_a_frame) = (String::new(), sent.is_empty() || sent.ends_with('\n'));
        for line in window.split_inclusive('\n') {
            if std::mem::replace(&mut opens_a_frame, true) {
                piece += &self.framing.0;
            }
            piece.extend(line.strip_suffix('\n').map_or([line, ""], |event| [event, self.framing.1]));
        }
        self.at += window.len();
        (!window.is_empty()).then_some(piece)
    }
}

pub fn in_pieces(
    frames: impl Stream<Item = Result<Frames>> + Send,
) -> impl Stream<Item = Result<String>> + Send {
    frames.map_ok(|frames| stream::iter(frames.map(Ok))).try_flatten()
}

/// The large batches that are being sent. A task's last holds its whole text up to four times, so all of its
/// readers share one copy.
pub struct LargeBatches {
    holdings: Holdings,
    tenants: PerTenant<Held>,
}

type Held = HashMap<(ResponseId, u64), (Weak<Batch>, Weak<Holding>)>;

impl LargeBatches {
    pub fn new(bytes_each: usize) -> Self {
        Self { holdings: Holdings::new(bytes_each), tenants: Default::default() }
    }

    /// `outline` with its events, unless the log has been erased. A tenant reads one at a time, as reading copies it.
    /// While its share is used up, it waits for its other streams to be read or dropped.
    pub async fn fill(&self, store: &Store, task: &Task, outline: &Batch) -> store::Result<Option<Sending>> {
        let key = (task.id.clone(), outline.fact_count);
        let mut holding = self.holdings.open(&Party::Tenant(task.tenant.clone()));
        let mut total = holding.total();
        let mut held = loop {
            let held = self.tenants.lock(&task.tenant).await;
            let shared = held.get(&key).and_then(|(batch, holding)| batch.upgrade().zip(holding.upgrade()));
            if let Some((batch, holding)) = shared {
                return Ok(Some(Sending { batch, _holding: Some(holding) }));
            }
            if *total.borrow_and_update() < holding.share_bytes {
                break held;
            }
            drop(held);
            // A rise counts too: another reader may have loaded this very batch.
            _ = total.changed().await;
        };
        let Some(events) = store.batch_events(task, outline.fact_count).await? else { return Ok(None) };
        holding.add(events.len());
        let (batch, holding) = (Arc::new(Batch { events, ..*outline }), Arc::new(holding));
        held.retain(|_, (batch, _)| batch.strong_count() > 0);
        held.insert(key, (Arc::downgrade(&batch), Arc::downgrade(&holding)));
        Ok(Some(Sending { batch, _holding: Some(holding) }))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn pieces_are_small_and_join_into_the_unseen_frames(
            lengths in prop::collection::vec(prop_oneof![1..4usize, PIECE_BYTES - 4..PIECE_BYTES + 2, Just(3 * PIECE_BYTES)], 0..5),
            seen in 0..6usize,
        ) {
            let events: Vec<String> = lengths.iter().map(|length| "x".repeat(length % 3) + &"界".repeat(length / 3)).collect();
            let text = events.iter().map(|event| format!("{event}\n")).collect();
            let batch = Batch { fact_count: 1, first_sequence: 7, next_sequence: 7 + events.len() as u64, events: text };
            let frames = Frames::of(Arc::new(batch).into(), 7 + seen as u64, Framing("<".into(), ">"));
            let pieces: Vec<String> = frames.into_iter().flatten().collect();
            prop_assert!(pieces.iter().all(|piece| (1..PIECE_BYTES + 10).contains(&piece.len())));
            let unseen: String = events.iter().skip(seen).map(|event| format!("<{event}>")).collect();
            prop_assert!(pieces.concat() == unseen);
        }
    }
}
