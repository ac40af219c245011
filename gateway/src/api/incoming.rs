//! A request's body: cut off if its client goes silent, and read to its end even when the handler did not.
//!
//! Closing a connection that still has data coming resets it. A client that is refused in the middle
//! of a large upload would then see a broken pipe and never the reason.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use futures_util::{StreamExt, stream};
use terret_protocol::error::ErrorCode;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::error::Error;

const LINGER: Duration = Duration::from_secs(30);

struct Unread {
    rest: Option<BodyDataStream>,
    silenced: Option<oneshot::Sender<Error>>,
}

/// The receiver gets the refusal of a body that was silent for `patience`. Its handler sees only a broken body.
pub fn watch(body: &mut Body, patience: Duration) -> Option<oneshot::Receiver<Error>> {
    if body.is_end_stream() {
        return None;
    }
    let (silenced, refusal) = oneshot::channel();
    let unread = Unread { rest: Some(std::mem::take(body).into_data_stream()), silenced: Some(silenced) };
    let chunks = stream::unfold(unread, move |mut unread| async move {
        let chunk = timeout(patience, unread.rest.as_mut()?.next()).await.unwrap_or_else(|elapsed| {
            let message = format!("No more of the request's body came for {} seconds.", patience.as_secs());
            _ = unread.silenced.take()?.send(Error::new(ErrorCode::InvalidInput, message));
            Some(Err(axum::Error::new(elapsed)))
        });
        if !matches!(chunk, Some(Ok(_))) {
            unread.rest = None;
        }
        Some((chunk?, unread))
    });
    *body = Body::from_stream(chunks.fuse());
    Some(refusal)
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(mut rest) = self.rest.take() {
            tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = rest.next().await {} }));
        }
    }
}
