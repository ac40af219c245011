//! Bounds the memory that one tenant's slow clients keep in the gateway: bodies that are unfinished, and answers
//! that are unread.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use parking_lot::Mutex;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::TenantId;

use super::turn::{Turn, Turns};
use crate::Limits;
use crate::error::{Error, Result};

/// A tenant's share for requests, in bodies of the largest size.
const WHOLE_BODIES: usize = 4;
/// An answer up to this size is neither counted nor refused, since a socket would buffer as much.
const SMALL_ANSWER_BYTES: u64 = 1 << 20;

pub struct Buffers {
    bodies: Arc<Shares>,
    answers: Arc<Shares>,
    pub(super) turns: Turns,
}

struct Shares {
    bytes_each: usize,
    taken: Mutex<HashMap<Party, usize>>,
}

/// Who has a share. Strangers with a tenant's share links cannot use up the tenant's own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Party {
    Tenant(TenantId),
    LinksOf(TenantId),
}

/// Whose share a request uses. The edge puts it on each, and whatever authenticates the request fills it in.
#[derive(Clone, Default)]
pub struct Owner {
    party: Arc<OnceLock<Party>>,
    pub(super) turn: Turn,
}

/// Part of a share, until it is dropped.
pub struct Taken {
    shares: Arc<Shares>,
    party: Party,
    bytes: usize,
}

/// The server drops it once its last byte is in the socket.
struct Unread {
    answer: Bytes,
    _taken: Taken,
}

impl Owner {
    pub fn set(&self, party: Party) {
        self.party.get_or_init(|| party);
    }

    pub fn party(&self) -> Option<&Party> {
        self.party.get()
    }
}

impl Buffers {
    pub fn new(limits: &Limits) -> Self {
        let shares = |bytes_each| Arc::new(Shares { bytes_each, taken: Mutex::default() });
        Self {
            bodies: shares(limits.max_body_bytes.saturating_mul(WHOLE_BODIES)),
            answers: shares(limits.max_unread_bytes.get()),
            turns: Turns::default(),
        }
    }

    pub fn for_body(&self, owner: &Owner) -> Option<Taken> {
        Taken::of(&self.bodies, owner)
    }

    /// Counts a large answer until it has been sent. With the share used up, one that the client can ask for again
    /// is refused instead.
    pub async fn count_answer(&self, owner: &Owner, answer: Response, can_repeat: bool) -> Result<Response> {
        let size = answer.body().size_hint().exact().filter(|size| *size > SMALL_ANSWER_BYTES);
        let Some((size, mut taken)) = size.and_then(|size| Some((size, Taken::of(&self.answers, owner)?)))
        else {
            return Ok(answer);
        };
        // What was there before counts, so that an answer which is larger than the share can still be had.
        if taken.add(size as usize) >= self.answers.bytes_each && can_repeat {
            return Err(used_up("unread answers", self.answers.bytes_each));
        }
        let (parts, body) = answer.into_parts();
        let answer = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        Ok(Response::from_parts(parts, Body::from(Bytes::from_owner(Unread { answer, _taken: taken }))))
    }
}

impl Taken {
    fn of(shares: &Arc<Shares>, owner: &Owner) -> Option<Self> {
        Some(Self { party: owner.party()?.clone(), shares: shares.clone(), bytes: 0 })
    }

    /// Returns what the party had taken before.
    fn add(&mut self, bytes: usize) -> usize {
        let mut taken = self.shares.taken.lock();
        let total = taken.entry(self.party.clone()).or_default();
        self.bytes += bytes;
        std::mem::replace(total, *total + bytes)
    }

    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        match self.add(bytes) + bytes > self.shares.bytes_each {
            true => Err(used_up("unfinished request bodies", self.shares.bytes_each)),
            false => Ok(()),
        }
    }
}

fn used_up(what: &str, bytes: usize) -> Error {
    Error::new(ErrorCode::RateLimited, format!("A tenant's {what} may have {bytes} bytes together."))
        .retry_after(Duration::from_secs(1))
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.shares.taken.lock().entry(self.party.clone()).and_modify(|total| *total -= self.bytes);
    }
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}
