//! Which of a workspace's files count: those that `git add --all` would take, less what tools keep for themselves.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Instant;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use terret_protocol::error::ErrorCode;

use super::TIME_LIMIT;
use super::source::Source;
use super::tree::{Tree, Version};
use crate::error::{Error, Result};
use crate::files::artifacts::TOOL_DIRECTORIES;

/// Of the `.gitignore` files that apply to one path, together.
const MAX_RULE_BYTES: u64 = 128 << 10;

/// One of the folders above a path.
struct Folder<'a> {
    /// With its slash, or empty for the workspace.
    prefix: &'a [u8],
    is_left_out: bool,
    rules: Gitignore,
    /// Of its rules and of those above it.
    rule_bytes: u64,
}

/// Without the paths that git refuses to write.
pub fn acceptable(mut tree: Tree) -> Tree {
    tree.retain(|path, version| is_acceptable(path, version));
    tree
}

/// Git also refuses what some file system would take for `.git`, and a `.gitmodules` that is a link.
fn is_acceptable(path: &[u8], version: &Version) -> bool {
    String::from_utf8_lossy(path).to_ascii_lowercase().split(['/', '\\']).all(|part| {
        let name = part.split(':').next().unwrap_or(part).trim_end_matches(['.', ' ']);
        !matches!((name, version), (".git" | "git~1", _) | (".gitmodules", Version::Link(_)))
    })
}

/// Keeps what is tracked or not ignored. Blocks.
pub fn select(tree: Tree, tracked: &Tree, source: &Source, deadline: Instant) -> Result<Tree> {
    let (mut kept, mut folders) = (Tree::new(), vec![Folder::read(b"", 0, &tree, source)?]);
    // In this order a folder's paths are together, so each is entered once.
    for (path, version) in tree.iter().filter(|(path, version)| is_acceptable(path, version)) {
        if Instant::now() > deadline {
            let message = format!("The workspace was not compared within {} seconds.", TIME_LIMIT.as_secs());
            return Err(Error::new(ErrorCode::LimitReached, message));
        }
        if tracked.contains_key(path) || counts(path, &mut folders, &tree, source)? {
            kept.insert(path.clone(), version.clone());
        }
    }
    Ok(kept)
}

fn counts<'a>(path: &'a [u8], folders: &mut Vec<Folder<'a>>, tree: &Tree, source: &Source) -> Result<bool> {
    while folders.pop_if(|folder| !path.starts_with(folder.prefix)).is_some() {}
    while let Some(parent) = folders.last().filter(|parent| !parent.is_left_out) {
        let Some(length) = path[parent.prefix.len()..].iter().position(|&byte| byte == b'/') else {
            return Ok(!is_ignored(path, false, folders));
        };
        let end = parent.prefix.len() + length;
        let prefix = &path[..=end];
        let is_submodule = tree.contains_key(&[prefix, b".git"].concat());
        let folder = match is_submodule || is_ignored(&path[..end], true, folders) {
            true => Folder { prefix, is_left_out: true, rules: Gitignore::empty(), rule_bytes: 0 },
            false => Folder::read(prefix, parent.rule_bytes, tree, source)?,
        };
        folders.push(folder);
    }
    Ok(false)
}

fn is_ignored(path: &[u8], is_folder: bool, above: &[Folder]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next();
    let verdict = |folder: &Folder| {
        let found = folder.rules.matched(OsStr::from_bytes(&path[folder.prefix.len()..]), is_folder);
        (!found.is_none()).then(|| found.is_ignore())
    };
    TOOL_DIRECTORIES.iter().any(|tool| name == Some(tool.as_bytes()))
        || above.iter().rev().find_map(verdict) == Some(true)
}

impl<'a> Folder<'a> {
    /// Rules that cannot be followed are an error, since what they hide may be secret.
    fn read(prefix: &'a [u8], bytes_above: u64, tree: &Tree, source: &Source) -> Result<Self> {
        let Some(blob) = tree.get(&[prefix, b".gitignore"].concat()).and_then(Version::blob) else {
            return Ok(Self {
                prefix,
                is_left_out: false,
                rules: Gitignore::empty(),
                rule_bytes: bytes_above,
            });
        };
        let rule_bytes = bytes_above + blob.size;
        if rule_bytes > MAX_RULE_BYTES {
            return Err(Error::too_large(
                ErrorCode::LimitReached,
                "A .gitignore, with those above it,",
                MAX_RULE_BYTES,
            ));
        }
        let mut builder = GitignoreBuilder::new(".");
        for line in
            String::from_utf8_lossy(&source.read_blocking(blob)?).trim_start_matches('\u{feff}').lines()
        {
            // Git passes over a malformed line too.
            _ = builder.add_line(None, &with_literal_braces(line));
        }
        let too_complex = |_| Error::new(ErrorCode::LimitReached, "A .gitignore has too many patterns.");
        Ok(Self { prefix, is_left_out: false, rules: builder.build().map_err(too_complex)?, rule_bytes })
    }
}

/// The matcher would take `{a,b}` for a choice, which git does not.
fn with_literal_braces(line: &str) -> String {
    let (mut escaped, mut follows_backslash) = (String::new(), false);
    for c in line.chars() {
        if matches!(c, '{' | '}') && !follows_backslash {
            escaped.push('\\');
        }
        escaped.push(c);
        follows_backslash = c == '\\' && !follows_backslash;
    }
    escaped
}
