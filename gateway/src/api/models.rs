use std::collections::{BTreeMap, HashSet};

use axum::Json;
use serde::Serialize;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{HarnessId, TenantId};
use terret_protocol::link::BaseReport;
use terret_protocol::money::Price;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Read};
use super::extract::Segments;
use super::turn::InTurn;
use crate::Gateway;
use crate::connections::Reach;
use crate::error::{Error, Result, quoted};
use crate::store::harnesses::HarnessSettings;

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "object", rename = "model")]
pub struct Model {
    id: String,
    label: String,
    /// The base that runs it.
    backend: String,
    /// Whether the base is installed and has a connection that serves this model.
    available: bool,
    /// Why it is not.
    unavailable_reason: Option<String>,
    default: bool,
    /// Dollars for a million tokens; null when unknown.
    price: Option<Price>,
    /// The first connection's name. Like `created`, it is here for the OpenAI SDKs.
    owned_by: String,
    /// Always 0: not every provider says.
    created: i64,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Backend {
    default: String,
    models: Vec<Model>,
}

/// With `only`, it lists no other model.
fn backend(
    gateway: &Gateway,
    reach: &Reach,
    base: &BaseReport,
    settings: &HarnessSettings,
    only: Option<&str>,
) -> Backend {
    let (offer, usable) = (reach.offer(base, &settings.connections), gateway.check_usable(base));
    let problem = usable.clone().and_then(|()| reach.check()).err().map(|error| error.to_string());
    let default = offer
        .default_model(settings.default_model.as_deref())
        .or(base.models.first().cloned())
        .unwrap_or_default();
    let model = |id: &String| {
        let first = offer.chain(id).into_iter().next();
        let unavailable_reason =
            problem.clone().or_else(|| first.is_none().then(|| "No connection serves it.".into()));
        Model {
            id: id.clone(),
            label: id.clone(),
            backend: base.id.clone(),
            available: unavailable_reason.is_none(),
            unavailable_reason,
            default: *id == default,
            price: first.as_ref().and_then(|connection| connection.price),
            owned_by: first.map(|connection| connection.name).unwrap_or_default(),
            created: 0,
        }
    };
    // A base that cannot run would only repeat the other bases' lists.
    let count = if usable.is_ok() { usize::MAX } else { base.models.len() };
    let ids = offer.models().take(count).filter(|id| only.is_none_or(|only| *id == only));
    // A tenant can have 100,000 models, which take seconds.
    Backend { models: tokio::task::block_in_place(|| ids.map(model).collect()), default }
}

#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "list")]
pub struct ModelCatalog {
    backends: BTreeMap<String, Backend>,
    /// Each available model once, where the OpenAI SDKs look.
    data: Vec<Model>,
}

async fn catalog(gateway: &Gateway, tenant: &TenantId, only: Option<&str>) -> Result<ModelCatalog> {
    let (reach, mut backends) = (gateway.connections.reach(tenant).await?, BTreeMap::new());
    for base in gateway.dispatcher.bases().await.iter() {
        backends.insert(base.id.clone(), backend(gateway, &reach, base, &HarnessSettings::default(), only));
    }
    let mut listed = HashSet::new();
    let models = backends.values().flat_map(|backend| &backend.models);
    let data = models.filter(|model| model.available && listed.insert(&model.id)).cloned().collect();
    Ok(ModelCatalog { backends, data })
}

/// List models
#[utoipa::path(get, path = "/v1/models", operation_id = "listModels", tag = "Harnesses", security(("key" = ["read"])),
    responses((status = 200, description = "Models by base", body = ModelCatalog)))]
pub async fn list(gateway: App, Can(caller, _): Can<Read>, _: InTurn) -> Result<Json<ModelCatalog>> {
    catalog(&gateway, &caller.tenant, None).await.map(Json)
}

/// Read an available model
#[utoipa::path(get, path = "/v1/models/{model_id}", operation_id = "getModel", tag = "Harnesses", security(("key" = ["read"])),
    params(("model_id" = String, Path)), responses((status = 200, description = "The model", body = Model)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    Segments(id): Segments<String>,
) -> Result<Json<Model>> {
    let model = catalog(&gateway, &caller.tenant, Some(&id)).await?.data.pop();
    model.map(Json).ok_or_else(|| {
        Error::new(ErrorCode::ModelNotFound, format!("No model {} is available.", quoted(&id)))
    })
}

#[derive(Serialize, ToSchema)]
pub struct HarnessModels {
    harness_id: HarnessId,
    backend: String,
    default: String,
    /// What runs in place of a model that is not available. The same as `default`.
    fallback: String,
    models: Vec<Model>,
}

/// List a harness's models
#[utoipa::path(get, path = "/v1/harnesses/{harness_id}/models", operation_id = "listHarnessModels", tag = "Harnesses", security(("key" = ["read"])),
    params(("harness_id" = String, Path)), responses((status = 200, description = "Its models", body = HarnessModels)))]
pub async fn of_harness(
    gateway: App,
    Can(caller, _): Can<Read>,
    _: InTurn,
    Segments(name): Segments<String>,
) -> Result<Json<HarnessModels>> {
    let harness = gateway.harness(&caller.tenant, &name).await?;
    let Backend { default, models } = match gateway.base(&harness.base).await {
        Some(base) => backend(
            &gateway,
            &gateway.connections.reach(&caller.tenant).await?,
            &base,
            &harness.settings,
            None,
        ),
        None => Backend::default(),
    };
    Ok(Json(HarnessModels {
        harness_id: harness.id,
        backend: harness.base,
        fallback: default.clone(),
        default,
        models,
    }))
}
