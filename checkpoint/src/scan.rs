//! Makes a checkpoint: lists the directory, reads the files that may have changed and stores what is new.

use std::{
    collections::{HashMap, HashSet},
    io::Read,
};

use cap_std::fs::Dir;
use rustix::{fs::Mode, process::geteuid};
use terret_protocol::checkpoint::{Blob, Changes, Entry, Kind};

use crate::{
    Error, Index, Remote, Rules,
    content::Buffer,
    cursor::{Cursor, Reached},
    index::Hashed,
    stamp::{FileId, Moment},
    upload,
    walk::{self, Budget, Inode, Listing},
};

/// How often a file is read before whatever arrives of it is accepted.
const MAX_ATTEMPTS: usize = 3;

#[derive(Debug)]
pub struct Scan {
    pub changes: Changes,
    /// Content that has to be stored with the changes.
    pub inline: Vec<Vec<u8>>,
    /// Replaces the previous index once the changes are committed.
    pub index: Index,
    /// Names that could not be saved, other than sockets and excluded ones. A directory counts once.
    pub skipped: usize,
}

/// Finds how `home` and `workspace` differ from `previous`, and uploads the content that `remote` lacks.
///
/// The blobs that `previous` names are taken to be stored.
pub fn scan(root: &Dir, previous: &Index, rules: &Rules, remote: &dyn Remote) -> Result<Scan, Error> {
    let Listing { files, others, skipped } = walk::list(root, rules)?;
    let budget = Budget::new(rules);
    let mut scanner = Scanner {
        root,
        rules,
        remote,
        budget,
        entries: others,
        hashed: Vec::new(),
        inline: HashMap::new(),
        inline_room: rules.max_inline_bytes,
        skipped,
    };
    let (cache, mut unread) = (previous.cache(), Vec::new());
    for mut inode in files {
        inode.names.sort_unstable();
        match cache.get(&inode.stamp.id).filter(|hashed| hashed.stamp == inode.stamp) {
            Some(hashed) => {
                scanner.budget.spend(inode.stamp.size)?;
                let content = Blob { digest: hashed.digest.clone(), size: inode.stamp.size };
                scanner.record(Version { inode, content, cacheable: true, bytes: None });
            }
            None => unread.push(inode),
        }
    }
    for attempt in 1..=MAX_ATTEMPTS {
        if !unread.is_empty() {
            let versions = scanner.read(unread)?;
            unread = scanner.store(versions, previous, attempt == MAX_ATTEMPTS)?;
        }
    }
    let index = Index::new(scanner.entries, scanner.hashed, false);
    Ok(Scan {
        changes: index.changes_since(previous),
        inline: scanner.inline.into_values().collect(),
        index,
        skipped: scanner.skipped,
    })
}

/// A file as it was read.
struct Version {
    inode: Inode,
    content: Blob,
    /// Any later edit will show in the stamp.
    cacheable: bool,
    /// Its content, if that can go inline.
    bytes: Option<Vec<u8>>,
}

struct Scanner<'a> {
    root: &'a Dir,
    rules: &'a Rules,
    remote: &'a dyn Remote,
    /// Counts again what the walk counted, since a file can grow before it is opened.
    budget: Budget,
    entries: Vec<Entry>,
    hashed: Vec<Hashed>,
    /// By digest.
    inline: HashMap<String, Vec<u8>>,
    inline_room: u64,
    skipped: usize,
}

