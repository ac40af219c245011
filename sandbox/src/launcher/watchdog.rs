//! Watches memory and disk from a thread, so that a long measurement never delays a stop.

use std::{
    io::{self, PipeReader},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use rustix::process::getpid;

use super::disk::Quota;
use crate::{Exit, procfs};

pub const INTERVAL: Duration = Duration::from_secs(1);
/// Between fork and exec a child seems to double its parent's memory, so an excess must last this long.
const CONFIRMATION: Duration = Duration::from_millis(100);

/// Readable once it has a verdict.
pub struct Watchdog {
    finished: PipeReader,
    thread: JoinHandle<Exit>,
    dismissed: Arc<AtomicBool>,
}

impl Watchdog {
    pub fn start(memory_bytes: u64, mut quota: Quota) -> io::Result<Self> {
        let (finished, running) = io::pipe()?;
        let dismissed = Arc::clone(&quota.dismissed);
        let thread = thread::Builder::new().spawn(move || {
            let _running = running;
            while !quota.dismissed.load(Ordering::Relaxed) {
                let usage = Usage::sample();
                if quota.is_exceeded(usage.cpu_ticks) {
                    return Exit::DiskLimit;
                }
                if usage.memory_bytes > memory_bytes {
                    thread::sleep(CONFIRMATION);
                    if Usage::sample().memory_bytes > memory_bytes {
                        return Exit::MemoryLimit;
                    }
                }
                thread::park_timeout(INTERVAL);
            }
            Exit::Stopped
        })?;
        Ok(Self { finished, thread, dismissed })
    }

    /// Ends its thread, and gives its verdict if it has one.
    pub fn finish(self) -> Exit {
        self.dismissed.store(true, Ordering::Relaxed);
        self.thread.thread().unpark();
        self.thread.join().unwrap_or(Exit::Stopped)
    }
}

impl AsFd for Watchdog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.finished.as_fd()
    }
}

struct Usage {
    memory_bytes: u64,
    cpu_ticks: u64,
}

impl Usage {
    fn sample() -> Self {
        let mut usage = Self { memory_bytes: 0, cpu_ticks: procfs::cpu_ticks(getpid()).reaped };
        procfs::for_each_descendant(|process| {
            let ticks = procfs::cpu_ticks(process.pid);
            usage.memory_bytes += process.memory_bytes();
            usage.cpu_ticks += ticks.own + ticks.reaped;
        });
        usage
    }
}
