//! The paths that an approval policy's patterns see.

use std::path::{Component, Path, PathBuf};

/// Empty, and so unknown, if a CLI might open something else than what one of them spells.
pub fn subjects(workspace: &Path, given: &[String]) -> Vec<String> {
    if given.iter().any(|path| may_be_rewritten(path)) {
        return Vec::new();
    }
    // To Oh My Pi, what follows a colon selects a part of the file.
    let readings =
        given.iter().flat_map(|path| path.split_once(':').map(|it| it.0).into_iter().chain([&**path]));
    readings.map(|path| plain(workspace, path)).collect()
}

/// Some CLI expands each of these: a home directory, a mention, a URL, a list, an escape or an odd space.
fn may_be_rewritten(path: &str) -> bool {
    path.starts_with(['~', '@', ':', '"', '\''])
        || path.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"))
        || path.trim() != path
        || path.contains(|char: char| {
            ";%\\".contains(char) || char.is_control() || char.is_whitespace() && char != ' '
        })
}

/// Without `.` and `..`, and relative if it is in the workspace.
fn plain(workspace: &Path, path: &str) -> String {
    let mut plain = PathBuf::new();
    for part in workspace.join(path).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain.strip_prefix(workspace).unwrap_or(&plain).display().to_string()
}

#[cfg(test)]
mod tests {
    fn of(path: &str) -> Vec<String> {
        super::subjects("/s/w".as_ref(), &[path.into()])
    }

    #[test]
    fn a_path_has_one_spelling() {
        for (given, plain) in
            [("./a//b c", "a/b c"), ("/s/w/docs/../.env", ".env"), ("../w/a", "a"), ("../../../etc", "/etc")]
        {
            assert_eq!(of(given), [plain]);
        }
        assert_eq!(of(".env:1-5"), [".env", ".env:1-5"]);
    }

    #[test]
    fn one_that_a_cli_may_rewrite_is_unknown() {
        for path in ["~/a", "@a", ":a", "'a'", "FILE:///a", " a", "a;b", "%2Ea", "a\\ b", "a\u{a0}b", "a\0"] {
            assert!(of(path).is_empty(), "{path}");
        }
    }
}
