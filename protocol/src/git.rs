//! A session's repository, and what a runner needs to clone it and to push to it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::SessionId;
use crate::secret::Secret;

/// As a session stores it. It holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    pub url: String,
    /// None for the default branch.
    pub reference: Option<String>,
    /// The name of one of the tenant's secrets.
    pub credential: Option<String>,
    /// None until a clone has been saved.
    pub cloned: Option<Cloned>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cloned {
    pub commit: String,
    /// The session whose baseline is that commit. Any other has inherited its files.
    pub session: SessionId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repository: Repository,
    /// The value of the header.
    pub authorization: Option<Secret>,
}

/// The commit that a push makes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewCommit {
    pub branch: String,
    pub message: String,
    pub author: Author,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Author {
    pub name: String,
    pub email: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PushOrder {
    pub origin: Origin,
    pub commit: NewCommit,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pushed {
    Commit(String),
    Unchanged,
    BranchExists,
    /// Why, in words that a tenant may read.
    Failed(String),
}

/// Whether it is a commit's full SHA-1.
pub fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Git's rules for a ref's name. It also cannot pass for an option or a forcing refspec.
pub fn is_ref_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.len() <= 255
        && name != "@"
        && !name.starts_with(['-', '+'])
        && !name.ends_with('.')
        && !name.contains("..")
        && !name.contains("@{")
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && name.split('/').all(is_part)
}

#[cfg(test)]
mod tests {
    use super::is_ref_name;

    #[test]
    fn a_ref_is_only_ever_a_name() {
        for name in ["main", "v1.2.0+b", "refs/pull/7/head", "修复/é"] {
            assert!(is_ref_name(name), "{name}");
        }
        for name in ["", "-u", "+a", "a:b", "a b", "a\n", "a..b", "a/", "a/.b", "a.lock", "a*", "a@{1}", "a^"]
        {
            assert!(!is_ref_name(name), "{name}");
        }
    }
}
