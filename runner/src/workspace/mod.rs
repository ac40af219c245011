//! A session's directory, kept in step with its checkpoints. Every call here blocks.

mod attachments;
mod built_in_skills;
mod history;
mod note;
mod plugins;
mod power_cut;
mod skills;
mod survivors;
mod transfer;

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::lchown;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use terret_checkpoint::{Error, Index, MAX_PATH_BYTES, Remote, Rules, Scan};
use terret_protocol::checkpoint::{Changes, Entry, Kind};
use terret_protocol::internal::{NewCheckpoint, Saved};
use terret_protocol::response::{Warning, WarningCode};
use terret_sandbox::Cell;

pub use self::attachments::{attach, obstacle};
pub use self::built_in_skills::BuiltInSkills;
pub use self::history::{HistoryFile, Mark};
pub use self::note::{Beginning, Note, Progress};
pub use self::plugins::{PLUGINS_PATH, install_plugins, plugin_paths};
pub use self::power_cut::AtWork;
pub use self::skills::{fetch_bundles, install_skills};
pub use self::survivors::outlast_survivors;
pub use self::transfer::Transfer;

/// Holds the number of the checkpoint that the files come from. Like the index, it is out of the agent's reach.
const NUMBER_FILE: &str = "checkpoint";
/// Holds the residence that the files belong to, and is there only while they are whole.
const RESIDENCE_FILE: &str = "residence";
/// Is there only while the session sleeps with its last turn saved.
const INDEX_FILE: &str = "index";

pub struct Workspace {
    pub cell: Arc<Cell>,
    /// The checkpoint that `index` describes.
    number: u64,
    /// None until a session has moved in.
    residence: Option<String>,
    index: Index,
    /// The rules of that checkpoint, if it holds all that the last turn left.
    saved: Option<Rules>,
}

/// Whether a sleeping session's directory holds nothing that its checkpoint lacks.
pub fn is_saved(directory: &Path) -> bool {
    directory.join(INDEX_FILE).exists()
}

/// Whether a directory's files come from that checkpoint, and the session has lived nowhere else since.
pub fn holds(directory: &Path, residence: &str, number: u64) -> bool {
    let present = if_present(fs::read_to_string(directory.join(NUMBER_FILE)));
    resides(directory, residence)
        && present.is_ok_and(|text| text.map_or(Some(0), |text| text.parse().ok()) == Some(number))
}

/// For a directory whose turn may have made checkpoint `number` and died before it could write that down.
pub fn catch_up(directory: &Path, residence: &str, number: u64) -> io::Result<()> {
    if resides(directory, residence) && !holds(directory, residence, number) {
        if_present(fs::remove_file(directory.join(INDEX_FILE)))?;
        fs::write(directory.join(NUMBER_FILE), number.to_string())?;
    }
    Ok(())
}

/// Empties the workspace, and marks it as not whole so that recovery after a crash saves none of the clone.
pub fn make_way_for_clone(cell: &Cell) -> anyhow::Result<()> {
    if_present(cell.dir().remove_file(RESIDENCE_FILE))?;
    Ok(cell.remove_path(Path::new("workspace"))?)
}

/// What a checkpoint of the cell would hold.
pub fn list_files(cell: &Cell, rules: &Rules) -> Result<Vec<Entry>, Error> {
    Ok(terret_checkpoint::scan(cell.dir(), &Index::default(), rules, &Unsent)?.changes.written)
}

fn resides(directory: &Path, residence: &str) -> bool {
    fs::read_to_string(directory.join(RESIDENCE_FILE)).is_ok_and(|found| found == residence)
}

impl Workspace {
    /// For a directory that has just been made.
    pub fn vacant(cell: Cell) -> Self {
        Self { cell: Arc::new(cell), number: 0, residence: None, index: Index::default(), saved: None }
    }

    /// Keeps the files if they come from checkpoint `number` in this residence, with whatever an interrupted turn
    /// added, and otherwise restores that.
    pub fn open(cell: Cell, residence: &str, number: u64, transfer: &Transfer) -> anyhow::Result<Self> {
        if cell.is_new() && number == 0 {
            let mut workspace = Self::vacant(cell);
            workspace.serves(residence, number)?;
            return Ok(workspace);
        }
        let root = cell.dir();
        let stored = if_present(root.read(INDEX_FILE))?.and_then(|bytes| Index::from_bytes(&bytes));
        if_present(root.remove_file(INDEX_FILE))?;
        let mut index = match stored {
            _ if !holds(cell.root(), residence, number) => {
                transfer.persist(|| restore(&cell, residence, number, transfer))?
            }
            Some(index) => index,
            None if number == 0 => Index::default(),
            None => Index::from_entries(transfer.persist(|| transfer.entries())?),
        };
        index.refresh(root)?;
        Ok(Self { number, residence: Some(residence.to_owned()), index, ..Self::vacant(cell) })
    }

    /// Whether it is what `open` would give. A vacant one becomes that of a session with no checkpoint.
    pub fn serves(&mut self, residence: &str, number: u64) -> io::Result<bool> {
        if self.residence.is_none() && number == 0 {
            self.cell.dir().write(RESIDENCE_FILE, residence)?;
            self.residence = Some(residence.to_owned());
        }
        Ok(self.residence.as_deref() == Some(residence) && self.number == number)
    }

