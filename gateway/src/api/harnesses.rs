use std::sync::Arc;

use axum::Json;
use axum::http::header::ETAG;
use axum::http::{HeaderMap, HeaderName};
use axum::response::Response;
use serde::Serialize;
use serde_json::Value;
use terret_protocol::approval::Policy;
use terret_protocol::egress::Egress;
use terret_protocol::error::ErrorCode;
use terret_protocol::event::Event;
use terret_protocol::id::{HarnessId, ResponseId, SessionId, TenantId};
use terret_protocol::money::Usd;
use utoipa::ToSchema;

use super::auth::{Can, Manage, Read};
use super::extract::{Body, Segments};
use super::harness_writes::{configuration, entity_tag, precondition};
use super::responses::idempotency;
use super::turn::InTurn;
use super::{App, Deleted};
use crate::Gateway;
use crate::connections::Reach;
use crate::error::{Error, Result, quoted};
use crate::harnesses::editing::HarnessWrite;
use crate::harnesses::folder::SkillFile;
use crate::harnesses::mcp::McpServer;
use crate::harnesses::plugins::wire::PluginView;
use crate::harnesses::skills::Skill;
use crate::store::harnesses::Harness;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "harness", rename_all = "camelCase")]
#[schema(as = Harness)]
pub struct HarnessView {
    id: HarnessId,
    name: String,
    base: String,
    base_label: String,
    /// The harness's own, or else its base's. Absent if it has none and no model is available.
    #[serde(skip_serializing_if = "Option::is_none")]
    default_model: Option<String>,
    /// It has no model of its own. That stays so when it is written back with this and `defaultModel` unchanged.
    follows_base_model: bool,
    system_prompt: String,
    mcp_servers: Vec<McpServer>,
    skills: Vec<Skill>,
    plugins: Vec<PluginView>,
    disabled_tools: Vec<String>,
    approvals: Option<Policy>,
    max_step: Option<u32>,
    timeout_seconds: Option<u32>,
    max_cost_usd: Option<Usd>,
    connections: Vec<String>,
    egress: Egress,
    #[serde(skip_serializing_if = "Option::is_none")]
    environment: Option<terret_protocol::id::EnvironmentId>,
    /// Unix milliseconds.
    created_at: i64,
}

async fn view(
    gateway: &Gateway,
    reach: &Reach<'_>,
    Harness { id, base, settings, created_at_ms, .. }: Harness,
) -> HarnessView {
    let (base_label, base_default) = match gateway.base(&base).await {
        Some(report) => {
            (report.label.clone(), reach.offer(&report, &settings.connections).default_model(None))
        }
        None => (base.clone(), None),
    };
    HarnessView {
        id,
        name: settings.name,
        base,
        base_label,
        follows_base_model: settings.default_model.is_none(),
        default_model: settings.default_model.or(base_default),
        system_prompt: settings.system_prompt,
        mcp_servers: settings.mcp_servers.into_iter().map(McpServer::from).collect(),
        skills: settings.skills.into_iter().map(Skill::from).collect(),
        plugins: settings.plugins.into_iter().map(PluginView::from).collect(),
        disabled_tools: settings.disabled_tools,
        approvals: settings.approvals,
        max_step: settings.max_step,
        timeout_seconds: settings.timeout_seconds,
        max_cost_usd: settings.max_cost_usd,
        connections: settings.connections,
        egress: settings.egress,
        environment: settings.environment,
        created_at: created_at_ms,
    }
}

type Tagged = ([(HeaderName, String); 1], Json<HarnessView>);

async fn answer(gateway: &Gateway, tenant: &TenantId, harness: Harness) -> Result<Tagged> {
    let tag = [(ETAG, entity_tag(&harness.version()))];
    Ok((tag, Json(view(gateway, &gateway.connections.reach(tenant).await?, harness).await)))
}

#[derive(Serialize, ToSchema)]
pub struct HarnessList {
    harnesses: Vec<HarnessView>,
}

/// List harnesses
#[utoipa::path(get, path = "/v1/harnesses", operation_id = "listHarnesses", tag = "Harnesses", security(("key" = ["read"])),
    responses((status = 200, description = "The tenant's harnesses, oldest first", body = HarnessList)))]
pub async fn list(gateway: App, Can(caller, _): Can<Read>, _: InTurn) -> Result<Json<HarnessList>> {
    let (reach, mut harnesses) = (gateway.connections.reach(&caller.tenant).await?, Vec::new());
    for harness in gateway.harnesses(&caller.tenant).await? {
        harnesses.push(view(&gateway, &reach, harness).await);
    }
    Ok(Json(HarnessList { harnesses }))
}

