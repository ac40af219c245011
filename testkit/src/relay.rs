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

#[derive(Clone, Copy)]
struct Route {
    target: u16,
    cut: Option<Cut>,
}

pub struct Relay {
    pub port: u16,
    /// Each open connection is a receiver.
    route: Arc<watch::Sender<Route>>,
    _server: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let route = Arc::new(watch::Sender::new(Route { target, cut: None }));
        let shared = route.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                connections.spawn(carry(listener.accept().await.unwrap().0, shared.subscribe()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, route, _server: AbortOnDropHandle::new(server) }
    }

    /// Returns how many connections were open.
    pub async fn cut(&self, how: Cut) -> usize {
        let open = self.route.receiver_count();
        self.route.send_modify(|route| route.cut = Some(how));
        if how == Cut::Reset {
            self.route.closed().await;
        }
        open
    }

    pub fn heal(&self) {
        self.route.send_modify(|route| route.cut = None);
    }

    /// Takes new connections to another port.
    pub fn aim_at(&self, target: u16) {
        self.route.send_modify(|route| route.target = target);
    }

    /// The same, and resets those that it has.
    pub async fn redirect(&self, target: u16) {
        self.cut(Cut::Reset).await;
        self.route.send_replace(Route { target, cut: None });
    }
}

async fn carry(mut near: TcpStream, mut route: watch::Receiver<Route>) {
    let target = route.borrow().target;
    let copy = async {
        let mut far = TcpStream::connect(("127.0.0.1", target)).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    let mut copy = Box::pin(copy);
    loop {
        let cut = route.borrow_and_update().cut;
        if cut == Some(Cut::Reset) {
            break;
        }
        tokio::select! {
            biased;
            changed = route.changed() => if changed.is_err() { break },
            _ = &mut copy, if cut.is_none() => return,
        }
    }
    drop(copy);
    _ = rustix::net::sockopt::set_socket_linger(&near, Some(std::time::Duration::ZERO));
}
