//! Pairs a deleted file with an added one that has the same content, or most of it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use terret_protocol::checkpoint::Blob;

use super::source::Source;
use super::tree::Change;
use crate::error::Result;

/// Each deleted file is held against each added one, so past this many of either only equal ones are paired.
const MAX_CANDIDATES: usize = 100;
const MAX_CANDIDATE_BYTES: u64 = 128 << 10;
const LEAST_PERCENT_SHARED: u64 = 50;

/// A change's position, and its file.
type Candidate<'a> = (usize, &'a Blob);
/// How many bytes each distinct line takes up, by its hash.
type Lines = HashMap<u64, u64>;

/// Blocks.
pub fn find(mut changes: Vec<Change>, source: &Source) -> Result<Vec<Change>> {
    for (from, to) in pairs(&changes, source)? {
        changes[to].old = changes[from].old.take();
        changes[to].renamed_from = Some(changes[from].path.clone());
    }
    changes.retain(|change| change.old.is_some() || change.new.is_some());
    Ok(changes)
}

fn pairs(changes: &[Change], source: &Source) -> Result<Vec<(usize, usize)>> {
    let (mut deleted, mut added) = (HashMap::<&Blob, Vec<usize>>::new(), Vec::new());
    for (position, change) in changes.iter().enumerate().rev() {
        let version = change.old.as_ref().xor(change.new.as_ref());
        match version.and_then(|version| version.blob()).filter(|blob| blob.size > 0) {
            Some(blob) if change.old.is_some() => deleted.entry(blob).or_default().push(position),
            Some(blob) => added.push((position, blob)),
            None => {}
        }
    }
    let (mut pairs, mut unpaired) = (Vec::new(), Vec::new());
    for (to, blob) in added.into_iter().rev() {
        match deleted.get_mut(blob).and_then(Vec::pop) {
            Some(from) => pairs.push((from, to)),
            None => unpaired.push((to, blob)),
        }
    }
    let deleted =
        deleted.into_iter().flat_map(|(blob, positions)| positions.into_iter().map(move |from| (from, blob)));
    let is_small = |(_, blob): &Candidate| blob.size <= MAX_CANDIDATE_BYTES;
    let (deleted, added): (Vec<_>, Vec<_>) =
        (deleted.filter(is_small).collect(), unpaired.into_iter().filter(is_small).collect());
    if [deleted.len(), added.len()].iter().all(|count| (1..=MAX_CANDIDATES).contains(count)) {
        pairs.extend(similar_pairs(&deleted, &added, source)?);
    }
    Ok(pairs)
}

fn similar_pairs(deleted: &[Candidate], added: &[Candidate], source: &Source) -> Result<Vec<(usize, usize)>> {
    let hasher = RandomState::new();
    let read = |blob: &Blob| -> Result<Lines> {
        let mut lines = Lines::new();
        for line in source.read_blocking(blob)?.split_inclusive(|&byte| byte == b'\n') {
            *lines.entry(hasher.hash_one(line)).or_default() += line.len() as u64;
        }
        Ok(lines)
    };
    let old_lines = deleted.iter().map(|(_, blob)| read(blob)).collect::<Result<Vec<_>>>()?;
    let mut scored = Vec::new();
    for &(to, new) in added {
        let new_lines = read(new)?;
        for (&(from, old), old_lines) in deleted.iter().zip(&old_lines) {
            let shared: u64 =
                old_lines.iter().filter_map(|(line, bytes)| Some(new_lines.get(line)?.min(bytes))).sum();
            scored.push((Reverse(100 * shared / old.size.max(new.size)), from, to));
        }
    }
    scored.sort_unstable();
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for (Reverse(percent), from, to) in scored {
        if percent >= LEAST_PERCENT_SHARED && pairs.iter().all(|pair| pair.0 != from && pair.1 != to) {
            pairs.push((from, to));
        }
    }
    Ok(pairs)
}
