//! A change as the text that `git apply` takes, written a file at a time while it is being sent.

use futures_util::TryStreamExt;
use sha1::{Digest, Sha1};

use super::hunks::{self, Hunk};
use super::source::{Sink, Source};
use super::tree::{Change, Version, quoted};
use super::{Comparison, binary, compute, take_turn};
use crate::blobs::ByteStream;
use crate::error::Result;

const NO_OBJECT: &str = "0000000000000000000000000000000000000000";

impl Comparison {
    pub async fn patch(self) -> Result<ByteStream> {
        Sink::stream(|sink| self.write_patch(sink)).await
    }

    async fn write_patch(self, sink: Sink) -> Result<()> {
        for change in self.changes {
            let sides = change.old.as_ref().zip(change.new.as_ref());
            // Git has no way to turn a file into a link, or back.
            if sides.is_some_and(|(old, new)| old.blob().is_some() != new.blob().is_some()) {
                write(&self.source, Change { new: None, ..change.clone() }, &sink).await?;
                write(&self.source, Change { old: None, ..change }, &sink).await?;
            } else {
                write(&self.source, change, &sink).await?;
            }
        }
        Ok(())
    }
}

async fn write(source: &Source, change: Change, sink: &Sink) -> Result<()> {
    if change.keeps_content() {
        return sink.send(header(&change)).await;
    }
    if let Some((old, new)) = source.texts(&change).await? {
        return sink
            .send(compute(take_turn().await?, move || Ok(text_patch(&change, &old, &new))).await?)
            .await;
    }
    let (old, new) = (change.old.as_ref(), change.new.as_ref());
    let index = index_line(&change, &stored_name(source, old).await?, &stored_name(source, new).await?);
    sink.send(format!("{}{index}GIT binary patch\n", header(&change))).await?;
    binary::send_literal(source, new, sink).await?;
    // For `git apply --reverse`.
    binary::send_literal(source, old, sink).await
}

fn old_path(change: &Change) -> &[u8] {
    change.renamed_from.as_ref().unwrap_or(&change.path)
}

fn header(change: &Change) -> String {
    let mut header =
        format!("diff --git {} {}\n", quoted("a/", old_path(change)), quoted("b/", &change.path));
    match [&change.old, &change.new].map(|version| version.as_ref().map(Version::mode)) {
        [None, Some(mode)] => header += &format!("new file mode {mode}\n"),
        [Some(mode), None] => header += &format!("deleted file mode {mode}\n"),
        [Some(old), Some(new)] if old != new => header += &format!("old mode {old}\nnew mode {new}\n"),
        _ => {}
    }
    if let Some(from) = &change.renamed_from {
        header += &format!("rename from {}\nrename to {}\n", quoted("", from), quoted("", &change.path));
    }
    header
}

/// Git demands both objects' full names of a binary patch, and uses them for `--3way`.
fn index_line(change: &Change, old_name: &str, new_name: &str) -> String {
    match (&change.old, &change.new) {
        (None, _) => format!("index {NO_OBJECT}..{new_name}\n"),
        (_, None) => format!("index {old_name}..{NO_OBJECT}\n"),
        (Some(old), Some(new)) if old.mode() == new.mode() => {
            format!("index {old_name}..{new_name} {}\n", old.mode())
        }
        _ => format!("index {old_name}..{new_name}\n"),
    }
}

fn object_hasher(size: u64) -> Sha1 {
    Sha1::new_with_prefix(format!("blob {size}\0"))
}

async fn stored_name(source: &Source, version: Option<&Version>) -> Result<String> {
    let (mut hasher, mut content) =
        (object_hasher(version.map_or(0, Version::size)), source.open(version).await?);
    while let Some(chunk) = content.try_next().await? {
        hasher.update(&chunk);
    }
    Ok(hex::encode(hasher.finalize()))
}

fn text_patch(change: &Change, old: &str, new: &str) -> String {
    let name = |text: &str| hex::encode(object_hasher(text.len() as u64).chain_update(text).finalize());
    let mut patch = header(change) + &index_line(change, &name(old), &name(new));
    let hunks = hunks::between(old, new);
    if !hunks.is_empty() {
        let from = change.old.as_ref().map_or("/dev/null".into(), |_| quoted("a/", old_path(change)));
        let to = change.new.as_ref().map_or("/dev/null".into(), |_| quoted("b/", &change.path));
        patch += &format!("--- {from}\n+++ {to}\n");
    }
    for Hunk { old_start, old_lines, new_start, new_lines, lines } in hunks {
        patch += &format!("@@ -{old_start},{old_lines} +{new_start},{new_lines} @@\n{}\n", lines.join("\n"));
    }
    patch
}
