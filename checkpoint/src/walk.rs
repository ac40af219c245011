//! Lists a session's directory, with one `stat` for each name.

use std::{
    collections::{HashMap, HashSet},
    os::fd::BorrowedFd,
};

use cap_std::fs::Dir;
use glob::{MatchOptions, Pattern};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat, openat, readlinkat, statat};
use terret_protocol::checkpoint::{EncodedPath, Entry, Kind};

use crate::{
    AREAS, Error, MAX_NAMES_BYTES, MAX_PATH_BYTES, Rules, SAVED_MODE_BITS,
    cursor::{Cursor, Reached, is_foreign, reached},
    stamp::{FileId, Stamp},
};

const GLOB_OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// A regular file with all of its names.
pub struct Inode {
    pub names: Vec<EncodedPath>,
    pub stamp: Stamp,
    pub mode: u32,
}

impl Inode {
    pub fn new(names: Vec<EncodedPath>, stat: &Stat) -> Self {
        Self { names, stamp: Stamp::of(stat), mode: stat.st_mode & SAVED_MODE_BITS }
    }
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Inode>,
    /// Everything that has no content to store.
    pub others: Vec<Entry>,
    pub skipped: usize,
}

/// Counts bytes against their limit.
pub struct Budget {
    used: u64,
    limit: u64,
}

impl Budget {
    pub fn new(rules: &Rules) -> Self {
        Self { used: 0, limit: rules.max_bytes }
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), Error> {
        let used = self.used.checked_add(bytes).filter(|&used| used <= self.limit);
        self.used = used.ok_or(Error::TooLarge { limit: self.limit })?;
        Ok(())
    }

    pub fn refund(&mut self, bytes: u64) {
        self.used = self.used.saturating_sub(bytes);
    }
}

pub fn list(root: &Dir, rules: &Rules) -> Result<Listing, Error> {
    let excluded = rules.excluded.iter().map(|pattern| {
        Pattern::new(pattern)
            .map_err(|error| Error::InvalidGlob { pattern: pattern.clone(), reason: error.msg })
    });
    let mut walk = Walk {
        rules,
        excluded: excluded.collect::<Result<_, _>>()?,
        listing: Listing::default(),
        positions: HashMap::new(),
        unvisited: Vec::new(),
        entries: 0,
        names_bytes: 0,
        budget: Budget::new(rules),
    };
    let mut cursor = Cursor::new(root)?;
    for area in AREAS.map(str::as_bytes) {
        // An area that cannot be read is an error, or the checkpoint would record it as emptied.
        if !walk.is_excluded(area) {
            let (dir, names) = open(&mut cursor, area)?;
            walk.visit(dir, names, area)?;
        }
        while let Some(path) = walk.unvisited.pop() {
            match reached(open(&mut cursor, &path))? {
                Reached::Found((dir, names)) => walk.visit(dir, names, &path)?,
                Reached::Gone => {}
                Reached::Refused => walk.listing.skipped += 1,
            }
        }
    }
    Ok(walk.listing)
}

fn open<'c>(cursor: &'c mut Cursor, path: &[u8]) -> rustix::io::Result<(BorrowedFd<'c>, fs::Dir)> {
    let dir = cursor.enter(path)?;
    Ok((dir, fs::Dir::new(openat(dir, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)?))
}

struct Walk<'a> {
    rules: &'a Rules,
    excluded: Vec<Pattern>,
    listing: Listing,
    /// Where each inode is among the listing's files.
    positions: HashMap<FileId, usize>,
    unvisited: Vec<Vec<u8>>,
    entries: usize,
    names_bytes: usize,
    budget: Budget,
}

impl Walk<'_> {
    fn is_excluded(&self, path: &[u8]) -> bool {
        let path = String::from_utf8_lossy(path);
        self.excluded.iter().any(|pattern| pattern.matches_with(&path, GLOB_OPTIONS))
    }

    fn visit(&mut self, dir: BorrowedFd<'_>, names: fs::Dir, dir_path: &[u8]) -> Result<(), Error> {
        // A directory that changes while it is read can yield a name twice.
        let mut listed = HashSet::new();
        for name in names {
            let name = name?;
            let name = name.file_name().to_bytes();
            let path = [dir_path, b"/", name].concat();
            if matches!(name, b"." | b"..") || listed.contains(name) || self.is_excluded(&path) {
                continue;
            }
            if self.add(dir, name, path)? {
                listed.insert(name.to_vec());
                self.entries += 1;
                if self.entries > self.rules.max_entries {
                    return Err(Error::TooManyEntries { limit: self.rules.max_entries });
                }
            }
        }
        Ok(())
    }

    /// Whether the name became an entry.
    fn add(&mut self, dir: BorrowedFd<'_>, name: &[u8], raw_path: Vec<u8>) -> Result<bool, Error> {
        let stat = match reached(statat(dir, name, AtFlags::SYMLINK_NOFOLLOW))? {
            Reached::Found(stat) => stat,
            Reached::Gone => return Ok(false),
            Reached::Refused => return self.skip(),
        };
        let path = EncodedPath::new(&raw_path);
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Socket => return Ok(false),
            _ if path.as_str().len() > MAX_PATH_BYTES => return self.skip(),
            FileType::RegularFile if !is_foreign(&stat, self.rules.owner) => {
                return self.add_file(path, &stat).map(|()| true);
            }
            FileType::Directory => {
                self.unvisited.push(raw_path);
                Kind::Directory
            }
            FileType::Symlink => match readlinkat(dir, name, Vec::new()) {
                Ok(target) => Kind::Symlink { target: EncodedPath::new(target.as_bytes()) },
                Err(rustix::io::Errno::NOENT) => return Ok(false),
                Err(_) => return self.skip(),
            },
            FileType::Fifo => Kind::Fifo,
            _ => return self.skip(),
        };
        self.count_name(&path)?;
        if let Kind::Symlink { target } = &kind {
            self.count_name(target)?;
        }
        let (mode, modified_ns) = (stat.st_mode & SAVED_MODE_BITS, Stamp::of(&stat).modified_ns);
        self.listing.others.push(Entry { path, kind, mode, modified_ns });
        Ok(true)
    }

    fn add_file(&mut self, path: EncodedPath, stat: &Stat) -> Result<(), Error> {
        self.count_name(&path)?;
        let (files, stamp) = (&mut self.listing.files, Stamp::of(stat));
        // An inode's number can pass to a new file during the walk, so a link must match in its whole stamp.
        match self.positions.get(&stamp.id).and_then(|&position| files.get_mut(position)) {
            Some(inode) if inode.stamp == stamp => inode.names.push(path),
            _ => {
                self.budget.spend(stamp.size)?;
                self.positions.insert(stamp.id, files.len());
                files.push(Inode::new(vec![path], stat));
            }
        }
        Ok(())
    }

    fn count_name(&mut self, name: &EncodedPath) -> Result<(), Error> {
        self.names_bytes += name.as_str().len();
        if self.names_bytes > MAX_NAMES_BYTES { Err(Error::NamesTooLong) } else { Ok(()) }
    }

    fn skip(&mut self) -> Result<bool, Error> {
        self.listing.skipped += 1;
        Ok(false)
    }
}
