//! The processes that a runner which died had started in a directory. Their launcher ends them, but that takes a
//! moment, and it may have died too.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::ensure;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use super::{Note, if_present};

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

/// Returns once none is left. Call it before claiming the directory.
pub fn outlast_survivors(root: &Path, lock_dir: &Path) -> anyhow::Result<()> {
    let Some((beginning, _)) = Note::read(root) else { return Ok(()) };
    let (root, started) = (root.canonicalize()?, Instant::now());
    while match beginning.uid {
        Some(uid) => user_survives(uid, &root, lock_dir)?,
        // A launcher freezes them all before it kills any, so the CLI's death speaks for the rest.
        None => processes().any(|(_, entry)| was_started_in(&root, &entry)),
    } {
        ensure!(started.elapsed() < PATIENCE, "processes of an earlier runner are still at work");
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

/// A uid's lock file names its directory until all is cleaned up, and its launcher holds the lock until then.
fn user_survives(uid: u32, root: &Path, lock_dir: &Path) -> anyhow::Result<bool> {
    let Some(lock) = if_present(File::open(lock_dir.join(uid.to_string())))? else { return Ok(false) };
    let is_abandoned = lock.try_lock().is_ok();
    let is_ours = Path::new(&std::io::read_to_string(&lock)?) == root;
    Ok(is_ours
        && (!is_abandoned || processes().filter(|(pid, entry)| kill_if_of(uid, *pid, entry)).count() > 0))
}

/// Its home tells it from, say, the operator's shell in the same directory.
fn was_started_in(root: &Path, entry: &Path) -> bool {
    let home = format!("HOME={}", root.join("home").display());
    let has_home =
        |variables: Vec<u8>| variables.split(|&byte| byte == 0).any(|pair| pair == home.as_bytes());
    entry.join("cwd").read_link().is_ok_and(|cwd| cwd.starts_with(root))
        && fs::read(entry.join("environ")).is_ok_and(has_home)
}

fn kill_if_of(uid: u32, pid: Pid, entry: &Path) -> bool {
    // Opened before looking, so that the signal cannot reach another process that has taken the pid.
    let Ok(process) = pidfd_open(pid, PidfdFlags::empty()) else { return false };
    let status = fs::read(entry.join("status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let is_reapable = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    status.contains(&format!("\nUid:\t{uid}\t"))
        && !is_reapable
        && pidfd_send_signal(process, Signal::KILL).is_ok()
}

fn processes() -> impl Iterator<Item = (Pid, PathBuf)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Some((Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?, entry.path())))
}
