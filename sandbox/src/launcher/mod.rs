//! The process between the runner and a program. It keeps its privileges, inherits every orphan of the
//! program, and is done only when it has no descendant left. It may then be given another program.

mod confine;
mod disk;
mod family;
mod watchdog;

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::ExitCode,
    time::Instant,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    net::{Shutdown, shutdown},
};

use self::{family::Family, watchdog::Watchdog};
use crate::{
    Exit, Fence, sys,
    wire::{self, Failure, Plan, Report, Step},
};

/// How long it waits for another program.
const LINGER: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

/// Runs the launcher. Call it first thing, while the process has a single thread.
pub fn launcher_main() -> ExitCode {
    let mut descriptors = match wire::receive_descriptors(io::stdin()) {
        Ok(descriptors) => descriptors,
        Err(error) => {
            eprintln!("the launcher takes its instructions from a runner, and got none: {error}");
            return ExitCode::FAILURE;
        }
    };
    while serve(descriptors) {
        match next_descriptors() {
            Ok(next) => descriptors = next,
            Err(_) => return ExitCode::SUCCESS,
        }
    }
    ExitCode::FAILURE
}

fn next_descriptors() -> io::Result<Vec<OwnedFd>> {
    // A signal that stayed pending would stop the next program.
    sys::reset_signals()?;
    let runner = io::stdin();
    if retry_on_intr(|| poll(&mut [PollFd::new(&runner, PollFlags::IN)], Some(&LINGER)))? == 0 {
        // What was sent before this is still received, and a later send fails, so no work is lost.
        shutdown(&runner, Shutdown::Read)?;
    }
    wire::receive_descriptors(runner)
}

/// Runs one program, and returns with a single thread again. False if it could not be started.
fn serve(descriptors: Vec<OwnedFd>) -> bool {
    let mut descriptors = descriptors.into_iter();
    let Some(channel) = descriptors.next().map(UnixStream::from) else { return false };
    let mut watchdog = None;
    let ran = run(&channel, &mut descriptors, &mut watchdog);
    // The uid's lock, held until the last descendant is gone.
    drop(descriptors);
    let went_well = ran.is_ok();
    report(&channel, &ran.map_or_else(Report::Failed, Report::Ended));
    drop(channel);
    watchdog.map(Watchdog::finish);
    went_well
}

fn report(mut channel: &UnixStream, report: &Report) {
    // If the runner is gone, the channel's end says so too.
    let _ = wire::line(report).and_then(|line| channel.write_all(&line));
}

fn run(
    channel: &UnixStream,
    descriptors: &mut impl Iterator<Item = OwnedFd>,
    slot: &mut Option<Watchdog>,
) -> Result<Exit, Failure> {
    let stdio: Vec<_> = descriptors.take(3).collect();
    let stdio = stdio.try_into().map_err(|_| "too few arrived").step("receive the pipes")?;
    let mut line = String::new();
    BufReader::new(channel).read_line(&mut line).step("read the command")?;
    let plan: Plan = serde_json::from_str(&line).step("decode the command")?;
    let namespace =
        plan.network.port_behind(Fence::Namespace).map(|_| descriptors.next().ok_or("none arrived"));
    let namespace = namespace.transpose().step("receive the network namespace")?;

    // Dropped on every way out of this function, which ends the descendants.
    let mut family = Family::found().step("become a subreaper")?;
    let quota = disk::Quota::measure(&plan).step("measure the session directory")?;
    let program = confine::spawn(&plan, stdio, namespace)?;
    report(channel, &Report::Started);

    let mut quota = Some(quota);
    let first_look = Instant::now() + watchdog::INTERVAL;
    loop {
        // A program that is done sooner costs no thread.
        let wait =
            Timespec::try_from(first_look.saturating_duration_since(Instant::now())).unwrap_or_default();
        if let Some(quota) = quota.take_if(|_| wait == Timespec::default()) {
            *slot = Some(Watchdog::start(plan.limits.memory_bytes, quota).step("start the watchdog")?);
        }
        let watchdog = slot.as_ref().map_or(channel.as_fd(), Watchdog::as_fd);
        let mut sources = [family.as_fd(), watchdog, channel.as_fd()]
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        retry_on_intr(|| poll(&mut sources, quota.is_some().then_some(&wait)))
            .step("wait for the program")?;
        let [signalled, over_limit, hung_up] = sources.map(|source| !source.revents().is_empty());
        let terminated = signalled && family.next_signal().step("read a signal")? != libc::SIGCHLD;
        if let Some(status) = family.reap(program) {
            return Ok(status.into());
        } else if over_limit {
            return Ok(slot.take().map_or(Exit::Stopped, Watchdog::finish));
        } else if terminated || hung_up {
            return Ok(Exit::Stopped);
        }
    }
}
