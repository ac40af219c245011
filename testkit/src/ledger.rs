//! A file that agents append markers to. It is outside every workspace, so no restore can hide a second run.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::NamedTempFile;

use crate::eventually;

pub struct Ledger(NamedTempFile);

impl Default for Ledger {
    fn default() -> Self {
        let file = NamedTempFile::with_prefix_in("terret-ledger-", "/tmp").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o622)).unwrap();
        Self(file)
    }
}

impl Ledger {
    /// A shell command that appends one word.
    pub fn append(&self, marker: &str) -> String {
        format!("echo {marker} >> {}", self.0.path().display())
    }

    pub fn markers(&self) -> Vec<String> {
        fs::read_to_string(&self.0).unwrap().lines().map(str::to_owned).collect()
    }

    pub fn count(&self, marker: &str) -> usize {
        self.markers().iter().filter(|line| *line == marker).count()
    }

    pub async fn until(&self, marker: &str) {
        eventually(marker, async || (self.count(marker) > 0).then_some(())).await;
    }
}
