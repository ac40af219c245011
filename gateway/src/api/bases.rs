use axum::Json;
use serde::Serialize;
use terret_protocol::error::ErrorCode;
use terret_protocol::link::{BaseCapabilities, BaseReport, BaseState, FromGateway};
use terret_protocol::provider::ModelApi;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Operator, Read};
use super::extract::Segments;
use crate::access::Caller;
use crate::error::{Error, Result, quoted};
use crate::store::keys::Scope;

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "base")]
pub struct Base {
    id: String,
    label: String,
    /// The pinned version; null for a program that the operator named.
    version: Option<String>,
    /// The provider format that it speaks.
    api: ModelApi,
    capabilities: BaseCapabilities,
    status: BaseState,
    /// Why its installation failed. Only operators see this.
    problem: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct BaseList {
    bases: Vec<Base>,
}

/// List the agent CLIs that harnesses can be based on
#[utoipa::path(get, path = "/v1/bases", operation_id = "listBases", tag = "Harnesses", security(("key" = ["read"])),
    responses((status = 200, description = "The bases that the runners know", body = BaseList)))]
pub async fn list(gateway: App, Can(caller, _): Can<Read>) -> Json<BaseList> {
    Json(BaseList {
        bases: gateway.dispatcher.bases().await.iter().map(|base| view(&caller, base.clone())).collect(),
    })
}

fn view(
    caller: &Caller,
    BaseReport { id, label, version, api, capabilities, state, problem, .. }: BaseReport,
) -> Base {
    let problem = problem.filter(|_| caller.scopes.contains(&Scope::Operator));
    Base { id, label, version, api, capabilities, status: state, problem }
}

/// Install a base on every connected runner
///
/// It answers at once; the base's `status` shows how the installation goes.
#[utoipa::path(post, path = "/v1/bases/{base_id}/install", operation_id = "installBase", tag = "Harnesses", security(("key" = ["operator"])),
    params(("base_id" = String, Path)), responses((status = 200, description = "The base", body = Base)))]
pub async fn install(
    gateway: App,
    Can(caller, _): Can<Operator>,
    Segments(id): Segments<String>,
) -> Result<Json<Base>> {
    let missing = || Error::new(ErrorCode::BaseNotFound, format!("There is no base {}.", quoted(&id)));
    let base = gateway.base(&id).await.ok_or_else(missing)?;
    gateway.dispatcher.order_all(FromGateway::Install { base: id }).await?;
    Ok(Json(view(
        &caller,
        BaseReport { state: base.state.max(BaseState::Installing), problem: None, ..base },
    )))
}
