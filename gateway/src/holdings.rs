//! Counts the bytes that each party's slow clients keep in the gateway.

use std::collections::HashMap;

use parking_lot::Mutex;
use terret_protocol::id::TenantId;
use tokio::sync::watch;

/// Who has a share. Strangers with a tenant's share links cannot use up the tenant's own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Party {
    Tenant(TenantId),
    LinksOf(TenantId),
}

pub struct Holdings {
    bytes_each: usize,
    totals: Mutex<HashMap<Party, watch::Sender<usize>>>,
}

/// Part of a party's share, until it is dropped.
pub struct Holding {
    total: watch::Sender<usize>,
    pub share_bytes: usize,
    bytes: usize,
}

impl Holdings {
    pub fn new(bytes_each: usize) -> Self {
        Self { bytes_each, totals: Mutex::default() }
    }

    /// An empty one.
    pub fn open(&self, party: &Party) -> Holding {
        let total = self.totals.lock().entry(party.clone()).or_default().clone();
        Holding { total, share_bytes: self.bytes_each, bytes: 0 }
    }
}

impl Holding {
    /// Returns what the party held before.
    pub fn add(&mut self, bytes: usize) -> usize {
        let mut before = 0;
        self.total.send_modify(|total| before = std::mem::replace(total, *total + bytes));
        self.bytes += bytes;
        before
    }

    /// What the party holds in all.
    pub fn total(&self) -> watch::Receiver<usize> {
        self.total.subscribe()
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        if self.bytes > 0 {
            self.total.send_modify(|total| *total -= self.bytes);
        }
    }
}
