//! Sends files that may change or vanish while they are sent.

use std::{
    collections::HashSet,
    io::{self, Read, Take},
    vec,
};

use cap_std::fs::Dir;
use terret_protocol::checkpoint::{EncodedPath, MAX_BLOBS_PER_TRANSFER};

use crate::{
    Error, Remote,
    cursor::{Cursor, Reached},
};

pub fn missing(remote: &dyn Remote, digests: &[String]) -> Result<HashSet<String>, Error> {
    let mut missing = HashSet::new();
    for batch in digests.chunks(MAX_BLOBS_PER_TRANSFER) {
        missing.extend(remote.missing(batch).map_err(Error::Remote)?);
    }
    Ok(missing)
}

/// Uploads the given number of bytes from each path, and returns the digests of what arrived.
pub fn send(
    root: &Dir,
    owner: Option<u32>,
    files: &[(EncodedPath, u64)],
    remote: &dyn Remote,
) -> Result<Vec<String>, Error> {
    let mut digests = Vec::with_capacity(files.len());
    for batch in files.chunks(MAX_BLOBS_PER_TRANSFER) {
        let sizes: Vec<u64> = batch.iter().map(|(_, size)| *size).collect();
        let waiting: Vec<_> = batch.iter().filter(|(_, size)| *size > 0).cloned().collect();
        let current = (Box::new(io::empty()) as Box<dyn Read + Send>).take(0);
        let body = Body { cursor: Cursor::new(root)?, owner, waiting: waiting.into_iter(), current };
        let arrived = remote.upload(&sizes, Box::new(body)).map_err(Error::Remote)?;
        if arrived.len() != sizes.len() {
            let message = format!("sent {} blobs, but {} were acknowledged", sizes.len(), arrived.len());
            return Err(Error::Remote(io::Error::other(message)));
        }
        digests.extend(arrived);
    }
    Ok(digests)
}

/// Files back to back, opened one at a time, each cut or padded to the size that was announced.
struct Body {
    cursor: Cursor,
    owner: Option<u32>,
    waiting: vec::IntoIter<(EncodedPath, u64)>,
    current: Take<Box<dyn Read + Send>>,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.limit() == 0 {
            let Some((path, size)) = self.waiting.next() else { return Ok(0) };
            let padded: Box<dyn Read + Send> = match self.cursor.open_file(&path.bytes(), self.owner)? {
                Reached::Found((file, _)) => Box::new(file.chain(io::repeat(0))),
                Reached::Gone | Reached::Refused => Box::new(io::repeat(0)),
            };
            self.current = padded.take(size);
            if self.waiting.len() == 0 {
                // Gives back any borrowed permission now, since the remote may keep the body for a while.
                self.cursor.enter(b"")?;
            }
        }
        self.current.read(buffer)
    }
}
