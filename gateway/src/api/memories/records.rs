use axum::Json;
use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::Value;
use terret_protocol::id::{MemoryId, RecordId};

use super::{Change, Reader, Repeatable};
use crate::api::App;
use crate::api::download::{Binary, download};
use crate::api::extract::{Body, Params, PathId, Segments};
use crate::error::{Resource, Result};
use crate::memories::graph::{MemoryGraph, MemoryGraphRequest};
use crate::memories::reading::{
    AsOf, HistoryQuery, MemoryPrime, MemoryRecordList, MemoryRecords, PrimeQuery, RecordsQuery,
};
use crate::memories::recall::{MemoryRecall, MemoryRecallRequest};
use crate::memories::record::Record;
use crate::memories::writing::{MemoryErase, MemoryErasure, MemoryObservation, Remembered};
use crate::memories::{RecordWrite, parse};

fn ids(memory: &str, record: &str) -> Result<(MemoryId, RecordId)> {
    Ok((MemoryId::from_client(memory)?, RecordId::from_client(record)?))
}

/// List a memory's records
#[utoipa::path(get, path = "/v1/memories/{memory_id}/records", operation_id = "listMemoryRecords", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path), RecordsQuery),
    responses((status = 200, description = "Its own records, newest first", body = MemoryRecordList)))]
pub async fn list(
    gateway: App,
    reader: Reader,
    PathId(id): PathId<MemoryId>,
    Params(query): Params<RecordsQuery>,
) -> Result<Json<MemoryRecordList>> {
    reader.visit(&gateway).await?.records(&id, query).await.map(Json)
}

/// Remember a record
///
/// Needs `write`.
#[utoipa::path(post, path = "/v1/memories/{memory_id}/records", operation_id = "createMemoryRecord", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable), request_body = RecordWrite,
    responses((status = 200, description = "The record, and the facts that it ended or contradicts", body = Remembered)))]
pub async fn remember(gateway: App, mut change: Change) -> Result<Json<Remembered>> {
    let (id, request) = (change.id("memory_id")?, change.body()?);
    change.visit(&gateway).await?.remember(&id, request).await.map(Json)
}

/// Read a record
#[utoipa::path(get, path = "/v1/memories/{memory_id}/records/{record_id}", operation_id = "getMemoryRecord", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path), ("record_id" = String, Path), AsOf),
    responses((status = 200, description = "The record, even if it is forgotten", body = Record)))]
pub async fn read(
    gateway: App,
    reader: Reader,
    Segments((memory, id)): Segments<(String, String)>,
    Params(when): Params<AsOf>,
) -> Result<Json<Record>> {
    let (memory, id) = ids(&memory, &id)?;
    reader.visit(&gateway).await?.record(&memory, &id, when).await.map(Json)
}

/// Revise a record
///
/// Needs `write`. The version before is kept.
#[utoipa::path(patch, path = "/v1/memories/{memory_id}/records/{record_id}", operation_id = "reviseMemoryRecord", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), ("record_id" = String, Path), Repeatable), request_body = RecordWrite,
    responses((status = 200, description = "The new version", body = Record)))]
pub async fn revise(gateway: App, mut change: Change) -> Result<Json<Record>> {
    let (memory, id, request) = (change.id("memory_id")?, change.id("record_id")?, change.body()?);
    change.visit(&gateway).await?.revise(&memory, &id, request).await.map(Json)
}

/// Forget a record
///
/// Needs `write`. It leaves lists, searches and priming, and keeps its history.
#[utoipa::path(delete, path = "/v1/memories/{memory_id}/records/{record_id}", operation_id = "forgetMemoryRecord", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), ("record_id" = String, Path), Repeatable),
    responses((status = 200, description = "The record", body = Record)))]
pub async fn forget(gateway: App, mut change: Change) -> Result<Json<Record>> {
    let (memory, id) = (change.id("memory_id")?, change.id("record_id")?);
    change.visit(&gateway).await?.forget(&memory, &id).await.map(Json)
}

/// List a record's versions
#[utoipa::path(get, path = "/v1/memories/{memory_id}/records/{record_id}/history", operation_id = "listMemoryRecordVersions", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path), ("record_id" = String, Path), HistoryQuery),
    responses((status = 200, description = "Versions, oldest first", body = MemoryRecords)))]
