//! Some requests take many times their size in memory. A tenant's take turns, so that a burst of them does not add up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::buffers::Owner;
use crate::Gateway;
use crate::error::{Error, Result};
use crate::holdings::Party;

const AT_ONCE: usize = 2;
/// A request that takes longer is waiting for something, such as a push, and must not keep the rest waiting.
const LONGEST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Turns(Mutex<HashMap<Party, Arc<Semaphore>>>);

/// A request's turn, which lasts until its answer is built unless it is ended before.
#[derive(Clone, Default)]
pub struct Turn(Arc<Mutex<Option<Held>>>);

/// With the timer that ends it.
type Held = (OwnedSemaphorePermit, AbortOnDropHandle<()>);

/// Waits for the request's turn. It goes after the extractor that authenticates.
pub struct InTurn;

impl Turns {
    async fn wait(&self, party: &Party, turn: &Turn, longest: Duration) -> Result<()> {
        let queue =
            self.0.lock().entry(party.clone()).or_insert_with(|| Semaphore::new(AT_ONCE).into()).clone();
        // Two requests that each held one and waited for a second would wait for ever.
        turn.end();
        let permit = match queue.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                tracing::info!("a large request waits for its turn");
                queue.acquire_owned().await.map_err(Error::internal)?
            }
        };
        let held = Arc::downgrade(&turn.0);
        let timer = tokio::spawn(
            async move {
                tokio::time::sleep(longest).await;
                tracing::info!("a slow request gave up its turn");
                held.upgrade().map(Turn).inspect(Turn::end);
            }
            .in_current_span(),
        );
        *turn.0.lock() = Some((permit, AbortOnDropHandle::new(timer)));
        Ok(())
    }

    /// A request with no tenant needs none.
    pub async fn wait_for(&self, owner: &Owner) -> Result<()> {
        match owner.party() {
            Some(party) => self.wait(party, &owner.turn, LONGEST).await,
            None => Ok(()),
        }
    }
}

impl Turn {
    pub fn end(&self) {
        self.0.lock().take();
    }
}

impl FromRequestParts<Arc<Gateway>> for InTurn {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        let owner = parts.extensions.get().cloned().unwrap_or_default();
        gateway.buffers.turns.wait_for(&owner).await.map(|()| Self)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use terret_protocol::id::TenantId;

    use super::*;

    #[tokio::test]
    async fn a_third_request_waits_for_one_to_end_and_other_parties_do_not() {
        let (turns, id) = (Turns::default(), TenantId::generate());
        let (tenant, others) =
            (Party::Tenant(id.clone()), [Party::LinksOf(id), Party::Tenant(TenantId::generate())]);
        let [first, second, third, fourth] = std::array::from_fn(|_| Turn::default());
        let gets = |party, turn: &Turn| turns.wait(party, turn, LONGEST).now_or_never().is_some();
        assert!(gets(&tenant, &first) && gets(&tenant, &second) && gets(&tenant, &second));
        assert!(!gets(&tenant, &third) && others.iter().all(|other| gets(other, &Turn::default())));
        first.end();
        assert!(gets(&tenant, &third) && !gets(&tenant, &fourth));
        drop(second);
        assert!(gets(&tenant, &fourth));
    }

    #[tokio::test]
    async fn a_turn_that_is_kept_runs_out() {
        let (turns, party) = (Turns::default(), Party::Tenant(TenantId::generate()));
        let kept: [Turn; AT_ONCE + 1] = Default::default();
        for turn in &kept {
            let waiting = turns.wait(&party, turn, Duration::from_millis(1));
            tokio::time::timeout(LONGEST, waiting).await.unwrap().unwrap();
        }
    }
}
