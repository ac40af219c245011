//! Bounds the memory that one tenant's slow clients keep in the gateway: bodies that are unfinished, and answers
//! that are unread.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::response::Response;
use bytes::Bytes;
use terret_protocol::error::ErrorCode;

use super::turn::{Turn, Turns};
use crate::Limits;
use crate::error::{Error, Result};
use crate::holdings::{Holding, Holdings, Party};

/// A tenant's share for requests, in bodies of the largest size.
const WHOLE_BODIES: usize = 4;
/// An answer up to this size is neither counted nor refused, since a socket would buffer as much.
const SMALL_ANSWER_BYTES: u64 = 1 << 20;

pub struct Buffers {
    bodies: Holdings,
    answers: Holdings,
    pub(super) turns: Turns,
}

/// Whose share a request uses. The edge puts it on each, and whatever authenticates the request fills it in.
#[derive(Clone, Default)]
pub struct Owner {
    party: Arc<OnceLock<Party>>,
    pub(super) turn: Turn,
}

/// On an answer that the client can ask for again, since that does nothing twice. Those to a `GET` need none.
#[derive(Clone)]
pub struct Repeatable;

/// A body that is being received.
pub struct Unfinished(Holding);

/// The server drops it once its last byte is in the socket.
struct Unread {
    answer: Bytes,
    _holding: Holding,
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
        Self {
            bodies: Holdings::new(limits.max_body_bytes.saturating_mul(WHOLE_BODIES)),
            answers: Holdings::new(limits.max_unread_bytes.get()),
            turns: Turns::default(),
        }
    }

    pub fn for_body(&self, owner: &Owner) -> Option<Unfinished> {
        owner.party().map(|party| Unfinished(self.bodies.open(party)))
    }

    /// Counts a large answer until it has been sent. With the share used up, one that the client can ask for again
    /// is refused instead.
    pub async fn count_answer(&self, owner: &Owner, answer: Response, is_safe: bool) -> Result<Response> {
        let size = answer.body().size_hint().exact().filter(|size| *size > SMALL_ANSWER_BYTES);
        let Some((size, party)) = size.zip(owner.party()) else { return Ok(answer) };
        let mut holding = self.answers.open(party);
        let can_repeat = is_safe || answer.extensions().get::<Repeatable>().is_some();
        // What was there before counts, so that an answer which is larger than the share can still be had.
        if holding.add(size as usize) >= holding.share_bytes && can_repeat {
            return Err(used_up("unread answers", holding.share_bytes));
        }
        let (parts, body) = answer.into_parts();
        let answer = axum::body::to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        Ok(Response::from_parts(parts, Body::from(Bytes::from_owner(Unread { answer, _holding: holding }))))
    }
}

impl Unfinished {
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        match self.0.add(bytes) + bytes > self.0.share_bytes {
            true => Err(used_up("unfinished request bodies", self.0.share_bytes)),
            false => Ok(()),
        }
    }
}

fn used_up(what: &str, bytes: usize) -> Error {
    Error::new(ErrorCode::RateLimited, format!("A tenant's {what} may have {bytes} bytes together."))
        .retry_after(Duration::from_secs(1))
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}
