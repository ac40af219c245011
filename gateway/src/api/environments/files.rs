use axum::Json;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::EnvironmentId;
use tokio::io::AsyncRead;
use utoipa::{IntoParams, ToSchema};

use crate::Gateway;
use crate::api::App;
use crate::api::auth::{Can, Manage, Read};
use crate::api::download::{Binary, download};
use crate::api::extract::{Body, Params, PathId, Segments};
use crate::environments::Imported;
use crate::error::{Error, Resource, Result};
use crate::git::RepositoryRequest;

type FilePath = Segments<(String, String)>;

#[derive(Serialize, ToSchema)]
pub struct EnvironmentFile {
    path: String,
    dir: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    /// Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    mtime: Option<i64>,
}

#[derive(Serialize, ToSchema)]
pub struct EnvironmentFileList {
    entries: Vec<EnvironmentFile>,
    /// Of files, without directories.
    count: usize,
    bytes: u64,
}

/// List an environment's source
#[utoipa::path(get, path = "/v1/environments/{environment_id}/files", operation_id = "listEnvironmentFiles", tag = "Environments", security(("key" = ["read"])),
    params(("environment_id" = String, Path)), responses((status = 200, description = "Every file and directory, by path", body = EnvironmentFileList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<EnvironmentId>,
) -> Result<Json<EnvironmentFileList>> {
    let source = gateway.store.source(&gateway.environment(&caller.tenant, &id).await?).await?;
    let entries: Vec<_> = source
        .into_iter()
        .map(|entry| {
            let bytes = entry.node.content.map(|content| content.size);
            EnvironmentFile {
                path: entry.path,
                dir: bytes.is_none(),
                bytes,
                mtime: Some(entry.modified_at_ms / 1000),
            }
        })
        .collect();
    let sizes = || entries.iter().filter_map(|entry| entry.bytes);
    Ok(Json(EnvironmentFileList { count: sizes().count(), bytes: sizes().sum(), entries }))
}

/// Download a file of an environment's source
#[utoipa::path(get, path = "/v1/environments/{environment_id}/files/{*path}", operation_id = "getEnvironmentFile", tag = "Environments", security(("key" = ["read"])),
    params(("environment_id" = String, Path), ("path" = String, Path)),
    responses((status = 200, description = "Its bytes", content((Binary = "*/*"))), (status = 206, description = "The range that was asked for", content((Binary = "*/*")))))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments((id, path)): FilePath,
    headers: HeaderMap,
) -> Result<Response> {
    let environment = gateway.environment(&caller.tenant, &EnvironmentId::from_client(&id)?).await?;
    let content = gateway.source_file(&environment, &path).await?;
    download(&gateway, &caller.tenant, &path, &content, &headers).await
}

/// Refuses at once a body that says it is too large.
fn upload(gateway: &Gateway, request: Request) -> Result<impl AsyncRead + Send + Unpin + use<>> {
    let declared =
        request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    if declared.is_some_and(|length| length > gateway.limits.max_upload_bytes) {
        return Err(Error::too_large(ErrorCode::FileTooLarge, "The file", gateway.limits.max_upload_bytes));
    }
    Ok(crate::api::internal::reader(request.into_body()))
}

/// Write a file of an environment's source
///
/// Its directories are made. Sessions see it after the next build.
#[utoipa::path(put, path = "/v1/environments/{environment_id}/files/{*path}", operation_id = "putEnvironmentFile", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path), ("path" = String, Path)), request_body(content((Binary = "application/octet-stream"))),
    responses((status = 200, description = "The file", body = EnvironmentFile)))]
pub async fn write(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments((id, path)): FilePath,
    request: Request,
) -> Result<Json<EnvironmentFile>> {
    let environment = gateway.environment(&caller.tenant, &EnvironmentId::from_client(&id)?).await?;
    let (path, bytes) =
        gateway.write_source_file(&caller.actor(), &environment, &path, upload(&gateway, request)?).await?;
    Ok(Json(EnvironmentFile { path, dir: false, bytes: Some(bytes), mtime: None }))
}

#[derive(Serialize, ToSchema)]
pub struct DeletedPath {
    path: String,
    deleted: bool,
}

/// Delete a file or a directory of an environment's source
#[utoipa::path(delete, path = "/v1/environments/{environment_id}/files/{*path}", operation_id = "deleteEnvironmentFile", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path), ("path" = String, Path)), responses((status = 200, description = "Deleted, with all that it held", body = DeletedPath)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments((id, path)): FilePath,
) -> Result<Json<DeletedPath>> {
    let environment = gateway.environment(&caller.tenant, &EnvironmentId::from_client(&id)?).await?;
    Ok(Json(DeletedPath {
        path: gateway.delete_source(&caller.actor(), &environment, &path).await?,
        deleted: true,
    }))
}

#[derive(Deserialize, ToSchema)]
pub struct NewDirectory {
    path: String,
}

/// Make a directory in an environment's source
#[utoipa::path(post, path = "/v1/environments/{environment_id}/directories", operation_id = "createEnvironmentDirectory", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path)), request_body = NewDirectory, responses((status = 200, description = "The directory", body = EnvironmentFile)))]
pub async fn make_directory(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<EnvironmentId>,
    Body(NewDirectory { path }): Body<NewDirectory>,
) -> Result<Json<EnvironmentFile>> {
    let environment = gateway.environment(&caller.tenant, &id).await?;
    let path = gateway.make_source_directory(&caller.actor(), &environment, &path).await?;
    Ok(Json(EnvironmentFile { path, dir: true, bytes: None, mtime: None }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GitImport {
    #[schema(required = true, nullable = false)]
    git: Option<RepositoryRequest>,
    /// Clear the source first.
    replace: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ImportOptions {
    /// `1` or `true` clears the source first.
    replace: Option<String>,
}

/// Import a project
///
/// A JSON body names a git repository. Any other is a zip, a tar or a gzipped tar, from which a single wrapping
/// directory is stripped.
#[utoipa::path(post, path = "/v1/environments/{environment_id}/import", operation_id = "importEnvironment", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path), ImportOptions), request_body(content((GitImport = "application/json"), (Binary = "application/octet-stream"))),
    responses((status = 200, description = "What came in", body = Imported)))]
pub async fn import(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<EnvironmentId>,
    Params(options): Params<ImportOptions>,
    request: Request,
) -> Result<Json<Imported>> {
    let environment = gateway.environment(&caller.tenant, &id).await?;
    let replaces = match options.replace.as_deref() {
        None | Some("0" | "false") => false,
        Some("1" | "true") => true,
        Some(_) => return Err(Error::invalid("replace", "'replace' is 1, 0, true or false.")),
    };
    let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()?.split(';').next());
    if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
        let archive = upload(&gateway, request)?;
        return gateway.import_archive(&caller.actor(), &environment, archive, replaces).await.map(Json);
    }
    let Body(GitImport { git, replace }) =
        Body::read(&gateway, request, gateway.limits.max_body_bytes).await?;
    let neither = || {
        Error::new(ErrorCode::EnvironmentInvalid, "An import is an archive, or names a repository in 'git'.")
    };
    let repository = git.ok_or_else(|| neither().param("git"))?;
    gateway.import_repository(&caller, &environment, repository, replace.unwrap_or(replaces)).await.map(Json)
}
