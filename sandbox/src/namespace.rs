//! A network namespace whose only way out is one port, which the runner relays to the host's loopback.

use std::{
    fs::File,
    io,
    net::Ipv4Addr,
    os::fd::{AsFd, BorrowedFd},
    time::Duration,
};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::sys;

/// Each costs the runner descriptors. Further ones wait.
const MAX_CONNECTIONS: usize = 256;
/// Running out of descriptors must not become a busy loop.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Namespace {
    handle: File,
    /// A socket stays in the namespace that it was made in, whoever holds it.
    listener: std::net::TcpListener,
}

/// Dropping it cuts the connections.
#[derive(Debug)]
pub struct Relay {
    _serving: JoinSet<()>,
}

impl Namespace {
    pub fn create(port: u16) -> io::Result<Self> {
        let inside = move || {
            sys::enter_new_network()?;
            let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            sys::raise_loopback(listener.as_fd())?;
            Ok(Self { handle: File::open("/proc/thread-self/ns/net")?, listener })
        };
        // On a thread that ends, so that none of the runner's stays inside.
        std::thread::Builder::new().spawn(inside)?.join().map_err(|_| io::Error::other("it panicked"))?
    }

    pub fn relay(self) -> io::Result<Relay> {
        let port = self.listener.local_addr()?.port();
        self.listener.set_nonblocking(true)?;
        let mut serving = JoinSet::new();
        serving.spawn(serve(TcpListener::from_std(self.listener)?, port));
        Ok(Relay { _serving: serving })
    }
}

impl AsFd for Namespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }
}

async fn serve(listener: TcpListener, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((inside, _)) => drop(connections.spawn(carry(inside, port))),
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn carry(mut inside: TcpStream, port: u16) -> io::Result<()> {
    let mut outside = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    inside.set_nodelay(true)?;
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}
