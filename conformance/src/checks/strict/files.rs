//! Uploads and artifacts.

use std::io::{Cursor, Read};

use serde_json::{Value, json};
use zip::ZipArchive;
use zip::result::ZipResult;

use super::wire::{OBJECTS, has_prefix};
use crate::checks::Check;
use crate::checks::extended::{
    Artifacts, DOWNLOAD, FILE_LIST, UPLOAD, ask_about_upload, file_route, has_size, is_artifact_name,
    session_files, token_file, upload,
};
use crate::context::Context;
use crate::http::LARGEST_BODY;
use crate::outcome::{Checked, PASS, Premise, Stop, Verdict, assume, members, require, text};
use crate::reply::Reply;
use crate::task::{self, ARTIFACT_CONTENT, ARTIFACT_NAME};

pub const CHECKS: &[Check] = checks! {
    "Z-30", Extended, UPLOAD, uploaded, "An uploaded file reaches the agent by its file_id";
    "Z-31", Extended, UPLOAD, unknown_upload, "An unknown file_id is file_not_found";
    "Z-32", Extended, OBJECTS, prefixes, "File and container ids have their prefixes";
    "Z-33", Extended, "files.md#21-on-the-response", cited, "Citations match the session's file list";
    "Z-34", Extended, DOWNLOAD, download, "A download has the exact bytes, a type and a filename";
    "Z-35", Extended, "files.md#4-bulk-download", archive, "The archive is a zip of the session's files";
    "Z-36", Extended, "files.md#31-preview-rendering", preview, "A preview is a PDF or says why not";
    "Z-37", Extended, FILE_LIST, earlier_files, "Files of earlier tasks stay listed";
};

async fn uploaded(cx: &Context) -> Verdict {
    let (token, content) = token_file();
    let file = upload(cx, &content).await?;
    cx.schema.validate("File", &file)?;
    has_prefix(task::id(&file)?, "file_")?;
    has_size(&file, content.len())?;
    cx.completed_task().await?;
    let response = cx.run(ask_about_upload(task::id(&file)?), json!({})).await?;
    require!(
        response["status"] == "completed",
        "the task ended {}: {}",
        response["status"],
        response["error"]
    );
    // From outside, a file that never arrived looks like a model that did not look.
    let was_read = response["output"].to_string().contains(&token);
    assume!(was_read, "the file was accepted, but the agent did not quote it: {}", task::answer(&response));
    PASS
}

async fn unknown_upload(cx: &Context) -> Verdict {
    let request = cx.task(ask_about_upload("file_uhpconformancenosuchfile"), json!({})).await?;
    request.send().await?.refusal(404, "file_not_found")?;
    PASS
}

async fn prefixes(cx: &Context) -> Verdict {
    let files = &Artifacts::shared(cx).await.premise()?.files;
    assume!(!files.is_empty(), "the session lists no file");
    for file in files {
        cx.schema.validate("File", file)?;
        has_prefix(task::id(file)?, "file_")?;
        has_prefix(text(file, "/container_id")?, "cntr_")?;
    }
    PASS
}

async fn cited(cx: &Context) -> Verdict {
    let artifacts = Artifacts::shared(cx).await.premise()?;
    let annotations = task::parts(&artifacts.response).flat_map(|part| members(&part["annotations"]));
    let citations: Vec<_> = annotations.filter(|note| note["type"] == "container_file_citation").collect();
    let matches = |citation: &Value, file: &Value| {
        citation["file_id"] == file["id"]
            && ["container_id", "filename"].iter().all(|key| citation[key] == file[key])
    };
    for citation in &citations {
        require!(
            artifacts.files.iter().any(|file| matches(citation, file)),
            "no listed file matches {citation}"
        );
    }
    let file = artifacts.requested()?;
    require!(
        citations.iter().any(|citation| matches(citation, file)),
        "{ARTIFACT_NAME} is listed but not cited"
    );
    PASS
}

async fn fetch<'a>(cx: &'a Context, suffix: &str) -> Checked<(&'a Value, Reply)> {
    let file = Artifacts::shared(cx).await.premise()?.requested()?;
    Ok((file, cx.http.get(format!("{}/{suffix}", file_route(file)?)).send().await?))
}

/// An agent may well end the file with a line break.
fn is_requested_content(bytes: &[u8]) -> bool {
    matches!(bytes.strip_prefix(ARTIFACT_CONTENT.as_bytes()), Some(b"" | b"\n" | b"\r\n"))
}

async fn download(cx: &Context) -> Verdict {
    let (file, reply) = fetch(cx, "content").await?;
    let head = &reply.status(&[200])?.head;
    require!(
        is_requested_content(&reply.body),
        "the file should hold `{ARTIFACT_CONTENT}`, not: {}",
        reply.text()
    );
    has_size(file, reply.body.len())?;
    let (media_type, disposition) = (head.header("content-type"), head.header("content-disposition"));
    require!(media_type.to_lowercase().starts_with("text/plain"), "a .txt file is served as `{media_type}`");
    require!(disposition.contains(ARTIFACT_NAME), "Content-Disposition is `{disposition}`");
    require!(
        head.header("x-content-type-options").eq_ignore_ascii_case("nosniff"),
        "the download lacks nosniff"
    );
    PASS
}

async fn archive(cx: &Context) -> Verdict {
    let artifacts = Artifacts::shared(cx).await.premise()?;
    let (_, single) = fetch(cx, "content").await?;
    single.status(&[200]).premise()?;
    let session = task::session(&artifacts.response)?;
    let reply = cx.http.get(format!("/v1/sessions/{session}/files/archive")).send().await?;
    assume!(!reply.head.is_unimplemented(), "the archive, which is optional, gave {}", reply.head.status);
    let (names, content) = unzip(&reply.status(&[200])?.body)
        .map_err(|error| Stop::Fail(format!("the zip is unreadable: {error}")))?;
    for file in &artifacts.files {
        let name = text(file, "/filename")?;
        let is_inside = names.iter().any(|entry| entry == name || entry.ends_with(&format!("/{name}")));
        require!(is_inside, "the archive lacks {name}");
    }
    require!(content == single.body, "{ARTIFACT_NAME} differs between the archive and its download");
    PASS
}

/// The entries' names, and the content of the requested file.
fn unzip(bytes: &[u8]) -> ZipResult<(Vec<String>, Vec<u8>)> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let (mut names, mut content) = (Vec::new(), None);
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if content.is_none() && is_artifact_name(&name) {
            entry.take(LARGEST_BODY as u64).read_to_end(content.insert(Vec::new()))?;
        }
        names.push(name);
    }
    Ok((names, content.unwrap_or_default()))
}

async fn preview(cx: &Context) -> Verdict {
    let (_, reply) = fetch(cx, "pdf").await?;
    let code = match reply.status(&[200, 501, 502])?.head.status {
        501 => "preview_unavailable",
        502 => "preview_failed",
        _ => {
            require!(reply.body.starts_with(b"%PDF-"), "the preview is not a PDF");
            return PASS;
        }
    };
    reply.refusal(reply.head.status, code)?;
    Ok(code.to_owned())
}

async fn earlier_files(cx: &Context) -> Verdict {
    let artifacts = Artifacts::shared(cx).await.premise()?;
    let name = &artifacts.requested()?["filename"];
    cx.follow_up(task::id(&artifacts.response).premise()?).object().await.premise()?;
    let files = session_files(cx, task::session(&artifacts.response)?).await?;
    require!(files.iter().any(|file| file["filename"] == *name), "{name} left the list after the next task");
    PASS
}
