use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Manage, Operator};
use super::extract::{Body, Paging, Segments, typed};
use crate::access;
use crate::cluster::Signal;
use crate::error::{Error, Result, quoted};
use crate::store::Window;
use crate::store::tenants::{Quotas, Tenant};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateTenant {
    /// Up to 64 letters, digits, `-`, `_` and `.`. It is kept in lower case.
    name: String,
}

/// Create a tenant
#[utoipa::path(post, path = "/v1/tenants", operation_id = "createTenant", tag = "Administration", security(("key" = ["operator"])),
    request_body = CreateTenant, responses((status = 200, description = "The tenant", body = Tenant)))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Operator>,
    Body(request): Body<CreateTenant>,
) -> Result<Json<Tenant>> {
    access::create_tenant(&gateway.store, &request.name, Some(caller.key)).await.map(Json)
}

#[derive(Serialize, ToSchema)]
pub struct TenantList {
    tenants: Vec<Tenant>,
    next_cursor: Option<String>,
}

/// List tenants
#[utoipa::path(get, path = "/v1/tenants", operation_id = "listTenants", tag = "Administration", security(("key" = ["operator"])),
    params(Paging), responses((status = 200, description = "Tenants, newest first", body = TenantList)))]
pub async fn list(gateway: App, _: Can<Operator>, window: Window) -> Result<Json<TenantList>> {
    let page = gateway.store.list_any_tenant(&window).await?;
    Ok(Json(TenantList { tenants: page.items, next_cursor: page.next_cursor }))
}

/// Read a tenant, with its quotas
///
/// Only an operator can read another tenant than its own.
#[utoipa::path(get, path = "/v1/tenants/{tenant_id}", operation_id = "getTenant", tag = "Administration", security(("key" = ["manage"])),
    params(("tenant_id" = String, Path)), responses((status = 200, description = "The tenant", body = Tenant)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments(id): Segments<String>,
) -> Result<Json<Tenant>> {
    let actor = caller.acting_in(&gateway.store, Some(&id)).await?;
    Ok(Json(gateway.store.tenant(&actor.tenant).await?))
}

/// Change a tenant's quotas
///
/// A quota that is left out stays as it is, and null lifts it. They apply to the tasks that are accepted afterwards.
#[utoipa::path(patch, path = "/v1/tenants/{tenant_id}", operation_id = "updateTenant", tag = "Administration", security(("key" = ["operator"])),
    params(("tenant_id" = String, Path)), request_body = Quotas, responses((status = 200, description = "The tenant", body = Tenant)))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Operator>,
    Segments(id): Segments<String>,
    Body(changes): Body<Map<String, Value>>,
) -> Result<Json<Tenant>> {
    caller.require_no_budget()?;
    let actor = caller.acting_in(&gateway.store, Some(&id)).await?;
    let tenant = gateway.store.tenant(&actor.tenant).await?;
    let mut merged = json!(tenant.quotas);
    for (name, value) in changes {
        let unknown = || {
            Error::invalid(
                terret_protocol::text::one_line(&name, 80),
                format!("There is no quota {}.", quoted(&name)),
            )
        };
        *merged.get_mut(&name).ok_or_else(unknown)? = value;
    }
    let mut quotas: Quotas = typed(merged)?;
    for name in quotas.shared_connections.iter_mut().flatten() {
        *name = access::plain_name("shared_connections", name)?;
    }
    gateway.store.set_quotas(&actor, &quotas).await?;
    gateway.cluster.announce(Signal::Spending(actor.tenant.clone()));
    gateway.cluster.announce(Signal::Queue);
    Ok(Json(Tenant { quotas, ..tenant }))
}
