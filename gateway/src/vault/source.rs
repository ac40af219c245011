//! Where the master keys come from: the settings, or files in the state directory.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::Context;
use terret_protocol::secret::Secret;

use super::ring::Ring;

const CURRENT_FILE: &str = "master.key";
const OTHERS_FILE: &str = "other-master.keys";

#[derive(Clone)]
pub struct MasterKeys {
    /// Seals and opens. Without it, the one in `directory` does.
    pub current: Option<Secret>,
    /// Only open, as those in `directory` also do.
    pub others: Vec<Secret>,
    pub directory: PathBuf,
}

impl MasterKeys {
    pub(crate) fn exist(&self) -> anyhow::Result<bool> {
        Ok(self.current.is_some() || !self.read(CURRENT_FILE)?.is_empty())
    }

    pub(crate) fn ring(&self) -> anyhow::Result<Ring> {
        // In the opposite order from `replace`, so that no key is missed while it runs.
        let filed = self.read(CURRENT_FILE)?;
        let current = self.current.as_ref().or(filed.last()).with_context(|| {
            let file = self.directory.join(CURRENT_FILE);
            format!("there is no master key: set TERRET_MASTER_KEY, or put it in {}", file.display())
        })?;
        Ring::new(current, &[&filed[..], &self.read(OTHERS_FILE)?, &self.others].concat())
    }

    /// Makes `key` the one in the file, and keeps the one before for opening.
    pub(crate) fn replace(&self, key: &Secret) -> anyhow::Result<()> {
        // Two at once could each overwrite the key that the other has begun to use.
        let turn = std::fs::File::open(&self.directory)?;
        turn.lock()?;
        let before = self.read(CURRENT_FILE)?;
        if !before.is_empty() {
            self.write(OTHERS_FILE, &[self.read(OTHERS_FILE)?, before].concat())?;
        }
        self.write(CURRENT_FILE, std::slice::from_ref(key))
    }

    fn read(&self, name: &str) -> anyhow::Result<Vec<Secret>> {
        let path = self.directory.join(name);
        match std::fs::read_to_string(&path) {
            Ok(text) => {
                Ok(text.trim_start_matches('\u{feff}').split_whitespace().map(Secret::from).collect())
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    fn write(&self, name: &str, keys: &[Secret]) -> anyhow::Result<()> {
        let path = self.directory.join(name);
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
            keys.iter().try_for_each(|key| writeln!(file, "{}", key.expose()))?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            std::fs::File::open(&self.directory)?.sync_all()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
