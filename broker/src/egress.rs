//! The HTTP proxy through which a session reaches the hosts that its harness lists.

use std::io;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CONNECTION, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, stream};
use hyper_util::rt::TokioIo;
use terret_mcp::{Error, Guard};
use terret_protocol::egress::HostRule;
use terret_protocol::secret::sha256_hex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use url::Host;

use crate::meter::Task;

/// Each costs the runner descriptors. Further ones wait.
const MAX_CONNECTIONS: usize = 128;
const NO_TASK: &str = "no task is running, so this token reaches no host";
/// Headers that describe one connection rather than the message.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What one pass may reach.
pub struct Hosts {
    guard: Guard,
    rules: Vec<HostRule>,
    places: Arc<Semaphore>,
}

/// What a pass has: its hosts, and its latest task.
type WayOut = (Option<Arc<Hosts>>, Option<Arc<Task>>);

/// A connection's right to be open.
struct Lease {
    task_ended: CancellationToken,
    _place: Option<OwnedSemaphorePermit>,
}

impl Hosts {
    pub fn new(guard: &Guard, rules: &[HostRule]) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Arc::new(Self { guard: guard.clone(), rules: rules.to_vec(), places })
    }
}

pub fn is_for_proxy(request: &Request) -> bool {
    request.method() == Method::CONNECT || request.uri().authority().is_some()
}

/// The token is the password, with any user name.
pub fn token_digest(request: &Request) -> Option<String> {
    let (scheme, encoded) = request.headers().get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let login = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    scheme.eq_ignore_ascii_case("basic").then_some(sha256_hex(login.split_once(':')?.1))
}

/// `pass` is None unless the request's token is known.
pub async fn serve(pass: Option<WayOut>, request: Request) -> Response {
    let Some((hosts, task)) = pass else {
        // Some clients, git among them, send their password only once they are asked.
        let refusal =
            refusal(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "the token is missing, unknown or revoked");
        return ([(PROXY_AUTHENTICATE, "Basic realm=\"terret\"")], refusal).into_response();
    };
    let Some(task_ended) = task.map(|task| task.ended.clone()) else {
        return refusal(StatusCode::FORBIDDEN, NO_TASK);
    };
    let Some((host, port)) = destination(&request) else {
        return refusal(
            StatusCode::BAD_REQUEST,
            "send CONNECT with a host and port, or a request for an http URL",
        );
    };
    let Some(hosts) = hosts.filter(|hosts| hosts.rules.iter().any(|rule| rule.allows(&host, port))) else {
        return refusal(StatusCode::FORBIDDEN, &format!("this harness's egress does not list {host}:{port}"));
    };
    let answer = async {
        let _place = hosts.places.clone().acquire_owned().await.ok();
        let lease = Lease { task_ended: task_ended.clone(), _place };
        match *request.method() {
            Method::CONNECT => tunnel(&hosts.guard, &host, port, request, lease).await,
            _ => forward(&hosts.guard, &host, port, request, lease).await,
        }
    };
    match task_ended.run_until_cancelled(answer).await {
        Some(Ok(response)) => response,
        Some(Err(error @ Error::RefusedAddress)) => refusal(StatusCode::FORBIDDEN, &error.to_string()),
        Some(Err(error)) => refusal(StatusCode::BAD_GATEWAY, &error.to_string()),
        None => refusal(StatusCode::FORBIDDEN, NO_TASK),
    }
}

fn destination(request: &Request) -> Option<(Host, u16)> {
    let uri = request.uri();
    let port = match uri.scheme_str() {
        None if request.method() == Method::CONNECT => uri.port_u16()?,
        Some("http") => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    Some((Host::parse(uri.host()?).ok()?, port))
}

async fn tunnel(
    guard: &Guard,
    host: &Host,
    port: u16,
    request: Request,
    lease: Lease,
) -> Result<Response, Error> {
    let mut server = guard.connect(host, port).await?;
    _ = server.set_nodelay(true);
    let carry = async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
    };
    tokio::spawn(async move {
        lease.task_ended.run_until_cancelled(carry).await;
        drop(lease);
    });
    Ok(StatusCode::OK.into_response())
}

async fn forward(
    guard: &Guard,
    host: &Host,
    port: u16,
    request: Request,
    lease: Lease,
) -> Result<Response, Error> {
    let (mut head, body) = request.into_parts();
    strip_hop_by_hop(&mut head.headers);
    // Both are made from what was checked, or they could name another site.
    head.headers.remove(HOST);
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let url = format!("http://{host}:{port}{}{query}", head.uri.path());
    let mut outbound = guard.request(head.method, &url)?.headers(head.headers);
    if !body.is_end_stream() {
        outbound = outbound.body(reqwest::Body::wrap_stream(body.into_data_stream()));
    }
    let answer = outbound.send().await.map_err(Guard::classify)?;

    let (status, mut headers) = (answer.status(), answer.headers().clone());
    strip_hop_by_hop(&mut headers);
    let chunks = stream::try_unfold((answer.bytes_stream().boxed(), lease), async |(mut chunks, lease)| {
        // An error, so that a body that was cut off does not pass for a whole one.
        let next = lease
            .task_ended
            .run_until_cancelled(chunks.next())
            .await
            .ok_or_else(|| io::Error::other(NO_TASK))?;
        io::Result::Ok(next.transpose().map_err(io::Error::other)?.map(|chunk| (chunk, (chunks, lease))))
    });
    Ok((status, headers, Body::from_stream(chunks)).into_response())
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

fn refusal(status: StatusCode, reason: &str) -> Response {
    tracing::debug!(reason, "refused to be a proxy");
    (status, [(CONNECTION, "close")], format!("Terret: {reason}\n")).into_response()
}
