//! Uploads, as the OpenAI SDKs know them. An artifact's id works wherever a file is read.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::body::Body;
use axum::extract::multipart::Field;
use axum::extract::{DefaultBodyLimit, FromRequest, Multipart, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use terret_protocol::checkpoint::Blob;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::FileId;
use tokio_util::io::StreamReader;
use utoipa::{IntoParams, ToSchema};

use super::auth::{Can, Read, Run};
use super::download::{Binary, download};
use super::extract::{Params, PathId, window};
use super::{App, Deleted};
use crate::blobs::Hold;
use crate::error::{Error, Result};
use crate::files::{container_id, plain_name};
use crate::store::files::File;

const MAX_PAGE: usize = 10_000;
const MAX_PURPOSE_BYTES: usize = 64;
const MAX_LEAD_BYTES: u64 = 4 << 20;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "file")]
#[schema(as = File)]
pub struct FileView {
    id: FileId,
    /// For an artifact, its path in the workspace.
    filename: String,
    bytes: u64,
    sha256: String,
    /// Only on an artifact.
    #[serde(skip_serializing_if = "Option::is_none")]
    container_id: Option<String>,
    purpose: String,
    /// Always `processed`.
    status: &'static str,
    created_at: i64,
}

impl From<File> for FileView {
    fn from(File { id, session_id, name, content, purpose, created_at, .. }: File) -> Self {
        let container_id = session_id.as_ref().map(container_id);
        Self {
            id,
            filename: name,
            bytes: content.size,
            sha256: content.digest,
            container_id,
            purpose,
            status: "processed",
            created_at,
        }
    }
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Upload {
    file: Binary,
    /// `user_data` by default. It is only a label.
    purpose: Option<String>,
}

/// Upload a file for tasks to use
#[utoipa::path(post, path = "/v1/files", operation_id = "uploadFile", tag = "Files", security(("key" = ["run"])),
    request_body(content = Upload, content_type = "multipart/form-data"), responses((status = 200, description = "The file", body = FileView)))]
pub async fn upload(gateway: App, Can(caller, _): Can<Run>, mut request: Request) -> Result<Json<FileView>> {
    // An upload is streamed, under a limit of its own.
    DefaultBodyLimit::disable().apply(&mut request);
    let (limit, lead) = (gateway.limits.max_upload_bytes, Lead::default());
    let declared =
        request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: u64| length > limit.saturating_add(MAX_LEAD_BYTES)) {
        return Err(too_large(limit));
    }
    let mut form =
        Multipart::from_request(request.map(|body| lead.watch(body)), &()).await.map_err(malformed)?;
    let mut hold = gateway.blobs.hold(&caller.tenant);
    let (mut file, mut purpose) = (None, "user_data".to_owned());
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        match field.name() {
            Some("file") if file.is_some() => return Err(Error::invalid("file", "An upload has one file.")),
            Some("file") => file = Some(store_field(field, &mut hold, limit, &lead).await?),
            Some("purpose") => purpose = read_purpose(field).await?,
            _ => {}
        }
    }
    let (name, content) = file.ok_or_else(|| Error::invalid("file", "'file' is required."))?;
    Ok(Json(gateway.store.add_upload(&caller.tenant, &name, &purpose, &content).await?.into()))
}

fn malformed<E>(_: E) -> Error {
    let message = format!(
        "The body must be a whole multipart/form-data form, with at most {MAX_LEAD_BYTES} bytes besides its file."
    );
    Error::new(ErrorCode::InvalidInput, message)
}

fn too_large(limit: u64) -> Error {
    Error::too_large(ErrorCode::FileTooLarge, "The file", limit).param("file")
}

/// How much has arrived since the file last gave a chunk. The parser keeps all that it has while it looks for
/// a boundary or the end of a header, however long that takes.
#[derive(Clone, Default)]
struct Lead(Arc<AtomicU64>);

impl Lead {
    fn watch(&self, body: Body) -> Body {
        let lead = self.clone();
        Body::from_stream(body.into_data_stream().map(move |chunk| {
            let chunk = chunk?;
            let size = chunk.len() as u64;
            if lead.0.fetch_add(size, Relaxed) + size > MAX_LEAD_BYTES {
                return Err(axum::Error::new("too much of the form is not its file"));
            }
            Ok(chunk)
        }))
    }
}

