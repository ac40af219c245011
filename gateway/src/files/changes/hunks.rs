//! The lines in which two texts differ.

use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag};
use utoipa::ToSchema;

const CONTEXT_LINES: usize = 3;
/// After this, the lines that are left are replaced wholesale, which is longer but still right.
const SEARCH_TIME: Duration = Duration::from_secs(1);
const NO_NEWLINE: &str = "\\ No newline at end of file";

#[derive(Serialize, ToSchema)]
pub struct Hunk {
    /// From 1. With no old lines, it is the line before.
    pub old_start: usize,
    pub old_lines: usize,
    pub new_start: usize,
    pub new_lines: usize,
    /// As in a patch: each starts with a space, `-`, `+` or `\`, and has no line feed.
    pub lines: Vec<String>,
}

pub fn between(old: &str, new: &str) -> Vec<Hunk> {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let deadline = Some(Instant::now() + SEARCH_TIME);
    let (mut lines, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline) {
        let (tag, old_range, new_range) = step.as_tag_tuple();
        let (left, came) = (&old[old_at..][..old_range.len()], &new[new_at..][..new_range.len()]);
        if tag == DiffTag::Equal {
            lines.extend(left.iter().map(|line| (' ', *line)));
        } else {
            lines.extend(left.iter().map(|line| ('-', *line)).chain(came.iter().map(|line| ('+', *line))));
        }
        (old_at, new_at) = (old_at + left.len(), new_at + came.len());
    }
    group(&lines)
}

/// Keeps each changed line and those near it.
fn group(lines: &[(char, &str)]) -> Vec<Hunk> {
    let (mut hunks, mut open, mut old_before, mut new_before) = (Vec::new(), None::<Hunk>, 0, 0);
    for (index, &(sign, line)) in lines.iter().enumerate() {
        let near = &lines[index.saturating_sub(CONTEXT_LINES)..lines.len().min(index + CONTEXT_LINES + 1)];
        let (in_old, in_new) = (usize::from(sign != '+'), usize::from(sign != '-'));
        if near.iter().all(|(sign, _)| *sign == ' ') {
            hunks.extend(open.take());
        } else {
            let (old_start, new_start) = (old_before, new_before);
            let hunk = open.get_or_insert(Hunk {
                old_start,
                old_lines: 0,
                new_start,
                new_lines: 0,
                lines: Vec::new(),
            });
            (hunk.old_lines, hunk.new_lines) = (hunk.old_lines + in_old, hunk.new_lines + in_new);
            match line.strip_suffix('\n') {
                Some(line) => hunk.lines.push(format!("{sign}{line}")),
                None => hunk.lines.extend([format!("{sign}{line}"), NO_NEWLINE.to_owned()]),
            }
        }
        (old_before, new_before) = (old_before + in_old, new_before + in_new);
    }
    hunks.extend(open);
    for hunk in &mut hunks {
        hunk.old_start += usize::from(hunk.old_lines > 0);
        hunk.new_start += usize::from(hunk.new_lines > 0);
    }
    hunks
}
