//! The one port that Terret publishes: the web app, and a streaming proxy for the API on its origin.

mod pages;
mod websocket;

use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::uri::{Authority, Scheme};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, Version};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use terret_protocol::UHP_VERSION;
use terret_protocol::error::{ErrorBody, ErrorCode, ErrorEnvelope};
use terret_protocol::internal;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Headers that describe one connection rather than the message.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-authorization", "te", "trailer", "transfer-encoding", "upgrade"];

#[derive(Clone)]
struct Proxy {
    gateway: Authority,
    client: Client<HttpConnector, Body>,
}

/// `gateway` is the gateway's host and port. Once `draining` is cancelled it closes the port, and returns when
/// the open requests have been answered.
pub async fn serve(
    listener: TcpListener,
    gateway: Authority,
    timeout: Duration,
    draining: CancellationToken,
) {
    if let Some(reason) = pages::MISSING {
        tracing::warn!("Terret was built without its web console: {reason}");
    }
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut client = Client::builder(TokioExecutor::new());
    // A request would be lost on a connection that the gateway is just closing as idle.
    client.pool_timer(TokioTimer::new()).pool_idle_timeout(timeout / 2);
    let router =
        Router::new().fallback(forward).with_state(Proxy { gateway, client: client.build(connector) });
    terret_http::serve(terret_http::dropping_stalled(listener, timeout), router, timeout, draining).await
}

async fn forward(State(proxy): State<Proxy>, mut request: Request) -> Response {
    let target =
        request.uri().path_and_query().filter(|target| !target.path().starts_with(internal::PREFIX)).cloned();
    let uri = target.map(|target| {
        Uri::builder().scheme(Scheme::HTTP).authority(proxy.gateway).path_and_query(target).build()
    });
    let Some(Ok(uri)) = uri else {
        return refusal(ErrorCode::EndpointNotFound, "There is no such endpoint; /openapi.json lists them.");
    };
    if let Some(page) = pages::answer(&request) {
        return page;
    }
    *request.uri_mut() = uri;
    // nginx speaks HTTP/1.0 to us by default, which would cost a new connection for each request.
    *request.version_mut() = Version::HTTP_11;
    let upgrade = websocket::asked_for(&mut request);
    strip_hop_by_hop(request.headers_mut());
    if upgrade.is_some() {
        websocket::name_upgrade(request.headers_mut());
    }

    let is_read = request.method().is_safe();
    match proxy.client.request(request).await {
        Ok(mut response) => {
            strip_hop_by_hop(response.headers_mut());
            if let Some(client) = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
                websocket::name_upgrade(response.headers_mut());
                tokio::spawn(websocket::join(client, hyper::upgrade::on(&mut response)));
            }
            response.map(Body::new)
        }
        Err(error) => {
            tracing::warn!(?error, "the gateway did not answer");
            let mut response = refusal(ErrorCode::GatewayUnreachable, "The gateway did not answer.");
            // A task may have been accepted, and an SDK that repeated the request would run it twice.
            if !is_read && !error.is_connect() {
                response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            }
            response
        }
    }
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

fn refusal(code: ErrorCode, message: &str) -> Response {
    let status = StatusCode::from_u16(code.status()).unwrap_or(StatusCode::BAD_GATEWAY);
    (status, [("uhp-version", UHP_VERSION)], Json(ErrorEnvelope { error: ErrorBody::new(code, message) }))
        .into_response()
}
