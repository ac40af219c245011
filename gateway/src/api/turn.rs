//! Some requests take many times their size in memory. A tenant's take turns, so that a burst of them does not add up.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use parking_lot::Mutex;
use terret_protocol::id::TenantId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::buffers::Owner;
use crate::Gateway;
use crate::error::{Error, Result};

const AT_ONCE: usize = 2;

#[derive(Default)]
pub struct Turns(Mutex<HashMap<TenantId, Arc<Semaphore>>>);

/// A request's turn, which lasts until its answer is built unless it is ended before.
#[derive(Clone, Default)]
pub struct Turn(Arc<Mutex<Option<OwnedSemaphorePermit>>>);

/// Waits for the request's turn. It goes after the extractor that authenticates.
pub struct InTurn;

impl Turns {
    async fn wait(&self, tenant: &TenantId, turn: &Turn) -> Result<()> {
        let queue =
            self.0.lock().entry(tenant.clone()).or_insert_with(|| Semaphore::new(AT_ONCE).into()).clone();
        // Two requests that each held one and waited for a second would wait for ever.
        turn.end();
        let permit = queue.acquire_owned().await.map_err(Error::internal)?;
        *turn.0.lock() = Some(permit);
        Ok(())
    }

    /// A request with no tenant needs none.
    pub async fn wait_for(&self, owner: &Owner) -> Result<()> {
        match owner.tenant() {
            Some(tenant) => self.wait(tenant, &owner.turn).await,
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

    use super::*;

    #[test]
    fn a_tenants_third_request_waits_for_one_to_end_and_another_tenants_does_not() {
        let (turns, tenant, other) = (Turns::default(), TenantId::generate(), TenantId::generate());
        let [first, second, third, fourth] = std::array::from_fn(|_| Turn::default());
        let gets = |tenant, turn: &Turn| turns.wait(tenant, turn).now_or_never().is_some();
        assert!(gets(&tenant, &first) && gets(&tenant, &second) && gets(&tenant, &second));
        assert!(!gets(&tenant, &third) && gets(&other, &Turn::default()));
        first.end();
        assert!(gets(&tenant, &third) && !gets(&tenant, &fourth));
        drop(second);
        assert!(gets(&tenant, &fourth));
    }
}
