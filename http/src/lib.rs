//! Serves HTTP/1 to clients that may go silent or stop reading. `axum::serve` would wait on them for ever.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use axum::serve::{Listener, ListenerExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};

/// Longer than common proxies and clients keep an idle connection, so that they are the ones to close it.
pub const DEFAULT_TIMEOUT_SECONDS: u16 = 120;

/// The kernel will end the connection once its peer has taken nothing of what is waiting for `timeout`.
pub fn prepare(connection: &TcpStream, timeout: Duration) {
    _ = connection.set_nodelay(true);
    _ = rustix::net::sockopt::set_tcp_user_timeout(connection, timeout.as_millis() as u32);
}

pub fn dropping_stalled(listener: TcpListener, timeout: Duration) -> impl Listener<Addr = SocketAddr> {
    listener.tap_io(move |connection| prepare(connection, timeout))
}

/// Closes a connection that takes longer than `timeout` to bring its next request's headers. Once `draining`
/// is cancelled it closes the port, and returns when the open requests have been answered.
pub async fn serve<S>(mut listener: impl Listener, service: S, timeout: Duration, draining: CancellationToken)
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    let service = service.map_request(|request: Request<Incoming>| request.map(Body::new));
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(timeout);
    let connections = TaskTracker::new();
    while let Some((io, _)) = draining.run_until_cancelled(listener.accept()).await {
        let connection = server.serve_connection(TokioIo::new(io), TowerToHyperService::new(service.clone()));
        // A token of its own, since each poll of a shared one takes the same lock.
        let draining = draining.child_token();
        connections.spawn(async move {
            let mut connection = pin!(connection.with_upgrades());
            if draining.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
            }
        });
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}
