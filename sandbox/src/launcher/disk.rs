//! A session's use of disk, measured less often the more a measurement costs.

use std::{
    collections::HashSet,
    fs::File,
    io,
    os::fd::AsFd,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::fs::{Mode, Stat};

use crate::{leftovers::SHARED_DIRS, tree, wire::Plan};

/// Entries that may be examined for each watchdog interval that has passed.
const BUSY_ENTRIES_PER_INTERVAL: u64 = 25_000;
const IDLE_ENTRIES_PER_INTERVAL: u64 = 250;
/// The least that pass between two measurements of a session that has used no CPU at all.
const STILL_INTERVALS: u64 = 5;
/// About what can be examined in a clock tick. A session is busy once it has used more CPU than a
/// measurement would.
const ENTRIES_PER_CPU_TICK: u64 = 5_000;
/// A session that starts over the limit may grow by this fraction of it, as a CLI writes before it deletes.
const HEADROOM_DIVISOR: u64 = 10;
/// The unit of `st_blocks`. Every entry counts as at least one, since empty files use up inodes.
const BLOCK_BYTES: u64 = 512;

pub struct Quota {
    root: PathBuf,
    uid: Option<u32>,
    limit: u64,
    ceiling: u64,
    pace: Pace,
    /// Set to cut a measurement short.
    pub dismissed: Arc<AtomicBool>,
}

impl Quota {
    pub fn measure(plan: &Plan) -> io::Result<Self> {
        let (root, limit) = (plan.root.clone(), plan.limits.disk_bytes);
        let mut tally = Tally::default();
        // A uid starts with nothing in the shared directories.
        let _ = tally.add_tree(File::open(&root)?, plan.uid, false);
        let pace = Pace { entries: tally.entries, ..Pace::default() };
        Ok(Self {
            root,
            uid: plan.uid,
            limit,
            ceiling: ceiling(limit, tally.bytes),
            pace,
            dismissed: Arc::default(),
        })
    }

    /// Call once per watchdog interval, with the CPU time that the session has used so far.
    pub fn is_exceeded(&mut self, cpu_ticks: u64) -> bool {
        if !self.pace.is_due(cpu_ticks) {
            return false;
        }
        let Ok(root) = File::open(&self.root) else { return false };
        let mut tally = Tally { dismissed: Arc::clone(&self.dismissed), ..Tally::default() };
        tally.add_session(root, self.uid);
        self.pace = Pace { entries: tally.entries, cpu_ticks, intervals: 0 };
        self.ceiling = self.ceiling.min(ceiling(self.limit, tally.bytes));
        tally.bytes > self.ceiling
    }
}

fn ceiling(limit: u64, used: u64) -> u64 {
    if used > limit { used.saturating_add(limit / HEADROOM_DIVISOR) } else { limit }
}

/// The last measurement, and the intervals since.
#[derive(Default)]
struct Pace {
    entries: u64,
    cpu_ticks: u64,
    intervals: u64,
}

impl Pace {
    fn is_due(&mut self, cpu_ticks: u64) -> bool {
        self.intervals += 1;
        let busy = cpu_ticks.abs_diff(self.cpu_ticks) > self.entries / ENTRIES_PER_CPU_TICK;
        let rate = if busy { BUSY_ENTRIES_PER_INTERVAL } else { IDLE_ENTRIES_PER_INTERVAL };
        self.intervals * rate >= self.entries
            && (cpu_ticks != self.cpu_ticks || self.intervals >= STILL_INTERVALS)
    }
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    entries: u64,
    linked: HashSet<(u64, u64)>,
    dismissed: Arc<AtomicBool>,
}

impl Tally {
    /// A tree that changes under the walk can cut it short, and the next measurement makes up for that.
    fn add_session(&mut self, root: File, uid: Option<u32>) {
        let _ = self.add_tree(root, uid, false);
        if uid.is_some() {
            for shared in SHARED_DIRS.iter().filter_map(|path| File::open(path).ok()) {
                let _ = self.add_tree(shared, uid, true);
            }
        }
    }

    fn add_tree(&mut self, dir: impl AsFd, uid: Option<u32>, only_own: bool) -> io::Result<()> {
        tree::walk(dir, |_, _, stat| {
            if self.dismissed.load(Ordering::Relaxed) {
                return Err(io::ErrorKind::Other.into());
            }
            self.entries += 1;
            if only_own && Some(stat.st_uid) != uid {
                return Ok(false);
            }
            self.add(stat);
            // Without root, a directory that the agent made unreadable stays closed to the launcher too.
            Ok(uid.is_some() || Mode::from_raw_mode(stat.st_mode).contains(Mode::RUSR | Mode::XUSR))
        })
    }

    fn add(&mut self, stat: &Stat) {
        if tree::is_dir(stat) || stat.st_nlink == 1 || self.linked.insert((stat.st_dev, stat.st_ino)) {
            self.bytes += u64::try_from(stat.st_blocks).unwrap_or(0).max(1) * BLOCK_BYTES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intervals_until_due(entries: u64, cpu_ticks_per_interval: u64) -> Option<u64> {
        let mut pace = Pace { entries, ..Pace::default() };
        (1..10_000).find(|interval| pace.is_due(interval * cpu_ticks_per_interval))
    }

    #[test]
    fn large_trees_are_measured_rarely_unless_the_session_is_busy() {
        assert_eq!(intervals_until_due(100, 1), Some(1));
        assert_eq!(intervals_until_due(100, 0), Some(5));
        assert_eq!(intervals_until_due(100_000, 100), Some(4));
        assert_eq!(intervals_until_due(100_000, 0), Some(400));
    }

    #[test]
    fn only_a_session_over_the_limit_gets_headroom() {
        assert_eq!(ceiling(1000, 999), 1000);
        assert_eq!(ceiling(1000, 1500), 1600);
    }
}
