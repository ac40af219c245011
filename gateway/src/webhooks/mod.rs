//! Webhooks: what a tenant can do with them. `courier` sends what is due.

mod attempt;
mod courier;
mod signature;

use reqwest::Method;
use serde_json::json;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{DeliveryId, TenantId, WebhookId};
use terret_protocol::now_ms;
use terret_protocol::secret::Secret;
use url::Url;

use crate::error::{Error, Resource, Result};
use crate::store::Actor;
use crate::store::deliveries::Delivery;
use crate::store::outbox::{EventType, WebhookEvent};
use crate::store::webhooks::{Webhook, WebhookWrite};
use crate::{Gateway, access};

const MAX_WEBHOOKS: i64 = 50;
const MAX_URL_BYTES: usize = 2048;
const RETENTION_MS: i64 = 7 * 24 * 60 * 60 * 1000;
const PING: &str = "webhook.ping";

impl Gateway {
    pub(crate) async fn create_webhook(
        &self,
        actor: &Actor,
        write: WebhookWrite,
    ) -> Result<(Webhook, Secret)> {
        let WebhookWrite { url, description, events, enabled } = self.checked_webhook(write)?;
        let secret = signature::new_secret();
        let webhook = Webhook {
            id: WebhookId::generate(),
            tenant_id: actor.tenant.clone(),
            url: url.ok_or_else(|| Error::invalid("url", "'url' is required."))?,
            description: description.unwrap_or_default(),
            events: events.unwrap_or_else(|| EventType::ALL.into()),
            enabled: enabled.unwrap_or(true),
            created_at: now_ms() / 1000,
            sealed_secret: self.secrets.vault.seal(&actor.tenant, &secret).await?,
        };
        if !self.store.create_webhook(actor, &webhook, MAX_WEBHOOKS).await? {
            return Err(Error::new(
                ErrorCode::LimitReached,
                format!("A tenant may have {MAX_WEBHOOKS} webhooks."),
            ));
        }
        Ok((webhook, secret))
    }

    pub(crate) async fn webhook(&self, tenant: &TenantId, id: &WebhookId) -> Result<Webhook> {
        self.store.webhook(tenant, id).await?.ok_or_else(|| id.not_found())
    }

    pub(crate) async fn update_webhook(
        &self,
        actor: &Actor,
        id: &WebhookId,
        write: WebhookWrite,
    ) -> Result<Webhook> {
        self.store.update_webhook(actor, id, &self.checked_webhook(write)?).await?;
        // Deliveries may have waited for it to be enabled.
        self.cluster.webhooks.notify_one();
        self.webhook(&actor.tenant, id).await
    }

    /// Sends an event now, whatever the webhook's settings, and returns how that went.
    pub(crate) async fn ping_webhook(&self, actor: &Actor, id: &WebhookId) -> Result<Delivery> {
        let webhook = self.webhook(&actor.tenant, id).await?;
        let (event, until) = (WebhookEvent::new(PING, json!({ "id": id })), now_ms() + attempt::LEASE_MS);
        let mut delivery = self.store.add_delivery(actor, "webhook.test", &webhook, &event, until).await?;
        // The courier takes over if this request is dropped.
        self.cluster.webhooks.notify_one();
        self.attempt_delivery(&webhook, &mut delivery).await?;
        Ok(delivery)
    }

    /// A new delivery of the same event, with attempts of its own.
    pub(crate) async fn redeliver(
        &self,
        actor: &Actor,
        id: &WebhookId,
        delivery: &DeliveryId,
    ) -> Result<Delivery> {
        let webhook = self.webhook(&actor.tenant, id).await?;
        let earlier = self.store.delivery(&webhook, delivery).await?.ok_or_else(|| delivery.not_found())?;
        let again =
            self.store.add_delivery(actor, "webhook.redeliver", &webhook, &earlier.event, now_ms()).await?;
        self.cluster.webhooks.notify_one();
        Ok(again)
    }

    pub(crate) async fn prune_deliveries(&self) -> Result<()> {
        Ok(self.store.prune_deliveries_of_any_tenant(now_ms() - RETENTION_MS).await?)
    }

    fn checked_webhook(&self, write: WebhookWrite) -> Result<WebhookWrite> {
        if let Some(description) = write.description.as_deref().filter(|text| !text.is_empty()) {
            access::check_label("description", description)?;
        }
        if write.events.as_ref().is_some_and(|events| events.is_empty()) {
            return Err(Error::invalid(
                "events",
                "'events' names at least one type; 'enabled' turns a webhook off.",
            ));
        }
        Ok(WebhookWrite { url: write.url.map(|url| self.checked_webhook_url(&url)).transpose()?, ..write })
    }

    /// A name's addresses can change, so the guard judges those as it connects.
    fn checked_webhook_url(&self, text: &str) -> Result<String> {
        let refused = |message: String| Error::invalid("url", message);
        let url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES)
            .ok_or_else(|| {
                refused(format!("A webhook's URL is http or https, of up to {MAX_URL_BYTES} bytes."))
            })?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(refused(
                "A URL can be read back, so it takes no credentials; verify the signature.".into(),
            ));
        }
        match self.guard.request(Method::POST, url.as_str()) {
            Ok(_) => Ok(url.into()),
            Err(error) => Err(refused(format!("The URL is refused: {error}."))),
        }
    }
}
