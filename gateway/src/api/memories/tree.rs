use axum::Json;
use serde::Serialize;
use serde_json::Value;
use terret_protocol::id::{MemoryGrantId, MemoryId};
use utoipa::ToSchema;

use super::{Change, Reader, Repeatable};
use crate::api::auth::{Can, Run};
use crate::api::extract::{Params, PathId};
use crate::api::{App, Deleted};
use crate::error::Result;
use crate::memories::grants::MemoryGrantWrite;
use crate::memories::tree::{Memory, MemoryDeletion, MemoryList, MemoryWrite, TreeQuery};
use crate::memories::{Visit, member, provider};
use crate::store::memories::Grant;

#[derive(Serialize, ToSchema)]
pub struct MemoryCatalog {
    #[schema(value_type = Vec<Object>)]
    data: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
pub struct MemoryGrantList {
    data: Vec<Grant>,
}

/// List memory providers
#[utoipa::path(get, path = "/v1/memories/providers", operation_id = "listMemoryProviders", tag = "Memories", security(("key" = ["read"])),
    responses((status = 200, description = "The built-in provider, and what it does", body = MemoryCatalog)))]
pub async fn providers(_: Reader) -> Json<MemoryCatalog> {
    Json(MemoryCatalog { data: vec![provider::description()] })
}

/// List record types
#[utoipa::path(get, path = "/v1/memories/types", operation_id = "listMemoryTypes", tag = "Memories", security(("key" = ["read"])),
    responses((status = 200, description = "The core types", body = MemoryCatalog)))]
pub async fn types(_: Reader) -> Json<MemoryCatalog> {
    Json(MemoryCatalog { data: provider::types() })
}

/// List memories
///
/// By default, those whose parent the caller cannot see.
#[utoipa::path(get, path = "/v1/memories", operation_id = "listMemories", tag = "Memories", security(("key" = ["read"])),
    params(TreeQuery),
    responses((status = 200, description = "Memories, highest first and then newest first", body = MemoryList)))]
pub async fn list(
    gateway: App,
    reader: Reader,
    Params(query): Params<TreeQuery>,
) -> Result<Json<MemoryList>> {
    reader.visit(&gateway).await?.memories(query).await.map(Json)
}

/// Create a memory
///
/// Needs `create` on its parent. The caller is granted every privilege on it.
#[utoipa::path(post, path = "/v1/memories", operation_id = "createMemory", tag = "Memories", security(("key" = ["run"])),
    params(Repeatable), request_body = MemoryWrite,
    responses((status = 200, description = "The memory", body = Memory)))]
pub async fn create(gateway: App, mut change: Change) -> Result<Json<Memory>> {
    let request = change.body()?;
    change.visit(&gateway).await?.create(request).await.map(Json)
}

/// Read a memory
#[utoipa::path(get, path = "/v1/memories/{memory_id}", operation_id = "getMemory", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path)),
    responses((status = 200, description = "The memory", body = Memory)))]
pub async fn read(gateway: App, reader: Reader, PathId(id): PathId<MemoryId>) -> Result<Json<Memory>> {
    reader.visit(&gateway).await?.memory(&id).await.map(Json)
}

/// Change or move a memory
///
/// Needs `write`, or to restrict or move it `delete`, and `create` on its new parent.
#[utoipa::path(put, path = "/v1/memories/{memory_id}", operation_id = "updateMemory", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable), request_body = MemoryWrite,
    responses((status = 200, description = "The memory", body = Memory)))]
pub async fn update(gateway: App, mut change: Change) -> Result<Json<Memory>> {
    let (id, request) = (change.id("memory_id")?, change.body()?);
    change.visit(&gateway).await?.update(&id, request).await.map(Json)
}

/// Delete a memory
///
/// Needs `delete`. Its records and all that is below it go too, restricted or not.
#[utoipa::path(delete, path = "/v1/memories/{memory_id}", operation_id = "deleteMemory", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable),
    responses((status = 200, description = "Deleted", body = MemoryDeletion)))]
pub async fn delete(gateway: App, mut change: Change) -> Result<Json<MemoryDeletion>> {
    let id = change.id("memory_id")?;
    change.visit(&gateway).await?.delete(&id).await.map(Json)
}

/// List a memory's grants
///
/// Needs `delete`.
#[utoipa::path(get, path = "/v1/memories/{memory_id}/grants", operation_id = "listMemoryGrants", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path)),
    responses((status = 200, description = "Its own grants, and then those that it inherits", body = MemoryGrantList)))]
pub async fn grants(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<MemoryId>,
) -> Result<Json<MemoryGrantList>> {
    let member = member(&caller);
    let data = Visit::to_read(&gateway.store, &member).await?.grants(&id).await?;
    Ok(Json(MemoryGrantList { data }))
}

/// Grant privileges on a memory
///
/// Needs `delete`. It replaces that principal's grant on this memory.
#[utoipa::path(post, path = "/v1/memories/{memory_id}/grants", operation_id = "createMemoryGrant", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable), request_body = MemoryGrantWrite,
    responses((status = 200, description = "The grant", body = Grant)))]
pub async fn grant(gateway: App, mut change: Change) -> Result<Json<Grant>> {
    let (id, request) = (change.id("memory_id")?, change.body()?);
    change.visit(&gateway).await?.grant(&id, request).await.map(Json)
}

/// Revoke a grant
///
/// Needs `delete`.
#[utoipa::path(delete, path = "/v1/memories/{memory_id}/grants/{grant_id}", operation_id = "deleteMemoryGrant", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), ("grant_id" = String, Path), Repeatable),
    responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn revoke(gateway: App, mut change: Change) -> Result<Json<Deleted>> {
    let (memory, id): (_, MemoryGrantId) = (change.id("memory_id")?, change.id("grant_id")?);
    change.visit(&gateway).await?.revoke(&memory, &id).await?;
    Ok(Deleted::new("memory.grant", id))
}
