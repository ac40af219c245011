//! Starts launchers, and keeps those that are done for a moment: starting one costs more than the rest of a launch.

use std::{
    ffi::OsString,
    io,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::Stdio,
    sync::{Mutex, PoisonError},
};

use crate::wire;

const MAX_IDLE: usize = 256;

#[derive(Debug)]
pub struct Launchers {
    program: OsString,
    args: Vec<OsString>,
    /// The latest is last. Some have left since.
    idle: Mutex<Vec<Launcher>>,
}

/// The socket on which it is given work. It leaves when that closes.
#[derive(Debug)]
pub struct Launcher(UnixStream);

impl Launchers {
    pub fn new(program: OsString, args: Vec<OsString>) -> Self {
        Self { program, args, idle: Mutex::default() }
    }

    pub fn employ(&self, descriptors: &[BorrowedFd<'_>]) -> io::Result<Launcher> {
        let next_idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let accepts = |launcher: &Launcher| wire::send_descriptors(&launcher.0, descriptors).is_ok();
        if let Some(launcher) = std::iter::from_fn(next_idle).find(accepts) {
            return Ok(launcher);
        }
        let (ours, theirs) = UnixStream::pair()?;
        wire::send_descriptors(&ours, descriptors)?;
        let mut process = tokio::process::Command::new(&self.program)
            .args(&self.args)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            // Signals meant for the runner's group, a terminal's among them, must spare the launcher.
            .process_group(0)
            .spawn()?;
        tokio::spawn(async move { process.wait().await });
        Ok(Launcher(ours))
    }

    /// For one that has no descendant left.
    pub fn take_back(&self, launcher: Launcher) {
        let mut idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() == MAX_IDLE {
            idle.remove(0);
        }
        idle.push(launcher);
    }
}
