//! One try at sending a delivery, and when the next is due.

use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use terret_mcp::Guard;
use terret_protocol::now_ms;

use super::{PING, signature};
use crate::store::deliveries::{Delivery, DeliveryAttempt, DeliveryStatus};
use crate::store::webhooks::Webhook;
use crate::{Gateway, store};

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a claim lasts: the time to send, and to record that.
pub const LEASE_MS: i64 = 20_000;
/// The seconds to wait after each failure. The one after these is final.
const BACK_OFF: [u64; 9] = [2, 15, 60, 300, 1800, 2 * 3600, 6 * 3600, 12 * 3600, 24 * 3600];
const MAX_RETRY_AFTER_SECONDS: u64 = 3600;

impl Gateway {
    /// The caller holds the delivery's claim.
    pub(super) async fn attempt_delivery(
        &self,
        webhook: &Webhook,
        delivery: &mut Delivery,
    ) -> store::Result<()> {
        let (started_at, clock) = (now_ms() / 1000, Instant::now());
        // The answer's body is never read, so that a URL cannot be used to fetch anything.
        let (status_code, retry_after, error) = match self.post_delivery(webhook, delivery, started_at).await
        {
            Ok(answer) => {
                let (status, retry_after) = (answer.status(), answer.headers().get(RETRY_AFTER));
                let error =
                    (!status.is_success()).then(|| terret_mcp::Error::Status(status.as_u16()).to_string());
                (
                    Some(status.as_u16()),
                    retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
                    error,
                )
            }
            Err(error) => (None, None, Some(error.to_string())),
        };
        let duration_ms = clock.elapsed().as_millis() as u64;
        let pause = pause(delivery.attempts.len(), retry_after).filter(|_| delivery.event.kind != PING);
        let attempt = DeliveryAttempt { started_at, duration_ms, status_code, error };
        self.store
            .record_attempt(delivery, attempt, pause.map(|pause| now_ms() + pause.as_millis() as i64))
            .await?;
        if delivery.status == DeliveryStatus::Failed {
            tracing::info!(webhook = %webhook.id, delivery = %delivery.id, "a delivery was given up");
        }
        Ok(())
    }

    async fn post_delivery(
        &self,
        webhook: &Webhook,
        delivery: &Delivery,
        timestamp: i64,
    ) -> Result<reqwest::Response, terret_mcp::Error> {
        let (id, secret) =
            (delivery.event.id.as_str(), self.secrets.vault.open(&webhook.tenant_id, &webhook.sealed_secret));
        let signature = secret
            .and_then(|secret| signature::sign(&secret, id, timestamp, &delivery.body))
            .ok_or(terret_mcp::Error::Invalid("the secret was sealed under a master key that is gone"))?;
        let request = self
            .guard
            .request(Method::POST, &webhook.url)?
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature)
            .body(delivery.body.clone());
        match tokio::time::timeout(TIMEOUT, request.send()).await {
            Ok(answer) => answer.map_err(Guard::classify),
            Err(_) => Err(terret_mcp::Error::Timeout { seconds: TIMEOUT.as_secs() }),
        }
    }
}

/// None when there is to be no other attempt. Chance keeps what failed together from coming back together.
fn pause(earlier_failures: usize, retry_after: Option<u64>) -> Option<Duration> {
    let asked = retry_after.unwrap_or(0).min(MAX_RETRY_AFTER_SECONDS);
    let seconds = asked.max(*BACK_OFF.get(earlier_failures)?);
    Some(Duration::from_secs(seconds).mul_f64(rand::random_range(1.0..1.2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_until_the_tenth_failure_ends_them() {
        let pauses: Vec<Duration> = (0..100).map_while(|failures| pause(failures, None)).collect();
        assert!(pauses.len() == 9 && pauses.is_sorted(), "{pauses:?}");
        assert!(pauses.iter().sum::<Duration>().as_millis() < super::super::RETENTION_MS as u128);
    }

    #[test]
    fn an_endpoint_can_lengthen_a_pause_up_to_an_hour_but_not_shorten_it() {
        let seconds = |failures, asked| pause(failures, Some(asked)).unwrap().as_secs();
        assert!((100..120).contains(&seconds(0, 100)));
        assert!((3600..4320).contains(&seconds(0, u64::MAX)));
        assert!((60..72).contains(&seconds(2, 0)));
    }
}
