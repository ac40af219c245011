//! The file in which a CLI records its conversation. The agent can put anything in its place.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags, openat};
use serde::{Deserialize, Serialize};
use terret_protocol::secret::sha256_hex;

const MAX_DEPTH: usize = 4;
const MAX_ENTRIES: usize = 10_000;
/// Of one turn.
const MAX_BYTES: u64 = 16 << 20;
const TAIL_BYTES: u64 = 1024;

pub struct HistoryFile {
    /// Relative to the session's directory.
    pub path: PathBuf,
    file: File,
}

/// Where a history stood at some moment.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    length: u64,
    /// A digest of the last bytes, which tells a file that has grown from one that was written anew.
    tail: Option<String>,
}

impl HistoryFile {
    /// The file beneath `directory` whose name ends in `name`.
    pub fn find(root: impl AsFd, owner: Option<u32>, directory: &Path, name: &str) -> Option<Self> {
        let (mut pending, mut entries_left) = (vec![(directory.to_owned(), 0)], MAX_ENTRIES);
        while let Some((directory, depth)) = pending.pop() {
            let Ok(Ok(listing)) = open(&root, &directory, OFlags::DIRECTORY).map(Dir::new) else { continue };
            for entry in listing.map_while(Result::ok) {
                entries_left = entries_left.checked_sub(1)?;
                let found = entry.file_name().to_bytes();
                let path = directory.join(OsStr::from_bytes(found));
                if found.ends_with(name.as_bytes()) {
                    return Self::open(root, owner, path);
                } else if depth < MAX_DEPTH && !found.starts_with(b".") {
                    pending.push((path, depth + 1));
                }
            }
        }
        None
    }

    pub fn open(root: impl AsFd, owner: Option<u32>, path: PathBuf) -> Option<Self> {
        let file = File::from(open(root, &path, OFlags::NONBLOCK).ok()?);
        // Anyone else's may be a hard link to a file of the host.
        let found = file.metadata().ok()?;
        (found.is_file() && owner.is_none_or(|owner| owner == found.uid())).then_some(Self { path, file })
    }

    pub fn mark(&self) -> io::Result<Mark> {
        self.mark_at(self.file.metadata()?.len())
    }

    /// None if the file has not merely grown since, or has grown by too much.
    pub fn since(&self, mark: &Mark) -> Option<Vec<u8>> {
        let added = self.file.metadata().ok()?.len().checked_sub(mark.length)?;
        (added <= MAX_BYTES && self.mark_at(mark.length).ok()? == *mark)
            .then(|| self.read(mark.length, added))?
            .ok()
    }

    fn mark_at(&self, length: u64) -> io::Result<Mark> {
        let start = length.saturating_sub(TAIL_BYTES);
        Ok(Mark { length, tail: (length > 0).then_some(sha256_hex(self.read(start, length - start)?)) })
    }

    fn read(&self, start: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }
}

/// One name at a time, so that no link is followed.
fn open(root: impl AsFd, path: &Path, last: OFlags) -> io::Result<OwnedFd> {
    let (mut here, mut names) = (root.as_fd().try_clone_to_owned()?, path.iter().peekable());
    while let Some(name) = names.next() {
        let kind = if names.peek().is_some() { OFlags::DIRECTORY } else { last };
        here = openat(&here, name, kind | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    }
    Ok(here)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_what_was_added_to_a_plain_file_of_the_session_is_read() {
        let scratch = tempfile::tempdir().unwrap();
        let (root, at) = (File::open(scratch.path()).unwrap(), |path: &str| scratch.path().join(path));
        let find = |directory: &str, name, owner| HistoryFile::find(&root, owner, directory.as_ref(), name);
        fs::create_dir_all(at("home/2026/12")).unwrap();
        fs::write(at("home/2026/12/rollout-id"), "old\n").unwrap();
        let history = find("home", "id", None).unwrap();
        let mark = history.mark().unwrap();

        fs::write(at("home/2026/12/rollout-id"), "old\nnew\n").unwrap();
        assert_eq!(history.since(&mark).unwrap(), b"new\n");
        assert_eq!(history.since(&Mark::default()).unwrap(), b"old\nnew\n");
        File::options()
            .write(true)
            .open(at("home/2026/12/rollout-id"))
            .unwrap()
            .set_len(2 * MAX_BYTES)
            .unwrap();
        assert_eq!(history.since(&mark), None);
        fs::write(at("home/2026/12/rollout-id"), "odd\nnew\n").unwrap();
        assert_eq!(history.since(&mark), None);

        symlink("home", at("linked-home")).unwrap();
        symlink("2026/12/rollout-id", at("home/link")).unwrap();
        rustix::fs::mkfifoat(&root, "home/pipe", Mode::RWXU).unwrap();
        let stranger = Some(root.metadata().unwrap().uid() + 1);
        for (directory, name, owner) in [
            ("linked-home", "id", None),
            ("home", "link", None),
            ("home", "pipe", None),
            ("home", "id", stranger),
        ] {
            assert!(find(directory, name, owner).is_none(), "{directory} {name}");
        }
    }
}
