//! Server-sent events. Only `data:` frames and comments are sent: an `id:` line before a keep-alive
//! crashes the OpenAI Python SDK.

use std::sync::LazyLock;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use tokio::time::Instant;

use crate::Gateway;
use crate::access::Caller;
use crate::error::Result;

/// Moves a time back by less than half a second, so that silent streams wake together rather than one by one.
fn on_the_beat(time: Instant) -> Instant {
    const BEAT_NANOS: u128 = 500_000_000;
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    time - Duration::from_nanos((time.duration_since(*ORIGIN).as_nanos() % BEAT_NANOS) as u64)
}

impl Gateway {
    /// Sends `frames` until they end or the caller's key is revoked.
    pub(super) fn event_stream(
        &self,
        caller: &Caller,
        frames: impl Stream<Item = Result<String>> + Send + 'static,
    ) -> Response {
        let silence = Duration::from_secs(self.limits.keep_alive_seconds.get().into());
        let frames = Box::pin(frames.take_until(self.revocation(caller)));
        let body = stream::unfold(frames, move |mut frames| async move {
            let next = tokio::time::timeout_at(on_the_beat(Instant::now() + silence), frames.next()).await;
            let frame = next.unwrap_or_else(|_| Some(Ok(": keep-alive\n\n".into())))?;
            Some((frame.inspect_err(|error| tracing::error!(%error, "a stream broke off")), frames))
        });
        let headers = [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-cache, no-transform")];
        // nginx holds a proxied answer back until its buffer fills, unless it is told not to.
        (headers, [("x-accel-buffering", "no")], Body::from_stream(body)).into_response()
    }
}
