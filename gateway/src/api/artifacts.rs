//! The files that a session's tasks made.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Serialize;
use terret_protocol::id::SessionId;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Read};
use super::download::{Binary, attachment, download};
use super::extract::{PathId, Segments};
use super::files::FileView;
use super::turn::InTurn;
use crate::error::Result;
use crate::files::{session_of_container, split_extension};

#[derive(Serialize, ToSchema)]
pub struct ArtifactList {
    files: Vec<FileView>,
}

/// List a session's artifacts
///
/// Every file that its tasks made or changed and that is still in its workspace.
#[utoipa::path(get, path = "/v1/sessions/{session_id}/files", operation_id = "listSessionFiles", tag = "Files", security(("key" = ["read"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The artifacts, by name", body = ArtifactList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    PathId(id): PathId<SessionId>,
) -> Result<Json<ArtifactList>> {
    let session = gateway.session(&caller.tenant, &id).await?;
    let files = gateway.store.artifacts(&caller.tenant, &session.id).await?;
    Ok(Json(ArtifactList { files: files.into_iter().map(FileView::from).collect() }))
}

/// Download a session's artifacts as one zip
#[utoipa::path(get, path = "/v1/sessions/{session_id}/files/archive", operation_id = "downloadSessionArchive", tag = "Files", security(("key" = ["read"])),
    params(("session_id" = String, Path)), responses((status = 200, description = "The artifacts in their folders", content((Binary = "application/zip")))))]
pub async fn archive(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<SessionId>,
) -> Result<Response> {
    let session = gateway.session(&caller.tenant, &id).await?;
    let files = gateway.store.artifacts(&caller.tenant, &session.id).await?;
    Ok(attachment(&format!("{id}.zip"), gateway.archive(files).await?))
}

/// Download an artifact
///
/// The container may also be named by its session's id.
#[utoipa::path(get, path = "/v1/containers/{container_id}/files/{file_id}/content", operation_id = "downloadFile", tag = "Files", security(("key" = ["read"])),
    params(("container_id" = String, Path), ("file_id" = String, Path)),
    responses((status = 200, description = "Its latest bytes", content((Binary = "*/*"))), (status = 206, description = "The range that was asked for", content((Binary = "*/*")))))]
pub async fn content(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments((container, id)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let file = gateway.artifact(&caller.tenant, session_of_container(&container).as_ref(), &id).await?;
    download(&gateway, &file.tenant, &file.name, &file.content, &headers).await
}

/// Download a document as a PDF
///
/// It needs LibreOffice on a runner.
#[utoipa::path(get, path = "/v1/containers/{container_id}/files/{file_id}/pdf", operation_id = "previewFile", tag = "Files", security(("key" = ["read"])),
    params(("container_id" = String, Path), ("file_id" = String, Path)),
    responses((status = 200, description = "The PDF", content((Binary = "application/pdf"))), (status = 206, description = "The range that was asked for", content((Binary = "application/pdf")))))]
pub async fn pdf(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments((container, id)): Segments<(String, String)>,
    headers: HeaderMap,
) -> Result<Response> {
    let file = gateway.artifact(&caller.tenant, session_of_container(&container).as_ref(), &id).await?;
    let name = format!("{}.pdf", split_extension(&file.name).0);
    download(&gateway, &file.tenant, &name, &gateway.preview(&file).await?, &headers).await
}
