//! Workspaces are not synced to disk. After a power cut they can lack what a checkpoint holds, and the next turn
//! would save that loss.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::note::BOOT;
use super::{RESIDENCE_FILE, if_present};

/// A file that names the boot in which a runner is at work. Dropping it syncs the workspaces, and removes the file.
pub struct AtWork {
    file: PathBuf,
    sessions: File,
}

impl AtWork {
    /// If the machine went down under the last runner, has every session start again from its checkpoint.
    pub fn begin(file: PathBuf, sessions_dir: &Path) -> io::Result<Self> {
        let boot = BOOT.clone().unwrap_or_default();
        if if_present(fs::read_to_string(&file))?.is_some_and(|last| last != boot) {
            tracing::warn!(
                "the machine went down under the last runner, so sessions go on from their checkpoints"
            );
            for entry in fs::read_dir(sessions_dir)? {
                let directory = entry?.path();
                if directory.is_dir() {
                    if_present(fs::remove_file(directory.join(RESIDENCE_FILE)))?;
                }
            }
        }
        let mut mark = File::create(&file)?;
        mark.write_all(boot.as_bytes())?;
        mark.sync_all()?;
        Ok(Self { file, sessions: File::open(sessions_dir)? })
    }
}

impl Drop for AtWork {
    fn drop(&mut self) {
        if rustix::fs::syncfs(&self.sessions).is_ok() {
            _ = fs::remove_file(&self.file);
        }
    }
}
