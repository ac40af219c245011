//! A task's share of the budgets of its tenant and its key, which only the gateway can hand out.

use std::time::Duration;

use terret_protocol::error::{ErrorBody, ErrorCode};
use terret_protocol::fact::Outcome;
use terret_protocol::internal::ALLOWANCE;
use terret_protocol::money::Usd;
use tokio::time::{sleep, timeout};

use crate::gateway_api::GatewayApi;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A gateway that has vanished closes no connection, so an unanswered request is sent again.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// How much the task may spend in all, or `None` when a budget is spent. It asks until a gateway answers.
pub async fn ask(gateway: &GatewayApi, attempt: String, spent: Usd) -> Option<Usd> {
    let mut pause = FIRST_PAUSE;
    loop {
        match timeout(LONGEST_WAIT, gateway.post::<Option<Usd>>(ALLOWANCE, &attempt, &spent)).await {
            Ok(Ok(Some(total))) if total <= spent => {
                tracing::warn!(%total, %spent, "the allowance did not grow")
            }
            Ok(Ok(total)) => return total,
            Ok(Err(error)) => tracing::warn!("cannot get an allowance yet: {error}"),
            Err(_) => tracing::debug!("still waiting for an allowance"),
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

pub fn exhausted() -> Outcome {
    let message = "The budget of this task's tenant or key is spent.";
    Outcome::Failed(ErrorBody::new(ErrorCode::QuotaExhausted, message))
}