    /// Makes a checkpoint. What cannot be saved is a warning: the files stay, and the next turn tries again.
    ///
    /// With `even_unchanged`, the answer also cites what an earlier attempt of the task saved.
    pub fn save(
        &mut self,
        rules: Rules,
        cli_names: Vec<String>,
        even_unchanged: bool,
        transfer: &Transfer,
    ) -> Saved {
        self.saved = None;
        self.try_to_save(rules, cli_names, even_unchanged, None, transfer).unwrap_or_else(|error| {
            tracing::warn!("the session's files were not saved: {error}");
            let cause =
                if error.is_limit() { error.to_string() } else { "the server's log says why".to_owned() };
            let message = format!("The task's files were not saved and cannot be downloaded: {cause}.");
            Saved { citations: Vec::new(), warnings: vec![Warning::new(WarningCode::FilesNotSaved, message)] }
        })
    }

    /// Makes the checkpoint that the session starts from, and undoes [`make_way_for_clone`].
    pub fn save_clone(&mut self, rules: Rules, commit: String, transfer: &Transfer) -> Result<Saved, Error> {
        let saved = self.try_to_save(rules, Vec::new(), true, Some(commit), transfer)?;
        self.cell.dir().write(RESIDENCE_FILE, self.residence.as_deref().unwrap_or_default())?;
        Ok(saved)
    }

    fn try_to_save(
        &mut self,
        rules: Rules,
        cli_names: Vec<String>,
        even_unchanged: bool,
        cloned: Option<String>,
        transfer: &Transfer,
    ) -> Result<Saved, Error> {
        let root = self.cell.dir();
        let Scan { changes, inline, index, skipped } =
            transfer.persist(|| terret_checkpoint::scan(root, &self.index, &rules, transfer))?;
        let mut saved = Saved::default();
        if even_unchanged || changes != Changes::default() {
            let inline = inline.iter().map(|bytes| BASE64_STANDARD.encode(bytes)).collect();
            let checkpoint = NewCheckpoint { number: self.number + 1, changes, inline, cli_names, cloned };
            saved = transfer.persist(|| transfer.commit(&checkpoint)).map_err(Error::Remote)?;
            root.write(NUMBER_FILE, checkpoint.number.to_string())?;
            self.number = checkpoint.number;
        }
        (self.index, self.saved) = (index, (skipped == 0).then_some(rules));
        if skipped > 0 {
            let message = format!(
                "{skipped} files were not saved: they are devices, another user's, or have paths over {MAX_PATH_BYTES} bytes."
            );
            saved.warnings.push(Warning::new(WarningCode::FilesNotSaved, message));
        }
        Ok(saved)
    }

    /// Gives back the uid. The agent must have been closed.
    pub fn close(mut self) -> anyhow::Result<()> {
        let (Some(rules), root) = (&self.saved, self.cell.dir()) else { return Ok(()) };
        // A background process may have gone on working after the turn. Home does not count, since
        // every CLI writes there as it exits.
        let Changes { written, removed } =
            terret_checkpoint::scan(root, &self.index, rules, &Unsent)?.changes;
        let mut paths = written.iter().map(|entry| &entry.path).chain(&removed);
        if paths.all(|path| path.as_str().starts_with("home/")) {
            self.index.settle(root)?;
            root.write(INDEX_FILE, self.index.to_bytes())?;
        }
        Ok(())
    }
}

/// Lacks nothing, so that a scan only looks.
struct Unsent;

impl Remote for Unsent {
    fn missing(&self, _: &[String]) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn upload(&self, _: &[u64], _: Box<dyn Read + Send>) -> io::Result<Vec<String>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn download(&self, _: &[String]) -> io::Result<Box<dyn Read>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn restore(cell: &Cell, residence: &str, number: u64, transfer: &Transfer) -> anyhow::Result<Index> {
    // Nothing is removed until the gateway has answered.
    let entries = (number > 0).then(|| transfer.entries()).transpose()?;
    for file in [RESIDENCE_FILE, NUMBER_FILE] {
        if_present(cell.dir().remove_file(file))?;
    }
    ["home", "workspace", "tmp"].into_iter().try_for_each(|area| cell.remove_path(Path::new(area)))?;
    let index = entries.map(|entries| fill(cell, entries, number, transfer)).transpose()?;
    cell.dir().write(RESIDENCE_FILE, residence)?;
    Ok(index.unwrap_or_default())
}

fn fill(cell: &Cell, entries: Vec<Entry>, number: u64, transfer: &Transfer) -> anyhow::Result<Index> {
    let is_hard_link = |entry: &&Entry| matches!(entry.kind, Kind::File { linked_to: Some(_), .. });
    let links: Vec<Vec<u8>> = entries.iter().filter(is_hard_link).map(|entry| entry.path.bytes()).collect();
    let index = terret_checkpoint::restore(cell.dir(), entries, transfer)?;
    // Adoption passes over root's files with several names, as they may be the host's. These were just made.
    for link in links {
        lchown(cell.root().join(OsStr::from_bytes(&link)), cell.owner(), cell.owner())?;
    }
    cell.adopt()?;
    cell.dir().write(NUMBER_FILE, number.to_string())?;
    tracing::info!(checkpoint = number, "the workspace was restored");
    Ok(index)
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
