//! How much of the network a program gets.

use serde::{Deserialize, Serialize};

use crate::{namespace::Namespace, policy, sockets};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Network {
    Open,
    /// Only this TCP port of the host's 127.0.0.1.
    OnlyPort(u16, Fence),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fence {
    /// The program has a loopback of its own and no other interface.
    Namespace,
    /// Its rules name ports and not addresses, so the port stays open on every host.
    Landlock,
}

impl Fence {
    /// Whether this process can put it up.
    pub fn is_available(self) -> bool {
        match self {
            Self::Namespace => Namespace::create(0).is_ok(),
            Self::Landlock => policy::restricts_tcp() && sockets::can_filter(),
        }
    }
}

impl Network {
    /// The one port that is open, if that is the fence.
    pub(crate) fn port_behind(self, wanted: Fence) -> Option<u16> {
        match self {
            Self::OnlyPort(port, fence) if fence == wanted => Some(port),
            _ => None,
        }
    }
}
