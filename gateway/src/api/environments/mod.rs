pub mod builds;
pub mod files;
pub mod for_runners;
pub mod toolchain;

use axum::Json;
use serde::Serialize;
use terret_protocol::environment::{Declared, Package};
use terret_protocol::id::{EnvironmentId, HarnessId};
use utoipa::ToSchema;

use self::builds::VersionView;
use super::auth::{Can, Manage, Read};
use super::extract::{Body, PathId};
use super::{App, Deleted};
use crate::Gateway;
use crate::environments::editing::{EnvironmentWrite, Runtime};
use crate::error::Result;
use crate::store::environments::Environment;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "environment", rename_all = "camelCase")]
#[schema(as = Environment)]
pub struct EnvironmentView {
    id: EnvironmentId,
    name: String,
    /// From the name that it was created with.
    slug: String,
    description: String,
    entry: String,
    status: EnvironmentStatus,
    /// Where a session finds it, read-only.
    mount: String,
    /// The one that tasks read.
    version: Option<u64>,
    latest_version: Option<u64>,
    files: SourceSize,
    /// What the active version installed.
    packages: Vec<Package>,
    declared: Declared,
    runtime: Runtime,
    /// Oldest first.
    versions: Vec<VersionView>,
    /// The latest.
    build: Option<VersionView>,
    /// Unix milliseconds.
    created_at: i64,
    updated_at: i64,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum EnvironmentStatus {
    Empty,
    Building,
    Ready,
    Failed,
}

#[derive(Serialize, ToSchema)]
struct SourceSize {
    count: u64,
    bytes: u64,
}

async fn view(gateway: &Gateway, mut environment: Environment) -> Result<EnvironmentView> {
    let builds = gateway.store.builds(&environment).await?;
    // A build that has ended since the environment was read has made itself the active one.
    if builds
        .last()
        .is_some_and(|build| build.layer.is_some() && Some(build.version) != environment.active_version)
    {
        environment = gateway.environment(&environment.tenant, &environment.id).await?;
    }
    let packages = gateway.store.active_packages(&environment).await?;
    let Environment {
        id, slug, mount, settings, active_version, totals, created_at_ms, updated_at_ms, ..
    } = environment;
    let status = match (builds.last(), active_version) {
        (Some(build), _) if build.finished_at.is_none() => EnvironmentStatus::Building,
        (_, Some(_)) => EnvironmentStatus::Ready,
        (Some(_), None) => EnvironmentStatus::Failed,
        (None, None) => EnvironmentStatus::Empty,
    };
    Ok(EnvironmentView {
        id,
        name: settings.name,
        slug,
        description: settings.description,
        entry: settings.entry,
        status,
        mount,
        version: active_version,
        latest_version: builds.last().map(|build| build.version),
        files: SourceSize { count: totals.files, bytes: totals.bytes },
        packages,
        declared: settings.declared,
        runtime: Runtime { python: settings.python },
        build: builds.last().cloned().map(Into::into),
        versions: builds.into_iter().map(Into::into).collect(),
        created_at: created_at_ms,
        updated_at: updated_at_ms,
    })
}

#[derive(Serialize, ToSchema)]
pub struct EnvironmentList {
    environments: Vec<EnvironmentView>,
}

/// List environments
#[utoipa::path(get, path = "/v1/environments", operation_id = "listEnvironments", tag = "Environments", security(("key" = ["read"])),
    responses((status = 200, description = "The tenant's environments, oldest first", body = EnvironmentList)))]
pub async fn list(gateway: App, Can(caller, _): Can<Read>) -> Result<Json<EnvironmentList>> {
    let mut environments = Vec::new();
    for environment in gateway.store.environments(&caller.tenant).await? {
        environments.push(view(&gateway, environment).await?);
    }
    Ok(Json(EnvironmentList { environments }))
}

/// Create an environment
#[utoipa::path(post, path = "/v1/environments", operation_id = "createEnvironment", tag = "Environments", security(("key" = ["manage"])),
    request_body = EnvironmentWrite, responses((status = 200, description = "The environment, which is empty", body = EnvironmentView)))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Body(request): Body<EnvironmentWrite>,
) -> Result<Json<EnvironmentView>> {
    view(&gateway, gateway.create_environment(&caller.actor(), request).await?).await.map(Json)
}

/// Read an environment
#[utoipa::path(get, path = "/v1/environments/{environment_id}", operation_id = "getEnvironment", tag = "Environments", security(("key" = ["read"])),
    params(("environment_id" = String, Path)), responses((status = 200, description = "The environment", body = EnvironmentView)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<EnvironmentId>,
) -> Result<Json<EnvironmentView>> {
    view(&gateway, gateway.environment(&caller.tenant, &id).await?).await.map(Json)
}

/// Change an environment
///
/// Packages and the runtime apply from the next build.
#[utoipa::path(put, path = "/v1/environments/{environment_id}", operation_id = "updateEnvironment", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path)), request_body = EnvironmentWrite, responses((status = 200, description = "The environment", body = EnvironmentView)))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<EnvironmentId>,
    Body(request): Body<EnvironmentWrite>,
) -> Result<Json<EnvironmentView>> {
    let before = gateway.environment(&caller.tenant, &id).await?;
    view(&gateway, gateway.configure_environment(&caller.actor(), before, request).await?).await.map(Json)
}

/// Delete an environment
///
/// A harness that names it keeps the id, and its tasks are refused.
#[utoipa::path(delete, path = "/v1/environments/{environment_id}", operation_id = "deleteEnvironment", tag = "Environments", security(("key" = ["manage"])),
    params(("environment_id" = String, Path)), responses((status = 200, description = "Deleted, with every version", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<EnvironmentId>,
) -> Result<Json<Deleted>> {
    gateway.environment(&caller.tenant, &id).await?;
    gateway.delete_environment(&caller.actor(), &id).await?;
    Ok(Deleted::new("environment", id))
}

#[derive(Serialize, ToSchema)]
pub struct EnvironmentHarnesses {
    id: EnvironmentId,
    harnesses: Vec<HarnessSummary>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = EnvironmentHarness)]
struct HarnessSummary {
    id: HarnessId,
    name: String,
    base: String,
}

/// List the harnesses that name an environment
#[utoipa::path(get, path = "/v1/environments/{environment_id}/harnesses", operation_id = "listEnvironmentHarnesses", tag = "Environments", security(("key" = ["read"])),
    params(("environment_id" = String, Path)), responses((status = 200, description = "Those that a build reaches", body = EnvironmentHarnesses)))]
pub async fn harnesses(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<EnvironmentId>,
) -> Result<Json<EnvironmentHarnesses>> {
    gateway.environment(&caller.tenant, &id).await?;
    let all = gateway.store.harnesses(&caller.tenant).await?.into_iter();
    let harnesses = all
        .filter(|harness| harness.settings.environment.as_ref() == Some(&id))
        .map(|harness| HarnessSummary { id: harness.id, name: harness.settings.name, base: harness.base })
        .collect();
    Ok(Json(EnvironmentHarnesses { id, harnesses }))
}
