//! What every request goes through: its id, path prefixes, the protocol version, the error envelope
//! and what is logged and measured.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use axum::Json;
use axum::extract::{MatchedPath, Request};
use axum::http::header::{CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use terret_protocol::error::{ErrorCode, ErrorEnvelope};
use terret_protocol::id::RequestId;
use terret_protocol::{UHP_VERSION, UHP_VERSIONS};
use terret_telemetry::{TRACEPARENT, continue_trace, describe_request};
use tracing::Instrument;

use super::buffers::Owner;
use super::{App, incoming};
use crate::Gateway;
use crate::error::{Error, Parts};

const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const OUTAGE_PAUSE: Duration = Duration::from_secs(2);

/// The harness named by a `/{harness_id}/v1/...` path.
#[derive(Clone)]
pub struct HarnessInPath(pub String);

/// Only the edge knows the request's id, so an error travels there to be rendered.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = StatusCode::INTERNAL_SERVER_ERROR.into_response();
        response.extensions_mut().insert(self);
        response
    }
}

/// Only the router knows which route a request took, so that travels to the edge too.
pub async fn name_route(route: Option<MatchedPath>, mut response: Response) -> Response {
    if let Some(route) = route {
        response.extensions_mut().insert(route);
    }
    response
}

pub async fn handle(gateway: App, mut request: Request, next: Next) -> Response {
    let silence = incoming::watch(request.body_mut(), gateway.limits.client_timeout());
    let (id, started, method) = (RequestId::generate(), Instant::now(), request.method().clone());
    strip_prefixes(&mut request);
    let path = loggable(request.uri().path());
    let is_probe = matches!(path.as_str(), "/healthz" | "/readyz" | "/metrics");
    let span = if is_probe {
        tracing::info_span!("probe", id = %id)
    } else {
        let span = tracing::info_span!("request", id = %id, tenant = tracing::field::Empty);
        continue_trace(span, request.headers().get(TRACEPARENT).and_then(|parent| parent.to_str().ok()))
    };

    let version = served_version(request.headers());
    let mut response = match version {
        None => {
            let message = format!("This server speaks UHP {}.", UHP_VERSIONS.join(", "));
            Error::new(ErrorCode::UnsupportedProtocolVersion, message)
                .with("supported", UHP_VERSIONS.to_vec())
                .into_response()
        }
        Some(_) => answer(&gateway, request, next).instrument(span.clone()).await,
    };

    let _entered = span.enter();
    let route = response.extensions_mut().remove::<MatchedPath>();
    if let Some(error) = response.extensions_mut().remove::<Error>() {
        let cause = silence.and_then(|mut silence| silence.try_recv().ok());
        response = render(cause.unwrap_or(error), &id, &method, response);
    }
    let headers = response.headers_mut();
    headers.insert("uhp-version", HeaderValue::from_static(version.unwrap_or(UHP_VERSION)));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.extend(
        HeaderValue::from_str(id.as_str())
            .map(|id| (axum::http::HeaderName::from_static("x-request-id"), id)),
    );
    let (status, time) = (response.status().as_u16(), started.elapsed());
    let known_method = METHODS.into_iter().find(|known| method == *known).unwrap_or("other");
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    crate::monitoring::note_request(known_method, route, status, time);
    if !is_probe {
        describe_request(&span, known_method, route, status);
        let ms = time.as_millis() as u64;
        if path.starts_with(terret_protocol::internal::PREFIX) && status < 400 {
            tracing::debug!(%method, path, status, ms, "answered");
        } else {
            tracing::info!(%method, path, status, ms, "answered");
        }
    }
    response
}

async fn answer(gateway: &Gateway, mut request: Request, next: Next) -> Response {
    let (owner, is_safe) = (Owner::default(), request.method().is_safe());
    request.extensions_mut().insert(owner.clone());
    let Ok(answer) = AssertUnwindSafe(next.run(request)).catch_unwind().await else {
        return Error::internal("a handler panicked").into_response();
    };
    let route = answer.extensions().get::<MatchedPath>().cloned();
    match gateway.buffers.count_answer(&owner, answer, is_safe).await {
        Ok(answer) => answer,
        Err(refusal) => name_route(route, refusal.into_response()).await,
    }
}

