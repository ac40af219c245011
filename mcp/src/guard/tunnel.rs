//! Plain TCP connections, under the same policy as requests.

use std::net::SocketAddr;

use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use url::Host;

use super::{CONNECT_TIMEOUT, Guard};
use crate::Error;

impl Guard {
    /// Connects to the very addresses that it checked, so a name cannot answer differently the second time.
    pub async fn connect(&self, host: &Host, port: u16) -> Result<TcpStream, Error> {
        let (name, mut addresses): (_, Vec<SocketAddr>) = match host {
            Host::Domain(name) => {
                let found = lookup_host((name.as_str(), port)).await.map_err(|_| Error::Unreachable)?;
                (Some(name.as_str()), found.collect())
            }
            Host::Ipv4(address) => (None, vec![(*address, port).into()]),
            Host::Ipv6(address) => (None, vec![(*address, port).into()]),
        };
        addresses.retain(|address| self.policy.permits(name, address.ip()));
        if addresses.is_empty() {
            return Err(Error::RefusedAddress);
        }
        for address in addresses {
            if let Ok(Ok(stream)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                return Ok(stream);
            }
        }
        Err(Error::Unreachable)
    }
}
