use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    fs::{self, Permissions},
    io::{self, Read},
    mem::MaybeUninit,
    os::unix::{
        ffi::OsStrExt,
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use cap_std::{ambient_authority, fs::Dir};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use terret_checkpoint::{Error, Index, Remote, Rules, Scan, restore, scan};
use terret_protocol::checkpoint::{EncodedPath, Entry, Kind, MAX_BLOBS_PER_TRANSFER};

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[derive(Default)]
pub struct Memory {
    pub blobs: RefCell<HashMap<String, Vec<u8>>>,
    pub calls: Cell<usize>,
    pub uploaded: Cell<usize>,
    /// Runs after files were hashed and before their bytes are read again.
    pub before_upload: Option<Box<dyn Fn()>>,
    pub after_upload: Option<Box<dyn Fn()>>,
}

impl Memory {
    fn count_call(&self, items: usize) {
        assert!((1..=MAX_BLOBS_PER_TRANSFER).contains(&items));
        self.calls.update(|calls| calls + 1);
    }
}

impl Remote for Memory {
    fn missing(&self, digests: &[String]) -> io::Result<Vec<String>> {
        self.count_call(digests.len());
        Ok(digests.iter().filter(|digest| !self.blobs.borrow().contains_key(*digest)).cloned().collect())
    }

    fn upload(&self, sizes: &[u64], mut bytes: Box<dyn Read + Send>) -> io::Result<Vec<String>> {
        self.count_call(sizes.len());
        self.uploaded.update(|uploaded| uploaded + sizes.len());
        self.before_upload.iter().for_each(|hook| hook());
        let mut digests = Vec::new();
        for &size in sizes {
            let mut blob = vec![0; size as usize];
            bytes.read_exact(&mut blob)?;
            digests.push(digest(&blob));
            self.blobs.borrow_mut().insert(digest(&blob), blob);
        }
        assert_eq!(bytes.read(&mut [0])?, 0);
        self.after_upload.iter().for_each(|hook| hook());
        Ok(digests)
    }

    fn download(&self, digests: &[String]) -> io::Result<Box<dyn Read>> {
        self.count_call(digests.len());
        let blobs = self.blobs.borrow();
        let blobs: Vec<&[u8]> = digests.iter().map(|digest| blobs[digest].as_slice()).collect();
        Ok(Box::new(io::Cursor::new(blobs.concat())))
    }
}

/// A session's directory, with what a gateway would hold of it.
pub struct Session {
    temporary: TempDir,
    pub root: Dir,
    pub rules: Rules,
    pub remote: Memory,
    pub index: Index,
    pub saved: HashMap<EncodedPath, Entry>,
}

impl Session {
    pub fn new() -> Self {
        let temporary = TempDir::new().unwrap();
        let root = Dir::open_ambient_dir(temporary.path(), ambient_authority()).unwrap();
        ["home", "workspace", "tmp"].iter().for_each(|area| root.create_dir(area).unwrap());
        let rules = Rules {
            owner: None,
            excluded: Vec::new(),
            max_entries: 10_000,
            max_bytes: 1 << 30,
            max_inline_bytes: 0,
        };
        Self {
            temporary,
            root,
            rules,
            remote: Memory::default(),
            index: Index::default(),
            saved: HashMap::new(),
        }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.temporary.path().join(relative)
    }

    /// Runs a script in the workspace.
    pub fn sh(&self, script: &str) {
        sh(&self.path("workspace"), script);
    }

    pub fn scan(&self) -> Result<Scan, Error> {
        scan(&self.root, &self.index, &self.rules, &self.remote)
    }

    /// Scans and commits. Describes the changes as `+path` and `-path`, and skipped names as `?count`.
    pub fn save(&mut self) -> Vec<String> {
        let Scan { changes, index, skipped, .. } = self.scan().unwrap();
        self.index = index;
        let mut summary = Vec::new();
        for entry in changes.written {
            summary.push(format!("+{}", entry.path.as_str()));
            assert_ne!(self.saved.insert(entry.path.clone(), entry.clone()), Some(entry));
        }
        for path in changes.removed {
            summary.push(format!("-{}", path.as_str()));
            assert!(self.saved.remove(&path).is_some());
        }
        summary.extend((skipped > 0).then(|| format!("?{skipped}")));
        summary
    }

    pub fn saved_content(&self, path: &str) -> Vec<u8> {
        let Kind::File { content, .. } = &self.saved[&EncodedPath::new(path.as_bytes())].kind else {
            panic!("{path} is not a file");
        };
        let bytes = self.remote.blobs.borrow()[&content.digest].clone();
        assert_eq!(bytes.len() as u64, content.size);
        bytes
    }

    pub fn restore_elsewhere(&self) -> Self {
        let mut copy = Self::new();
        copy.index = restore(&copy.root, self.saved.values().cloned().collect(), &self.remote).unwrap();
        copy.saved = self.saved.clone();
        copy
    }

    /// Saves, and lists the files directly in the workspace that were opened for it.
    pub fn save_watching(&mut self) -> (Vec<String>, Vec<String>) {
        let watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&watcher, self.path("workspace"), WatchFlags::OPEN).unwrap();
        let changes = self.save();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut events, mut opened) = (inotify::Reader::new(watcher, &mut buffer), Vec::new());
        while let Ok(event) = events.next() {
            if !event.events().contains(ReadFlags::ISDIR) {
                opened.extend(event.file_name().map(|name| name.to_string_lossy().into_owned()));
            }
        }
        opened.sort();
        opened.dedup();
        (changes, opened)
    }

    #[track_caller]
    pub fn assert_saves_for_free(&mut self) {
        let calls = self.remote.calls.get();
        assert_eq!(self.save_watching(), (vec![], vec![]));
        assert_eq!(self.remote.calls.get(), calls);
    }

    /// Describes the tree without the help of the code under test.
    pub fn tree(&self) -> BTreeMap<PathBuf, String> {
        let (mut tree, mut first_names) = (BTreeMap::new(), HashMap::new());
        let (mut waiting, mut modes) = (vec![PathBuf::from("home"), "workspace".into()], Vec::new());
        while let Some(relative) = waiting.pop() {
            let path = self.path(&relative);
            let stat = path.symlink_metadata().unwrap();
            if (stat.is_dir() || stat.is_file()) && stat.mode() & 0o400 == 0
                || stat.is_dir() && stat.mode() & 0o100 == 0
            {
                set_mode(&path, 0o700);
                modes.push((path.clone(), stat.mode()));
            }
            let what = if stat.is_dir() {
                let names = fs::read_dir(&path).unwrap().map(|name| relative.join(name.unwrap().file_name()));
                let mut names: Vec<_> = names.collect();
                names.sort();
                waiting.extend(names);
                "directory".into()
            } else if stat.is_symlink() {
                format!("link to {:?}", path.read_link().unwrap().as_os_str().as_bytes())
            } else if stat.file_type().is_fifo() {
                "fifo".into()
            } else {
                let first = first_names.entry(stat.ino()).or_insert_with(|| relative.clone());
                format!("{} as {first:?}", digest(&fs::read(&path).unwrap()))
            };
            // A second name of a file shows the mode that was lent to read the first.
            let mode = if stat.is_file() && first_names[&stat.ino()] != relative { 0 } else { stat.mode() };
            if relative.components().count() > 1 {
                tree.insert(relative, format!("{what} {mode:o} {:?}", stat.modified().unwrap()));
            }
        }
        modes.iter().rev().for_each(|(path, mode)| set_mode(path, *mode));
        tree
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // An ordinary user could not delete the tree otherwise.
        let _ = Command::new("chmod").args(["-R", "u+rwx"]).arg(self.temporary.path()).status();
    }
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

pub fn sh(directory: &Path, script: &str) {
    let status = Command::new("/bin/sh").args(["-ec", script]).current_dir(directory).status().unwrap();
    assert!(status.success(), "{script}");
}
