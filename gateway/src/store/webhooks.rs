//! The endpoints that a tenant's events are sent to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::{TenantId, WebhookId};
use utoipa::ToSchema;

use super::outbox::EventType;
use super::row::{Columns, all, to_json};
use super::{Actor, Page, Result, Store, Window, audit};

#[derive(Debug, Serialize, ToSchema)]
#[serde(tag = "object", rename = "webhook")]
pub struct Webhook {
    pub id: WebhookId,
    pub tenant_id: TenantId,
    pub url: String,
    pub description: String,
    pub events: BTreeSet<EventType>,
    pub enabled: bool,
    pub created_at: i64,
    #[serde(skip)]
    pub sealed_secret: String,
}

/// A field that is left out stays as it is, or on a new webhook takes its default.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookWrite {
    /// Required on a new webhook.
    pub url: Option<String>,
    pub description: Option<String>,
    /// By default, every type that there is now.
    pub events: Option<BTreeSet<EventType>>,
    /// While false, it gets no new events and its pending deliveries wait.
    pub enabled: Option<bool>,
}

fn read(row: &AnyRow) -> Result<Webhook> {
    Ok(Webhook {
        id: row.id("id")?,
        tenant_id: row.id("tenant_id")?,
        url: row.try_get("url")?,
        description: row.try_get("description")?,
        events: row.json("events")?,
        enabled: row.count("enabled")? == 1,
        created_at: row.seconds("created_at")?,
        sealed_secret: row.try_get("sealed_secret")?,
    })
}

impl Store {
    /// False if the tenant has `limit` webhooks already.
    pub async fn create_webhook(&self, actor: &Actor, webhook: &Webhook, limit: i64) -> Result<bool> {
        let mut write = self.write().await?;
        write
            .lock_row("SELECT 1 FROM tenants WHERE id = $1 FOR NO KEY UPDATE", actor.tenant.as_str())
            .await?;
        let insert = sqlx::query(
            "INSERT INTO webhooks (tenant_id, id, url, description, events, enabled, sealed_secret, created_at)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8 WHERE (SELECT COUNT(*) FROM webhooks WHERE tenant_id = $1) < $9",
        )
        .bind(actor.tenant.as_str())
        .bind(webhook.id.as_str())
        .bind(&webhook.url)
        .bind(&webhook.description)
        .bind(to_json(&webhook.events)?)
        .bind(i64::from(webhook.enabled))
        .bind(&webhook.sealed_secret)
        .bind(webhook.created_at * 1000)
        .bind(limit);
        if insert.execute(&mut *write).await?.rows_affected() == 0 {
            return Ok(false);
        }
        audit::record(&mut write, actor, "webhook.create", webhook.id.as_str()).await?;
        write.commit().await.map(|()| true)
    }

    pub async fn webhook(&self, tenant: &TenantId, id: &WebhookId) -> Result<Option<Webhook>> {
        let find = sqlx::query("SELECT * FROM webhooks WHERE tenant_id = $1 AND id = $2");
        let row = find.bind(tenant.as_str()).bind(id.as_str()).fetch_optional(&self.pool).await?;
        row.as_ref().map(read).transpose()
    }

    pub async fn webhooks(&self, tenant: &TenantId, window: &Window) -> Result<Page<Webhook>> {
        let rows =
            sqlx::query("SELECT * FROM webhooks WHERE tenant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3")
                .bind(tenant.as_str())
                .bind(window.bound())
                .bind(window.rows())
                .fetch_all(&self.pool)
                .await?;
        Ok(window.page(all(rows, read)?, |webhook| webhook.id.to_string()))
    }

    pub async fn update_webhook(&self, actor: &Actor, id: &WebhookId, change: &WebhookWrite) -> Result<bool> {
        let update = sqlx::query(
            "UPDATE webhooks SET url = COALESCE($3, url), description = COALESCE($4, description),
             events = COALESCE($5, events), enabled = COALESCE($6, enabled) WHERE tenant_id = $1 AND id = $2",
        )
        .bind(actor.tenant.as_str())
        .bind(id.as_str())
        .bind(change.url.as_deref())
        .bind(change.description.as_deref())
        .bind(change.events.as_ref().map(to_json).transpose()?)
        .bind(change.enabled.map(i64::from));
        self.audited(update, actor, "webhook.update", id.as_str()).await
    }

    pub async fn delete_webhook(&self, actor: &Actor, id: &WebhookId) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM webhooks WHERE tenant_id = $1 AND id = $2");
        let delete = delete.bind(actor.tenant.as_str()).bind(id.as_str());
        self.audited(delete, actor, "webhook.delete", id.as_str()).await
    }
}