impl Scanner<'_> {
    fn read(&mut self, mut unread: Vec<Inode>) -> Result<Vec<Version>, Error> {
        let mut cursor = Cursor::new(self.root)?;
        let mut moment = Moment::next(&mut cursor)?;
        let (mut buffer, mut versions) = (Buffer::new(), Vec::new());
        while let Some(mut listed) = unread.pop() {
            let Some(name) = listed.names.pop() else { continue };
            let opened = cursor.open_file(&name.bytes(), self.rules.owner)?;
            let mut names = Vec::new();
            if matches!(&opened, Reached::Found((_, stat)) if FileId::of(stat) == listed.stamp.id) {
                names = listed.names;
            } else {
                // This name has left the inode, but the others may still lead to it.
                unread.push(listed);
            }
            names.push(name);
            match opened {
                Reached::Found((file, stat)) => {
                    let inode = Inode::new(names, &stat);
                    self.budget.spend(inode.stamp.size)?;
                    if !Mode::from_raw_mode(inode.mode).contains(Mode::RUSR) && !geteuid().is_root() {
                        // Borrowing permission has just moved the ctime, and would on every scan.
                        moment = Moment::next(&mut cursor)?;
                    }
                    let mut bytes = self.take_inline_room(&inode).then(Vec::new);
                    let content = buffer.hash(file.take(inode.stamp.size), Error::Io, |piece, _| {
                        bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(piece));
                        Ok(())
                    })?;
                    let cacheable = content.size == inode.stamp.size && moment.vouches_for(&inode.stamp);
                    versions.push(Version { inode, content, cacheable, bytes });
                }
                Reached::Gone => {}
                Reached::Refused => self.skipped += 1,
            }
        }
        Ok(versions)
    }

    fn take_inline_room(&mut self, inode: &Inode) -> bool {
        let size = inode.stamp.size.max(1);
        let fits =
            size <= self.inline_room && inode.names.iter().all(|name| name.as_str().starts_with("home/"));
        self.inline_room -= if fits { size } else { 0 };
        fits
    }

    /// Uploads and records files. Returns those whose content did not arrive as it was read.
    fn store(
        &mut self,
        mut versions: Vec<Version>,
        previous: &Index,
        is_last: bool,
    ) -> Result<Vec<Inode>, Error> {
        let known: HashSet<&str> = previous.digests().collect();
        let mut new = Vec::new();
        for Version { content, bytes, .. } in &mut versions {
            if !known.contains(content.digest.as_str()) && !self.inline.contains_key(&content.digest) {
                match bytes.take() {
                    Some(bytes) => _ = self.inline.insert(content.digest.clone(), bytes),
                    None => new.push(content.digest.clone()),
                }
            }
        }
        new.sort_unstable();
        new.dedup();
        let missing = upload::missing(self.remote, &new)?;

        let (mut sending, mut files) = (HashSet::new(), Vec::new());
        for Version { inode, content, .. } in &versions {
            // The last attempt has no successor, so there no file may rely on a twin's upload.
            if missing.contains(&content.digest) && (sending.insert(&content.digest) || is_last) {
                files.extend(inode.names.last().map(|name| (name.clone(), content.size)));
            }
        }
        let arrived = upload::send(self.root, self.rules.owner, &files, self.remote)?;

        let stored: HashSet<&String> = arrived.iter().collect();
        let (mut in_order, mut again) = (arrived.iter(), Vec::new());
        for mut version in versions {
            let was_missing = missing.contains(&version.content.digest);
            let own_upload = if was_missing && is_last { in_order.next() } else { None };
            if was_missing && !stored.contains(&version.content.digest) {
                let Some(digest) = own_upload else {
                    self.budget.refund(version.inode.stamp.size);
                    again.push(version.inode);
                    continue;
                };
                version.content.digest.clone_from(digest);
                version.cacheable = false;
            }
            self.record(version);
        }
        Ok(again)
    }

    /// Adds an entry for each name. The first in order is the one that the others link to.
    fn record(&mut self, Version { inode, content, cacheable, .. }: Version) {
        let Inode { names, stamp, mode } = inode;
        let first = names.first().filter(|_| names.len() > 1).cloned();
        for path in names {
            let linked_to = first.clone().filter(|first| *first != path);
            let kind = Kind::File { content: content.clone(), linked_to };
            self.entries.push(Entry { path, kind, mode, modified_ns: stamp.modified_ns });
        }
        if cacheable {
            self.hashed.push(Hashed { stamp, digest: content.digest });
        }
    }
}