/// None if the request names a version that is not served.
pub fn served_version(headers: &HeaderMap) -> Option<&'static str> {
    let Some(asked) = headers.get("uhp-version") else { return Some(UHP_VERSION) };
    UHP_VERSIONS.into_iter().find(|version| asked == version)
}

/// A share link's id is its credential.
fn loggable(path: &str) -> String {
    match path.find(super::shares::PATH) {
        Some(at) => format!("{}{}[link]", &path[..at], super::shares::PATH),
        None => terret_protocol::text::prefix(path, 512).to_owned(),
    }
}

fn render(error: Error, request: &RequestId, method: &Method, carrier: Response) -> Response {
    let Parts { code, body, retry_after, cause } = error.into_parts();
    if let Some(cause) = cause {
        tracing::error!(cause, "request failed");
    }
    let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let mut response =
        (status, Json(ErrorEnvelope { error: body.with("request_id", request.as_str()) })).into_response();
    let headers = response.headers_mut();
    // Such as `Allow`, which the router adds to a 405.
    headers.extend(carrier.into_parts().0.headers.into_iter().filter_map(|(name, value)| {
        name.filter(|name| name != axum::http::header::CONTENT_LENGTH).map(|name| (name, value))
    }));
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    let is_outage = code == ErrorCode::StorageUnavailable && method.is_safe();
    match retry_after.or(is_outage.then_some(OUTAGE_PAUSE)) {
        Some(wait) => _ = headers.insert(RETRY_AFTER, (wait.as_secs_f64().ceil() as u64).max(1).into()),
        // The OpenAI SDKs repeat a 409 or a 5xx unasked and with no idempotency key, which could run a task twice.
        None if method == Method::POST => {
            _ = headers.insert("x-should-retry", HeaderValue::from_static("false"))
        }
        None => {}
    }
    response
}

/// Serves the API under `/api/harness` and `/{harness_id}` too, where HarnessRouter's clients look for it.
fn strip_prefixes(request: &mut Request) {
    let Some(target) = request.uri().path_and_query().map(|target| target.as_str()) else { return };
    let rest = target.strip_prefix("/api/harness").filter(|rest| rest.starts_with('/')).unwrap_or(target);
    let (harness, rest) = match rest.find("/v1/") {
        Some(at @ 2..) if !rest[1..at].contains(['/', '?']) && &rest[1..at] != "v1" => {
            (Some(rest[1..at].to_owned()), &rest[at..])
        }
        _ => (None, rest),
    };
    if rest.len() < target.len()
        && rest.starts_with("/v1/")
        && let Ok(uri) = rest.parse()
    {
        *request.uri_mut() = uri;
        if let Some(harness) = harness {
            request.extensions_mut().insert(HarnessInPath(harness));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stripped(target: &str) -> (String, Option<String>) {
        let mut request = Request::get(target).body(Default::default()).unwrap();
        strip_prefixes(&mut request);
        (
            request.uri().to_string(),
            request.extensions().get::<HarnessInPath>().map(|harness| harness.0.clone()),
        )
    }

    #[test]
    fn prefixes_lead_only_to_the_public_api() {
        assert_eq!(stripped("/api/harness/v1/uhp?a=1"), ("/v1/uhp?a=1".into(), None));
        assert_eq!(
            stripped("/api/harness/codex/v1/responses"),
            ("/v1/responses".into(), Some("codex".into()))
        );
        for untouched in
            ["/api/harness/internal/link", "/v1/models/v1/x", "/v1/v1/uhp", "/a/b/v1/uhp", "/a?b=/v1/uhp"]
        {
            assert_eq!(stripped(untouched), (untouched.into(), None));
        }
    }
}
