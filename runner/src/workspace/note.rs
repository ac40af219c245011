//! What a runner's next process needs to know of a turn, should this one die. It lies in the session's root, where
//! no agent can write.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use terret_protocol::id::ResponseId;
use terret_protocol::secret::Secret;

use super::{Mark, if_present};

const NOTE_FILE: &str = "turn";

/// Nothing is synced, so a note and the files that it speaks of are sure to agree only until the machine restarts.
pub(super) static BOOT: LazyLock<Option<String>> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());

/// Written before the prompt is given.
#[derive(Serialize, Deserialize)]
pub struct Beginning {
    pub task: ResponseId,
    pub conversation: String,
    /// None if the history was not to be found.
    pub history: Option<Mark>,
    pub uid: Option<u32>,
    /// To be masked in a recovered answer, as it is in the log.
    pub token: Secret,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    /// Whatever the CLI's history says, the turn cannot be called completed.
    #[default]
    Doubtful,
    /// The model has had its last word, and the broker has nothing against the turn.
    Replied,
    /// With these closing messages.
    Completed(Vec<String>),
}

/// A line for the beginning, and then one for each change in progress.
pub struct Note {
    path: PathBuf,
    file: File,
    latest: Progress,
}

impl Note {
    pub fn begin(root: &Path, beginning: &Beginning) -> io::Result<Self> {
        let path = root.join(NOTE_FILE);
        // Truncating instead would have ext4 write the file out as soon as it is closed.
        if_present(fs::remove_file(&path))?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let mut note = Self { path, file, latest: Progress::Doubtful };
        note.append(&(&*BOOT, beginning))?;
        Ok(note)
    }

    /// Quick enough for async code: it is one write to the page cache.
    pub fn record(&mut self, progress: Progress) {
        if progress != self.latest
            && let Err(error) = self.append(&progress)
        {
            tracing::warn!("cannot note the turn's progress: {error}");
            _ = fs::remove_file(&self.path);
        }
        self.latest = progress;
    }

    fn append(&mut self, entry: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.file.write_all(&line)
    }

    /// Of the latest turn that was prompted in that directory.
    pub fn read(root: &Path) -> Option<(Beginning, Progress)> {
        let text = fs::read(root.join(NOTE_FILE)).ok()?;
        let mut lines = text.split_inclusive(|&byte| byte == b'\n');
        let (boot, beginning): (Option<String>, _) = serde_json::from_slice(lines.next()?).ok()?;
        let latest = lines.next_back().filter(|_| boot.is_some() && boot == *BOOT);
        Some((beginning, latest.and_then(|line| serde_json::from_slice(line).ok()).unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_that_is_torn_or_from_before_a_reboot_is_doubtful() {
        let root = tempfile::tempdir().unwrap();
        let (root, task) = (root.path(), ResponseId::generate());
        let beginning =
            Beginning { task, conversation: "c".into(), history: None, uid: None, token: "t".into() };
        let mut note = Note::begin(root, &beginning).unwrap();
        note.record(Progress::Replied);
        note.record(Progress::Completed(vec!["a\nb".into()]));
        assert_eq!(Note::read(root).unwrap().1, Progress::Completed(vec!["a\nb".into()]));

        let text = fs::read_to_string(&note.path).unwrap();
        for damaged in [&text[..text.len() - 3], &text.replace(BOOT.as_ref().unwrap().trim(), "another")] {
            fs::write(&note.path, damaged).unwrap();
            let (beginning, progress) = Note::read(root).unwrap();
            assert_eq!((beginning.conversation.as_str(), progress), ("c", Progress::Doubtful));
        }
    }
}