async fn store_field(field: Field<'_>, hold: &mut Hold, limit: u64, lead: &Lead) -> Result<(String, Blob)> {
    let name = field.file_name().and_then(plain_name).unwrap_or_else(|| "upload".into());
    let mut size = 0;
    let chunks = field.map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(malformed(error)))?;
        lead.0.store(0, Relaxed);
        size += chunk.len() as u64;
        if size > limit { Err(io::Error::other(too_large(limit))) } else { Ok(chunk) }
    });
    Ok((name, hold.put(StreamReader::new(chunks)).await?))
}

async fn read_purpose(mut field: Field<'_>) -> Result<String> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_PURPOSE_BYTES
        && let Some(chunk) = field.chunk().await.map_err(malformed)?
    {
        bytes.extend_from_slice(&chunk);
    }
    let purpose = String::from_utf8_lossy(&bytes).into_owned();
    check_purpose(&purpose).map(|()| purpose)
}

fn check_purpose(purpose: &str) -> Result<()> {
    if (1..=MAX_PURPOSE_BYTES).contains(&purpose.len()) && purpose.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Ok(());
    }
    Err(Error::invalid("purpose", format!("A purpose is one word of up to {MAX_PURPOSE_BYTES} characters.")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Listing {
    /// How many to list; 20 by default.
    #[param(minimum = 1, maximum = 10000)]
    limit: Option<usize>,
    /// The `last_id` of the page before.
    after: Option<String>,
    /// Newest first by default.
    #[param(inline)]
    order: Option<Order>,
    purpose: Option<String>,
}

#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "list")]
pub struct UploadList {
    data: Vec<FileView>,
    first_id: Option<FileId>,
    last_id: Option<FileId>,
    has_more: bool,
}

/// List uploads
#[utoipa::path(get, path = "/v1/files", operation_id = "listFiles", tag = "Files", security(("key" = ["read"])),
    params(Listing), responses((status = 200, description = "A page of uploads", body = UploadList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    Params(listing): Params<Listing>,
) -> Result<Json<UploadList>> {
    let (window, purpose) =
        (window(listing.limit, listing.after, MAX_PAGE, "after")?, listing.purpose.as_deref());
    purpose.map_or(Ok(()), check_purpose)?;
    let page =
        gateway.store.uploads(&caller.tenant, purpose, listing.order == Some(Order::Asc), &window).await?;
    let [first_id, last_id] =
        [page.items.first(), page.items.last()].map(|file| file.map(|file| file.id.clone()));
    let data = page.items.into_iter().map(FileView::from).collect();
    Ok(Json(UploadList { data, first_id, last_id, has_more: page.next_cursor.is_some() }))
}

/// Read a file's description
#[utoipa::path(get, path = "/v1/files/{file_id}", operation_id = "getFile", tag = "Files", security(("key" = ["read"])),
    params(("file_id" = String, Path)), responses((status = 200, description = "The file", body = FileView)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<FileId>,
) -> Result<Json<FileView>> {
    Ok(Json(gateway.file(&caller.tenant, &id).await?.into()))
}

/// Download a file
#[utoipa::path(get, path = "/v1/files/{file_id}/content", operation_id = "getFileContent", tag = "Files", security(("key" = ["read"])),
    params(("file_id" = String, Path)),
    responses((status = 200, description = "Its bytes", content((Binary = "*/*"))), (status = 206, description = "The range that was asked for", content((Binary = "*/*")))))]
pub async fn content(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<FileId>,
    headers: HeaderMap,
) -> Result<Response> {
    let file = gateway.file(&caller.tenant, &id).await?;
    download(&gateway, &file.tenant, &file.name, &file.content, &headers).await
}

/// Delete an upload
///
/// Sessions that were given it keep their copies.
#[utoipa::path(delete, path = "/v1/files/{file_id}", operation_id = "deleteFile", tag = "Files", security(("key" = ["run"])),
    params(("file_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<FileId>,
) -> Result<Json<Deleted>> {
    if gateway.file(&caller.tenant, &id).await?.session_id.is_some() {
        return Err(Error::invalid("file_id", "An artifact is deleted with its session."));
    }
    gateway.store.delete_upload(&caller.actor(), &id).await?;
    Ok(Deleted::new("file", id))
}