pub async fn history(
    gateway: App,
    reader: Reader,
    Segments((memory, id)): Segments<(String, String)>,
    Params(query): Params<HistoryQuery>,
) -> Result<Json<MemoryRecords>> {
    let (memory, id) = ids(&memory, &id)?;
    reader.visit(&gateway).await?.history(&memory, &id, query).await.map(Json)
}

/// Download a record's file
#[utoipa::path(get, path = "/v1/memories/{memory_id}/records/{record_id}/content/{index}", operation_id = "getMemoryRecordFile", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path), ("record_id" = String, Path), ("index" = String, Path), AsOf),
    responses((status = 200, description = "The bytes of that part", content((Binary = "*/*"))), (status = 206, description = "The range that was asked for", content((Binary = "*/*")))))]
pub async fn content(
    gateway: App,
    reader: Reader,
    Segments((memory, id, index)): Segments<(String, String, String)>,
    Params(when): Params<AsOf>,
    headers: HeaderMap,
) -> Result<Response> {
    let (memory, id) = ids(&memory, &id)?;
    let (name, blob) = reader.visit(&gateway).await?.file(&memory, &id, &index, when).await?;
    download(&gateway, &reader.0.actor.tenant, &name, &blob, &headers).await
}

/// Observe episodes
///
/// Needs `write`. An episode that the memory already has is not kept twice.
#[utoipa::path(post, path = "/v1/memories/{memory_id}/observe", operation_id = "observeMemory", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable), request_body = MemoryObservation,
    responses((status = 200, description = "A record for each episode", body = MemoryRecords)))]
pub async fn observe(gateway: App, mut change: Change) -> Result<Json<MemoryRecords>> {
    let (id, request) = (change.id("memory_id")?, change.body()?);
    let data = change.visit(&gateway).await?.observe(&id, request).await?;
    Ok(Json(MemoryRecords { data, next: None }))
}

/// Erase records
///
/// Needs `delete`. Every version goes, with its search terms and files.
#[utoipa::path(post, path = "/v1/memories/{memory_id}/erase", operation_id = "eraseMemoryRecords", tag = "Memories", security(("key" = ["run"])),
    params(("memory_id" = String, Path), Repeatable), request_body = MemoryErase,
    responses((status = 200, description = "What was erased, and where copies may be left", body = MemoryErasure)))]
pub async fn erase(gateway: App, mut change: Change) -> Result<Json<MemoryErasure>> {
    let (id, request) = (change.id("memory_id")?, change.body()?);
    change.visit(&gateway).await?.erase(&id, request).await.map(Json)
}

/// Search a memory and those below it
#[utoipa::path(post, path = "/v1/memories/{memory_id}/recall", operation_id = "recallMemory", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path)), request_body = MemoryRecallRequest,
    responses((status = 200, description = "Records, best first", body = MemoryRecall)))]
pub async fn recall(
    gateway: App,
    reader: Reader,
    PathId(id): PathId<MemoryId>,
    Body(body): Body<Value>,
) -> Result<Json<MemoryRecall>> {
    let request = parse(body)?;
    reader.visit(&gateway).await?.recall(Some(&id), request).await.map(Json)
}

/// Read records and references as a graph
#[utoipa::path(post, path = "/v1/memories/{memory_id}/graph", operation_id = "getMemoryGraph", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path)), request_body = MemoryGraphRequest,
    responses((status = 200, description = "The graph", body = MemoryGraph)))]
pub async fn graph(
    gateway: App,
    reader: Reader,
    PathId(id): PathId<MemoryId>,
    Body(body): Body<Value>,
) -> Result<Json<MemoryGraph>> {
    let request = parse(body)?;
    reader.visit(&gateway).await?.graph(Some(&id), request).await.map(Json)
}

/// Read a memory's standing records
#[utoipa::path(get, path = "/v1/memories/{memory_id}/prime", operation_id = "primeMemory", tag = "Memories", security(("key" = ["read"])),
    params(("memory_id" = String, Path), PrimeQuery),
    responses((status = 200, description = "The newest that fit the budget", body = MemoryPrime)))]
pub async fn prime(
    gateway: App,
    reader: Reader,
    PathId(id): PathId<MemoryId>,
    Params(query): Params<PrimeQuery>,
) -> Result<Json<MemoryPrime>> {
    reader.visit(&gateway).await?.prime(&id, query).await.map(Json)
}
