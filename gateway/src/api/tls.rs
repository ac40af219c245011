//! The port where runners join over TLS.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::server::TlsStream;

const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

pub struct RunnerPort {
    pub listener: std::net::TcpListener,
    pub tls: ServerConfig,
}

type Accepted = (TlsStream<TcpStream>, SocketAddr);

/// Each handshake is a task of its own, so that a slow one keeps nobody waiting.
pub struct TlsListener {
    tcp: TcpListener,
    timeout: Duration,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<Accepted>>,
}

impl TlsListener {
    pub fn new(RunnerPort { listener, tls }: RunnerPort, timeout: Duration) -> io::Result<Self> {
        Ok(Self {
            tcp: listener.try_into()?,
            timeout,
            acceptor: Arc::new(tls).into(),
            handshakes: JoinSet::new(),
        })
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> Accepted {
        loop {
            tokio::select! {
                (connection, peer) = Listener::accept(&mut self.tcp) => {
                    terret_http::prepare(&connection, self.timeout);
                    self.handshakes.spawn(shake_hands(self.acceptor.clone(), connection, peer));
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = ended {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}

async fn shake_hands(acceptor: TlsAcceptor, connection: TcpStream, peer: SocketAddr) -> Option<Accepted> {
    let shaken = tokio::time::timeout(HANDSHAKE_PATIENCE, acceptor.accept(connection)).await;
    let shaken = shaken.map_err(io::Error::from).flatten();
    Some((shaken.inspect_err(|error| tracing::debug!(%peer, %error, "a TLS handshake failed")).ok()?, peer))
}
