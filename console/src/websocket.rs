//! Passes a WebSocket through as bytes. No other upgrade is let by, since it could carry requests past the proxy.

use axum::extract::Request;
use axum::http::header::{CONNECTION, UPGRADE};
use axum::http::{HeaderMap, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

const PROTOCOL: &str = "websocket";

/// The client's connection, once it has been answered with a 101.
pub fn asked_for(request: &mut Request) -> Option<OnUpgrade> {
    let is_asked = request.headers().get(UPGRADE)?.as_bytes().eq_ignore_ascii_case(PROTOCOL.as_bytes());
    is_asked.then(|| hyper::upgrade::on(request))
}

pub fn name_upgrade(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static(PROTOCOL));
}

pub async fn join(client: OnUpgrade, gateway: OnUpgrade) {
    let Ok((client, gateway)) = tokio::try_join!(client, gateway) else { return };
    let (mut from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (mut from_gateway, mut to_gateway) = tokio::io::split(TokioIo::new(gateway));
    let upstream = async {
        _ = tokio::io::copy(&mut from_client, &mut to_gateway).await;
        _ = tokio::io::AsyncWriteExt::shutdown(&mut to_gateway).await;
        std::future::pending().await
    };
    // The gateway decides when it is over, since it notices a client that has vanished.
    tokio::select! {
        _ = tokio::io::copy(&mut from_gateway, &mut to_client) => {}
        () = upstream => {}
    }
}
