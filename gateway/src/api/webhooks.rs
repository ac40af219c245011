use axum::Json;
use serde::{Deserialize, Serialize};
use terret_protocol::id::{DeliveryId, WebhookId};
use utoipa::{IntoParams, ToSchema};

use super::auth::{Can, Manage};
use super::extract::{Body, Paging, Params, PathId, Segments};
use super::{App, Deleted};
use crate::error::{Resource, Result};
use crate::store::Window;
use crate::store::deliveries::{Delivery, DeliveryStatus};
use crate::store::webhooks::{Webhook, WebhookWrite};

#[derive(Serialize, ToSchema)]
pub struct CreatedWebhook {
    #[serde(flatten)]
    webhook: Webhook,
    /// The key of its signatures. It is shown only here.
    secret: String,
}

/// Create a webhook
#[utoipa::path(post, path = "/v1/webhooks", operation_id = "createWebhook", tag = "Webhooks", security(("key" = ["manage"])),
    request_body = WebhookWrite, responses((status = 200, description = "The webhook and its secret", body = CreatedWebhook)))]
pub async fn create(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Body(request): Body<WebhookWrite>,
) -> Result<Json<CreatedWebhook>> {
    let (webhook, secret) = gateway.create_webhook(&caller.actor(), request).await?;
    Ok(Json(CreatedWebhook { webhook, secret: secret.expose().to_owned() }))
}

#[derive(Serialize, ToSchema)]
pub struct WebhookList {
    webhooks: Vec<Webhook>,
    next_cursor: Option<String>,
}

/// List webhooks
#[utoipa::path(get, path = "/v1/webhooks", operation_id = "listWebhooks", tag = "Webhooks", security(("key" = ["manage"])),
    params(Paging), responses((status = 200, description = "Webhooks, newest first", body = WebhookList)))]
pub async fn list(gateway: App, Can(caller, _): Can<Manage>, window: Window) -> Result<Json<WebhookList>> {
    let page = gateway.store.webhooks(&caller.tenant, &window).await?;
    Ok(Json(WebhookList { webhooks: page.items, next_cursor: page.next_cursor }))
}

/// Read a webhook
#[utoipa::path(get, path = "/v1/webhooks/{webhook_id}", operation_id = "getWebhook", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path)), responses((status = 200, description = "The webhook", body = Webhook)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<WebhookId>,
) -> Result<Json<Webhook>> {
    gateway.webhook(&caller.tenant, &id).await.map(Json)
}

/// Change a webhook
///
/// A new URL also applies to pending deliveries.
#[utoipa::path(patch, path = "/v1/webhooks/{webhook_id}", operation_id = "updateWebhook", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path)), request_body = WebhookWrite, responses((status = 200, description = "The webhook", body = Webhook)))]
pub async fn update(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<WebhookId>,
    Body(request): Body<WebhookWrite>,
) -> Result<Json<Webhook>> {
    gateway.update_webhook(&caller.actor(), &id, request).await.map(Json)
}

/// Delete a webhook
///
/// Its pending deliveries are not sent.
#[utoipa::path(delete, path = "/v1/webhooks/{webhook_id}", operation_id = "deleteWebhook", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path)), responses((status = 200, description = "Deleted", body = Deleted)))]
pub async fn delete(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<WebhookId>,
) -> Result<Json<Deleted>> {
    if !gateway.store.delete_webhook(&caller.actor(), &id).await? {
        return Err(id.not_found());
    }
    Ok(Deleted::new("webhook", id))
}

/// Send a test event
///
/// Sends `webhook.ping` once, also to a webhook that is not enabled, and waits for the answer.
#[utoipa::path(post, path = "/v1/webhooks/{webhook_id}/test", operation_id = "testWebhook", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path)), responses((status = 200, description = "The delivery, which has succeeded or failed", body = Delivery)))]
pub async fn test(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<WebhookId>,
) -> Result<Json<Delivery>> {
    gateway.ping_webhook(&caller.actor(), &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DeliveryFilter {
    /// Only deliveries with this status.
    #[param(inline)]
    status: Option<DeliveryStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct WebhookDeliveryList {
    deliveries: Vec<Delivery>,
    next_cursor: Option<String>,
}

/// List a webhook's deliveries
#[utoipa::path(get, path = "/v1/webhooks/{webhook_id}/deliveries", operation_id = "listWebhookDeliveries", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path), Paging, DeliveryFilter), responses((status = 200, description = "Those of the last seven days, newest first", body = WebhookDeliveryList)))]
pub async fn deliveries(
    gateway: App,
    Can(caller, _): Can<Manage>,
    PathId(id): PathId<WebhookId>,
    Params(filter): Params<DeliveryFilter>,
    window: Window,
) -> Result<Json<WebhookDeliveryList>> {
    let webhook = gateway.webhook(&caller.tenant, &id).await?;
    let page = gateway.store.deliveries(&webhook, filter.status, &window).await?;
    Ok(Json(WebhookDeliveryList { deliveries: page.items, next_cursor: page.next_cursor }))
}

/// Send a delivery's event again
#[utoipa::path(post, path = "/v1/webhooks/{webhook_id}/deliveries/{delivery_id}/redeliver", operation_id = "redeliverWebhookEvent", tag = "Webhooks", security(("key" = ["manage"])),
    params(("webhook_id" = String, Path), ("delivery_id" = String, Path)), responses((status = 200, description = "A new, pending delivery", body = Delivery)))]
pub async fn redeliver(
    gateway: App,
    Can(caller, _): Can<Manage>,
    Segments((webhook, delivery)): Segments<(String, String)>,
) -> Result<Json<Delivery>> {
    let (webhook, delivery) = (WebhookId::from_client(&webhook)?, DeliveryId::from_client(&delivery)?);
    gateway.redeliver(&caller.actor(), &webhook, &delivery).await.map(Json)
}
