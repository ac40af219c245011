//! Sends the deliveries that are due. Each webhook has senders of its own, so a slow one delays only itself.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use terret_protocol::id::WebhookId;
use terret_protocol::now_ms;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::attempt::LEASE_MS;
use crate::store::deliveries::Backlog;
use crate::{Gateway, store};

const SENDERS_PER_WEBHOOK: usize = 4;
/// Every task's end is a wake-up. Those within this time share one look at the store.
const REST: Duration = Duration::from_millis(50);
const STORE_RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Senders {
    running: JoinSet<()>,
    places: HashMap<WebhookId, Arc<Semaphore>>,
}

impl Gateway {
    /// Never resolves.
    pub(crate) async fn keep_delivering(self: &Arc<Self>) {
        let mut senders = Senders::default();
        loop {
            let next = senders.start(self).await.unwrap_or_else(|error| {
                tracing::error!(%error, "could not look for webhook deliveries; trying again");
                Some(STORE_RETRY)
            });
            sleep(REST).await;
            tokio::select! {
                () = self.cluster.webhooks.notified() => {}
                Some(_) = senders.running.join_next() => {}
                () = sleep(next.unwrap_or_default()), if next.is_some() => {}
            }
        }
    }

    async fn send_backlog(self: Arc<Self>, backlog: Backlog, _place: OwnedSemaphorePermit) {
        if let Err(error) = self.send_all_due(&backlog).await {
            tracing::error!(%error, webhook = %backlog.webhook, "the database failed a delivery; trying again");
            sleep(STORE_RETRY).await;
        }
    }

    async fn send_all_due(&self, Backlog { tenant, webhook, .. }: &Backlog) -> store::Result<()> {
        // Read each time, so that a change applies from the next attempt.
        while let Some(webhook) = self.store.webhook(tenant, webhook).await?.filter(|webhook| webhook.enabled)
            && let Some(mut delivery) =
                self.store.claim_delivery(&webhook, now_ms(), now_ms() + LEASE_MS).await?
        {
            // There may be more, for another sender.
            self.cluster.webhooks.notify_one();
            self.attempt_delivery(&webhook, &mut delivery).await?;
        }
        Ok(())
    }
}

impl Senders {
    /// Adds a sender for each webhook that has something due and a place free. Returns the time until another has.
    async fn start(&mut self, gateway: &Arc<Gateway>) -> store::Result<Option<Duration>> {
        while self.running.try_join_next().is_some() {}
        self.places.retain(|_, places| places.available_permits() < SENDERS_PER_WEBHOOK);
        let (backlogs, now) = (gateway.store.backlogs_of_any_tenant().await?, now_ms());
        let (due, later): (Vec<_>, Vec<_>) =
            backlogs.into_iter().partition(|backlog| backlog.due_at_ms <= now);
        for backlog in due {
            let places = self.places.entry(backlog.webhook.clone());
            let places = places.or_insert_with(|| Arc::new(Semaphore::new(SENDERS_PER_WEBHOOK)));
            if let Ok(place) = places.clone().try_acquire_owned() {
                self.running.spawn(gateway.clone().send_backlog(backlog, place));
            }
        }
        Ok(later.iter().map(|backlog| Duration::from_millis(backlog.due_at_ms.abs_diff(now))).min())
    }
}