/// Read a harness
///
/// The answer's `ETag` changes whenever a setting does.
#[utoipa::path(get, path = "/v1/harnesses/{harness_id}", operation_id = "getHarness", tag = "Harnesses", security(("key" = ["read"])),
    params(("harness_id" = String, Path)), responses((status = 200, description = "The harness", body = HarnessView, headers(("ETag" = String, description = "For `If-Match`")))))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments(name): Segments<String>,
) -> Result<Tagged> {
    answer(&gateway, &caller.tenant, gateway.harness(&caller.tenant, &name).await?).await
}

/// Create a harness
#[utoipa::path(post, path = "/v1/harnesses", operation_id = "createHarness", tag = "Harnesses", security(("key" = ["manage"])),
    params(("Idempotency-Key" = Option<String>, Header, max_length = 255, description = "A repeat creates nothing and answers with the first harness")),
    request_body = HarnessWrite, responses((status = 200, description = "The harness", body = HarnessView, headers(("ETag" = String, description = "For `If-Match`")))))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Manage>,
    headers: HeaderMap,
    Body(body): Body<Value>,
) -> Result<Tagged> {
    let idempotency = idempotency(&headers, || body.clone())?;
    let harness =
        gateway.create_harness(&caller.actor(), configuration(&headers, body)?, idempotency).await?;
    answer(&gateway, &caller.tenant, harness).await
}

/// Replace a harness's configuration
///
/// A setting that is left out is cleared. The change applies from each session's next task.
#[utoipa::path(put, path = "/v1/harnesses/{harness_id}", operation_id = "updateHarness", tag = "Harnesses", security(("key" = ["manage"])),
    params(("harness_id" = String, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` of a read. If the harness has changed since, the answer is 412")),
    request_body = HarnessWrite, responses((status = 200, description = "The harness", body = HarnessView, headers(("ETag" = String, description = "For `If-Match`")))))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments(name): Segments<String>,
    headers: HeaderMap,
    body: Result<Body<Value>>,
) -> Result<Tagged> {
    let before = gateway.harness(&caller.tenant, &name).await?;
    let version = before.version();
    // A stale write is refused as stale, whatever else is wrong with it.
    let condition = precondition(&headers, &version)?;
    let request = configuration(&headers, body?.0)?;
    let harness = gateway.configure_harness(&caller.actor(), before, request, condition).await?;
    answer(&gateway, &caller.tenant, harness).await
}

/// Delete a harness
///
/// Its sessions can still be read and deleted, but not continued.
#[utoipa::path(delete, path = "/v1/harnesses/{harness_id}", operation_id = "deleteHarness", tag = "Harnesses", security(("key" = ["manage"])),
    params(("harness_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments(name): Segments<String>,
) -> Result<Json<Deleted>> {
    let harness = gateway.harness(&caller.tenant, &name).await?;
    gateway.store.delete_harness(&caller.actor(), &harness.id).await?;
    Ok(Deleted::new("harness", harness.id))
}

#[derive(Serialize, ToSchema)]
pub struct SkillFiles {
    pub files: Vec<SkillFile>,
}

/// Read a skill's folder
#[utoipa::path(get, path = "/v1/harnesses/{harness_id}/skills/{skill_name}/files", operation_id = "getSkillFiles", tag = "Harnesses", security(("key" = ["read"])),
    params(("harness_id" = String, Path), ("skill_name" = String, Path)), responses((status = 200, description = "Every file, byte for byte", body = SkillFiles)))]
pub async fn skill_files(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments((harness, name)): Segments<(String, String)>,
) -> Result<Json<SkillFiles>> {
    let skills = gateway.harness(&caller.tenant, &harness).await?.settings.skills;
    let bundle = skills.into_iter().find(|skill| skill.name == name).and_then(|skill| skill.bundle);
    let bundle = bundle.ok_or_else(|| {
        Error::new(ErrorCode::SkillNotFound, format!("This harness has no skill {}.", quoted(&name)))
    })?;
    Ok(Json(SkillFiles { files: gateway.folder(&caller.tenant, &bundle).await?.into_files() }))
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used: frames are put together from the log's JSON")]
struct FeedFrame {
    session_id: SessionId,
    response_id: ResponseId,
    event: Event,
}

/// Follow the events of all of a harness's tasks
///
/// Tasks that are unfinished when the feed opens are sent from their first event. It never ends by itself.
#[utoipa::path(get, path = "/v1/harnesses/{harness_id}/events", operation_id = "followHarness", tag = "Harnesses", security(("key" = ["read"])),
    params(("harness_id" = String, Path)), responses((status = 200, description = "Each event, with its task", content((FeedFrame = "text/event-stream")))))]
pub async fn events(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments(name): Segments<String>,
) -> Result<Response> {
    let harness = gateway.harness(&caller.tenant, &name).await?;
    Ok(gateway.event_stream(&caller, Arc::clone(&gateway).feed(caller.tenant.clone(), harness).await?))
}
