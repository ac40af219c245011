//! Finds what changed in a session's directory, and restores one. Every call blocks.
//!
//! The directory belongs to an agent that may still be changing it, so no link is ever followed and nothing
//! but a directory or a regular file is ever opened.

mod content;
mod cursor;
mod index;
mod plan;
mod restore;
mod scan;
mod stamp;
mod upload;
mod walk;

use std::io::{self, Read};

pub use index::Index;
pub use restore::restore;
pub use scan::{Scan, scan};
use terret_protocol::checkpoint::EncodedPath;

/// The longest path that is saved, in encoded bytes.
pub const MAX_PATH_BYTES: usize = 2048;

/// Of all paths and links' targets together. A checkpoint is sent and stored in one piece.
const MAX_NAMES_BYTES: usize = 64 << 20;

/// The directories whose contents are saved.
const AREAS: [&str; 2] = ["home", "workspace"];

/// Permissions and the sticky bit. Set-uid and set-gid are neither saved nor restored.
const SAVED_MODE_BITS: u32 = 0o1777;

/// Where blobs are stored. No call names more than `MAX_BLOBS_PER_TRANSFER` of them.
pub trait Remote {
    /// Those of `digests` that are not stored.
    fn missing(&self, digests: &[String]) -> io::Result<Vec<String>>;

    /// Stores blobs of exactly these sizes, sent back to back. Returns the digests of what arrived.
    fn upload(&self, sizes: &[u64], bytes: Box<dyn Read + Send>) -> io::Result<Vec<String>>;

    /// The blobs back to back, in order.
    fn download(&self, digests: &[String]) -> io::Result<Box<dyn Read>>;
}

/// What a scan may save.
#[derive(Clone, Debug)]
pub struct Rules {
    /// When set, anyone else's regular file is never read: it may be a hard link to a file of the host.
    pub owner: Option<u32>,
    /// Globs on the whole path, in which only `**` crosses a `/`. An excluded directory is not entered.
    pub excluded: Vec<String>,
    pub max_entries: usize,
    /// Bounds the files' logical size, holes included and hard links counted once.
    pub max_bytes: u64,
    /// Up to this much of what is new in `home` is returned with the changes rather than uploaded.
    pub max_inline_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the session has more than {limit} files and directories")]
    TooManyEntries { limit: usize },
    #[error("the session's files hold more than {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("the session's paths and links have more than {MAX_NAMES_BYTES} bytes together")]
    NamesTooLong,
    #[error("the exclusion {pattern:?} is not a glob: {reason}")]
    InvalidGlob { pattern: String, reason: &'static str },
    #[error("the checkpoint's entry {:?} {reason}", path.as_str())]
    InvalidEntry { path: EncodedPath, reason: &'static str },
    #[error("the stored content of {:?} does not match its digest", path.as_str())]
    Corrupt { path: EncodedPath },
    #[error("could not transfer the session's files: {0}")]
    Remote(io::Error),
    #[error("could not access the session's files: {0}")]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}

impl Error {
    /// Whether the files are past a limit, which their owner can do something about.
    pub fn is_limit(&self) -> bool {
        matches!(self, Self::TooManyEntries { .. } | Self::TooLarge { .. } | Self::NamesTooLong)
    }
}
