//! A TCP relay whose connections a test can cut.

use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Every connection is reset, new ones too.
    Reset,
    /// Nothing passes, and neither end is told. What was sent arrives when the relay is healed.
    Silence,
}

pub struct Relay {
    pub port: u16,
    cut: Arc<watch::Sender<Option<Cut>>>,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, cut) = (listener.local_addr().unwrap().port(), Arc::new(watch::Sender::new(None)));
        let state = cut.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(carry(listener.accept().await.unwrap().0, target, state.subscribe()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, cut, _server: AbortOnDropHandle::new(server) }
    }

    /// Returns how many connections were open.
    pub fn cut(&self, how: Cut) -> usize {
        self.cut.send_replace(Some(how));
        self.cut.receiver_count()
    }

    pub fn heal(&self) {
        self.cut.send_replace(None);
    }
}

async fn carry(mut near: TcpStream, target: u16, mut cut: watch::Receiver<Option<Cut>>) {
    let copy = async {
        let mut far = TcpStream::connect(("127.0.0.1", target)).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    let mut copy = Box::pin(copy);
    loop {
        let now = *cut.borrow_and_update();
        if now == Some(Cut::Reset) {
            break;
        }
        tokio::select! {
            biased;
            changed = cut.changed() => if changed.is_err() { break },
            _ = &mut copy, if now.is_none() => return,
        }
    }
    drop(copy);
    _ = rustix::net::sockopt::set_socket_linger(&near, Some(std::time::Duration::ZERO));
}
