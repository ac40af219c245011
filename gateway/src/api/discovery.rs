//! What anyone may ask without a key.

use std::collections::BTreeMap;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde::Serialize;
use terret_protocol::error::ErrorCode;
use terret_protocol::{UHP_VERSION, UHP_VERSIONS};
use utoipa::ToSchema;

use super::App;
use crate::error::{Error, Result};

const CAPABILITIES: &[(&str, bool)] = &[
    ("streaming", true),
    ("sessions", true),
    ("cancellation", true),
    ("idempotency", true),
    ("resume", true),
    ("input_requests", true),
    ("input_history", true),
    ("environments", true),
    ("session_branching", true),
    ("files_input", true),
    ("files_output", true),
    ("session_listing", true),
    ("harness_management", true),
    ("harness_idempotency", true),
    ("harness_retirement", false),
    ("plugins", true),
    ("session_sharing", true),
    ("memories", true),
];

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "uhp.discovery")]
pub struct Discovery {
    protocol: &'static str,
    versions: Vec<&'static str>,
    default_version: &'static str,
    conformance_class: &'static str,
    capabilities: BTreeMap<&'static str, bool>,
    /// The Agent Plugins manifests that it reads.
    plugin_schemas: Vec<&'static str>,
    implementation: Implementation,
}

#[derive(Serialize, ToSchema)]
struct Implementation {
    name: &'static str,
    version: &'static str,
}

/// Discover the protocol's versions and capabilities
#[utoipa::path(get, path = "/v1/uhp", operation_id = "getDiscovery", tag = "Discovery",
    responses((status = 200, description = "What this server can do", body = Discovery)))]
pub async fn discover() -> Json<Discovery> {
    Json(Discovery {
        protocol: "uhp",
        versions: UHP_VERSIONS.to_vec(),
        default_version: UHP_VERSION,
        conformance_class: "full",
        capabilities: CAPABILITIES.iter().copied().collect(),
        plugin_schemas: vec![crate::harnesses::plugins::MANIFEST_SCHEMA],
        implementation: Implementation { name: "Terret", version: env!("CARGO_PKG_VERSION") },
    })
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
}

/// Check that the server is alive
#[utoipa::path(get, path = "/healthz", operation_id = "getLiveness", tag = "Discovery",
    responses((status = 200, description = "It is", body = Health)))]
pub async fn liveness() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Check that the server can take tasks
#[utoipa::path(get, path = "/readyz", operation_id = "getReadiness", tag = "Discovery",
    responses((status = 200, description = "The database answers and a runner is connected", body = Health)))]
pub async fn readiness(gateway: App) -> Result<Json<Health>> {
    gateway.store.ping().await?;
    if !gateway.dispatcher.has_runner() {
        return Err(Error::new(ErrorCode::HarnessUnavailable, "No runner is connected."));
    }
    Ok(Json(Health { status: "ok" }))
}

/// Read this description
#[utoipa::path(get, path = "/openapi.json", operation_id = "getDescription", tag = "Discovery",
    responses((status = 200, description = "An OpenAPI document", body = Object)))]
pub async fn describe() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], include_str!("../../../openapi/terret.json"))
}
