//! Which of a turn's changes are artifacts.

use terret_protocol::checkpoint::{Changes, EncodedPath};
use terret_protocol::error::ErrorCode;
use terret_protocol::internal::{NewCheckpoint, Saved};
use terret_protocol::link::Attachment;
use terret_protocol::response::{Citation, Warning, WarningCode};

use super::container_id;
use crate::Gateway;
use crate::error::{Error, Result};
use crate::store::checkpoints::{Earlier, Stored, content};
use crate::store::files::{ArtifactChanges, ArtifactLimits, File};
use crate::store::tasks::Task;

/// What tools keep for themselves. It is saved and restored like the rest, but nobody asked for it.
pub(super) const TOOL_DIRECTORIES: &[&str] = &[
    ".git",
    ".venv",
    ".cache",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    "__pycache__",
    "node_modules",
];

impl Gateway {
    /// Stores the checkpoint that ends a turn, and cites the files that the turn made or changed.
    pub(crate) async fn save_checkpoint(&self, task: &Task, checkpoint: &NewCheckpoint) -> Result<Saved> {
        let Changes { written, removed } = &checkpoint.changes;
        let mut paths = written.iter().map(|entry| &entry.path).chain(removed);
        // An earlier attempt may have saved artifacts.
        let has_artifacts = checkpoint.cloned.is_none()
            && (task.may_have_run() || paths.any(|path| path.as_str().starts_with("workspace/")));
        let attachments =
            if has_artifacts { self.store.unsaved_attachments(task).await? } else { Vec::new() };
        let limits =
            ArtifactLimits { count: self.limits.max_artifacts, bytes: self.limits.max_artifact_bytes };
        let artifacts = |earlier: &Earlier| {
            let changes = if has_artifacts { &checkpoint.changes } else { &Changes::default() };
            artifact_changes(changes, earlier, &attachments, &checkpoint.cli_names)
        };
        let Stored::Yes { unlisted } = self.store.add_checkpoint(task, checkpoint, artifacts, limits).await?
        else {
            return Err(Error::new(
                ErrorCode::InvalidInput,
                "The checkpoint does not follow the session's last one.",
            ));
        };

        if !has_artifacts {
            return Ok(Saved::default());
        }

        let ArtifactLimits { count, bytes } = limits;
        let over = format!(
            "{unlisted} files are not listed, because a session may list {count} files and {bytes} bytes."
        );
        let cite = |file: File| Citation {
            kind: "container_file_citation".into(),
            container_id: container_id(&task.session_id),
            file_id: file.id.to_string(),
            filename: file.name,
            start_index: 0,
            end_index: 0,
        };
        Ok(Saved {
            citations: self.store.artifacts_of_task(task).await?.into_iter().map(cite).collect(),
            warnings: Vec::from_iter((unlisted > 0).then(|| Warning::new(WarningCode::ArtifactLimit, over))),
        })
    }
}

fn artifact_changes(
    changes: &Changes,
    earlier: &Earlier,
    attachments: &[Attachment],
    cli_names: &[String],
) -> ArtifactChanges {
    let name_of = |path: &EncodedPath| {
        let name = path.readable().strip_prefix("workspace/")?.to_owned();
        let is_own = |part: &str| TOOL_DIRECTORIES.contains(&part) || cli_names.iter().any(|own| own == part);
        (!name.split('/').any(is_own)).then_some(name)
    };
    let mut artifacts = ArtifactChanges {
        written: Vec::new(),
        removed: changes.removed.iter().filter_map(name_of).collect(),
    };
    for entry in &changes.written {
        let Some(name) = name_of(&entry.path) else { continue };
        match content(entry) {
            Some(blob) if earlier.get(entry.path.as_str()) == Some(&blob.digest) => {}
            Some(blob) if !attachments.iter().any(|input| input.name == name && input.content == *blob) => {
                artifacts.written.push((name, blob.clone()));
            }
            _ => artifacts.removed.push(name),
        }
    }
    // Two paths can read the same if one is not UTF-8, and a name is listed once.
    artifacts.written.sort_by(|a, b| a.0.cmp(&b.0));
    artifacts.written.dedup_by(|a, b| a.0 == b.0);
    artifacts
}
