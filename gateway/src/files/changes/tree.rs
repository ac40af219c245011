//! A checkpoint as git would see it: files and links, with no mode but the executable bit.

use std::collections::{BTreeMap, BTreeSet};

use terret_protocol::checkpoint::{Blob, Entry, Kind};

/// By path within the workspace.
pub type Tree = BTreeMap<Vec<u8>, Version>;

#[derive(Clone, PartialEq)]
pub enum Version {
    File { content: Blob, executable: bool },
    Link(Vec<u8>),
}

#[derive(Clone)]
pub struct Change {
    pub path: Vec<u8>,
    pub renamed_from: Option<Vec<u8>>,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl Version {
    pub fn mode(&self) -> &'static str {
        match self {
            Self::File { executable: false, .. } => "100644",
            Self::File { executable: true, .. } => "100755",
            Self::Link(_) => "120000",
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { content, .. } => content.size,
            Self::Link(target) => target.len() as u64,
        }
    }

    /// None for a link.
    pub fn blob(&self) -> Option<&Blob> {
        match self {
            Self::File { content, .. } => Some(content),
            Self::Link(_) => None,
        }
    }
}

impl Change {
    /// Whether only its name or mode differs.
    pub fn keeps_content(&self) -> bool {
        let [old, new] = [&self.old, &self.new].map(|version| version.as_ref().and_then(Version::blob));
        old.is_some() && old == new
    }
}

pub fn of(entries: Vec<Entry>) -> Tree {
    let file = |Entry { path, kind, mode, .. }| {
        let version = match kind {
            Kind::File { content, .. } => Version::File { content, executable: mode & 0o100 != 0 },
            Kind::Symlink { target } => Version::Link(target.bytes()),
            Kind::Directory | Kind::Fifo => return None,
        };
        Some((path.bytes().strip_prefix(b"workspace/")?.to_vec(), version))
    };
    entries.into_iter().filter_map(file).collect()
}

pub fn compare(before: &Tree, after: &Tree) -> Vec<Change> {
    let differs = |path: &&Vec<u8>| before.get(*path) != after.get(*path);
    let paths: BTreeSet<&Vec<u8>> = before.keys().chain(after.keys()).filter(differs).collect();
    let change = |path: &Vec<u8>| Change {
        path: path.clone(),
        renamed_from: None,
        old: before.get(path).cloned(),
        new: after.get(path).cloned(),
    };
    paths.into_iter().map(change).collect()
}

/// A path as git writes it, in C's quotes unless it is plain.
pub fn quoted(prefix: &str, path: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let escaped = path.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    let quote = if path.iter().all(is_plain) { "" } else { "\"" };
    format!("{quote}{prefix}{}{quote}", escaped.collect::<String>())
}
