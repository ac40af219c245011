//! Markers that agents send as datagrams. They are outside every workspace, so no restore can hide a second run, and
//! without root a session can write to no file that a test could share.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use crate::{eventually, isolate_network};

/// A socket keeps a few hundred datagrams, and no test sends as many in this time.
const DRAIN_INTERVAL: Duration = Duration::from_millis(50);

pub struct Ledger(Arc<Book>);

struct Book {
    socket: UdpSocket,
    markers: Mutex<Vec<String>>,
}

impl Book {
    fn drain(&self) -> MutexGuard<'_, Vec<String>> {
        let (mut markers, mut datagram) = (self.markers.lock().unwrap(), [0; 256]);
        while let Ok(length) = self.socket.recv(&mut datagram) {
            markers.push(String::from_utf8_lossy(&datagram[..length]).trim_end().to_owned());
        }
        markers
    }
}

impl Default for Ledger {
    fn default() -> Self {
        isolate_network();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let book = Arc::new(Book { socket, markers: Mutex::default() });
        let open = Arc::downgrade(&book);
        thread::spawn(move || {
            while open.upgrade().inspect(|book| drop(book.drain())).is_some() {
                thread::sleep(DRAIN_INTERVAL);
            }
        });
        Self(book)
    }
}

impl Ledger {
    /// A shell command that appends one word.
    pub fn append(&self, marker: &str) -> String {
        format!("bash -c 'echo {marker} >/dev/udp/127.0.0.1/{}'", self.0.socket.local_addr().unwrap().port())
    }

    pub fn markers(&self) -> Vec<String> {
        self.0.drain().clone()
    }

    pub fn count(&self, marker: &str) -> usize {
        self.markers().iter().filter(|line| *line == marker).count()
    }

    pub async fn until(&self, marker: &str) {
        eventually(marker, async || (self.count(marker) > 0).then_some(())).await;
    }
}
