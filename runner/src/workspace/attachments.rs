//! Puts a task's files in its workspace, and tells the agent of them.

use std::io::{self, Read};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use terret_checkpoint::Remote;
use terret_protocol::link::Attachment;
use terret_sandbox::Cell;

use super::Transfer;
use crate::drivers::{Image, Prompt};

/// Why the files cannot be put in the workspace, if so.
pub fn obstacle(cell: &Cell, attachments: &[Attachment], max_bytes: u64) -> Option<String> {
    if attachments.iter().map(|attachment| attachment.content.size).sum::<u64>() > max_bytes {
        return Some(format!("The task's files are larger than a session's limit of {max_bytes} bytes."));
    }
    let is_folder = |name: &&String| {
        cell.dir().symlink_metadata(Path::new("workspace").join(name)).is_ok_and(|found| found.is_dir())
    };
    let name = attachments.iter().map(|attachment| &attachment.name).find(is_folder)?;
    Some(format!("The workspace has a folder named {}; give the file another name.", json!(name)))
}

pub fn attach(
    cell: &Cell,
    text: &str,
    attachments: &[Attachment],
    transfer: &Transfer,
) -> anyhow::Result<Prompt> {
    let digests: Vec<String> =
        attachments.iter().map(|attachment| attachment.content.digest.clone()).collect();
    let (mut blobs, mut images) = (transfer.download(&digests)?, Vec::new());
    for attachment in attachments {
        let path = Path::new("workspace").join(&attachment.name);
        images.extend(place(cell, &path, attachment, &mut blobs)?);
    }
    let names = json!(attachments.iter().map(|attachment| &attachment.name).collect::<Vec<_>>());
    let text = format!("{text}\n\nAttached files, in the working directory: {names}");
    Ok(Prompt { text: text.trim_start().to_owned(), images })
}

fn place(
    cell: &Cell,
    path: &Path,
    attachment: &Attachment,
    blobs: impl Read,
) -> anyhow::Result<Option<Image>> {
    let (mut content, mut image) = (blobs.chain(CutOff).take(attachment.content.size), None);
    if let Some(media_type) = attachment.image.clone() {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        cell.write_file(path, &bytes[..], false)?;
        let path = cell.root().join(path).display().to_string();
        image = Some(Image { path, media_type, base64: BASE64_STANDARD.encode(bytes) });
    } else {
        cell.write_file(path, &mut content, false)?;
    }
    Ok(image)
}

/// Makes an early end an error, so that half a file never takes the place of a whole one.
struct CutOff;

impl Read for CutOff {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
