//! The runner's own count of its lease, which always ends before a gateway's.

use std::time::Duration;

use terret_protocol::link::SILENCE;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub struct Lease {
    origin: Instant,
    term: watch::Sender<Term>,
}

#[derive(Clone, Copy)]
struct Term {
    start: Instant,
    length: Duration,
}

impl Lease {
    pub fn new() -> Self {
        let origin = Instant::now();
        Self { origin, term: watch::Sender::new(Term { start: origin, length: SILENCE }) }
    }

    /// Names this moment, for a request to renew.
    pub fn beat(&self) -> u64 {
        self.origin.elapsed().as_millis() as u64
    }

    /// Counts from when the runner asked, since the answer may have been long on its way.
    pub fn renew(&self, beat: u64, length: Duration) {
        let start = self.origin + Duration::from_millis(beat);
        self.term.send_modify(|term| *term = Term { start: start.max(term.start), length });
    }

    pub fn length(&self) -> Duration {
        self.term.borrow().length
    }

    pub fn has_run_out(&self) -> bool {
        let Term { start, length } = *self.term.borrow();
        start.elapsed() >= length
    }

    /// Calls `act` each time that the lease runs out.
    pub async fn on_expiry(&self, act: impl Fn()) {
        let mut terms = self.term.subscribe();
        loop {
            let Term { start, length } = *terms.borrow_and_update();
            tokio::select! {
                () = sleep_until(start + length) => {
                    act();
                    _ = terms.changed().await;
                }
                _ = terms.changed() => {}
            }
        }
    }
}
