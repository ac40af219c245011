//! Cleans up after released uids, many at a time. One search of the shared directories costs the same for a
//! thousand uids as for one, and can cost more than a whole task.

use std::{
    io,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// It rests this many times as long as it worked.
const REST_FACTOR: u32 = 50;
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(10);
/// Each uid of a batch takes a descriptor.
const MAX_BATCH: usize = 900;

/// Dropping it blocks until it has done what it was given.
pub struct Janitor {
    released: Sender<Option<u32>>,
    thread: Option<JoinHandle<()>>,
}

impl Janitor {
    /// `tidy` is first called with no uid.
    pub fn start(tidy: impl Fn(&[u32]) + Send + 'static) -> io::Result<Self> {
        let (released, received) = mpsc::channel();
        let thread = thread::Builder::new().name("janitor".into()).spawn(move || work(&received, tidy))?;
        Ok(Self { released, thread: Some(thread) })
    }

    pub fn take(&self, uid: u32) {
        let _ = self.released.send(Some(uid));
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.released.send(None);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn work(released: &Receiver<Option<u32>>, tidy: impl Fn(&[u32])) {
    let mut batch = Vec::new();
    loop {
        let started = Instant::now();
        tidy(&std::mem::take(&mut batch));
        let rested = Instant::now() + (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, LONGEST_REST);
        while batch.len() < MAX_BATCH {
            let next = match batch.is_empty() {
                true => released.recv().map_err(RecvTimeoutError::from),
                false => released.recv_timeout(rested.saturating_duration_since(Instant::now())),
            };
            match next {
                Ok(Some(uid)) => batch.push(uid),
                Err(RecvTimeoutError::Timeout) => break,
                _ => return tidy(&batch),
            }
        }
    }
}
