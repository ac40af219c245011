use axum::Json;
use serde_json::Value;
use terret_protocol::memory::ToolCall;

use super::Reader;
use crate::api::App;
use crate::api::auth::{Can, Manage};
use crate::api::extract::{Body, Segments};
use crate::api::internal::Running;
use crate::error::Result;
use crate::memories::harness::{HarnessMemories, HarnessMemoriesWrite};
use crate::memories::{member, parse};

/// Read a harness's memories
#[utoipa::path(get, path = "/v1/harnesses/{harness_id}/memories", operation_id = "getHarnessMemories", tag = "Memories", security(("key" = ["read"])),
    params(("harness_id" = String, Path)),
    responses((status = 200, description = "Its agent's principal, grants and settings", body = HarnessMemories)))]
pub async fn read(
    gateway: App,
    Reader(caller): Reader,
    Segments(name): Segments<String>,
) -> Result<Json<HarnessMemories>> {
    let harness = gateway.harness(&caller.actor.tenant, &name).await?;
    gateway.harness_memories(&caller, &harness.id).await.map(Json)
}

/// Set a harness's default memory
#[utoipa::path(put, path = "/v1/harnesses/{harness_id}/memories", operation_id = "updateHarnessMemories", tag = "Memories", security(("key" = ["manage"])),
    params(("harness_id" = String, Path)), request_body = HarnessMemoriesWrite,
    responses((status = 200, description = "Its agent's principal, grants and settings", body = HarnessMemories)))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments(name): Segments<String>,
    Body(body): Body<Value>,
) -> Result<Json<HarnessMemories>> {
    let (harness, caller) = (gateway.harness(&caller.tenant, &name).await?, member(&caller));
    gateway.set_harness_memories(&caller, &harness.id, parse(body)?).await?;
    gateway.harness_memories(&caller, &harness.id).await.map(Json)
}

/// For runners.
pub(in crate::api) async fn call_tool(
    gateway: App,
    Running(task): Running,
    Json(call): Json<ToolCall>,
) -> Result<Json<std::result::Result<String, String>>> {
    gateway.use_memory_tool(&task, call).await.map(Json)
}
