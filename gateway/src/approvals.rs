//! People's decisions on the tool calls that a harness's policy holds.

use std::time::Duration;

use terret_protocol::approval::{ApprovalStatus, Decision};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{ApprovalId, TenantId};

use crate::Gateway;
use crate::cluster::Signal;
use crate::error::{Error, Resource, Result};
use crate::store::Actor;
use crate::store::approvals::Approval;

const MAX_REASON_BYTES: usize = 4096;
/// How long a decision's answer waits for the runner to confirm it.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(PartialEq, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approve,
    Deny,
}

impl Gateway {
    pub(crate) async fn approval(&self, tenant: &TenantId, id: &ApprovalId) -> Result<Approval> {
        self.store.approval(tenant, id).await?.ok_or_else(|| id.not_found())
    }

    /// Repeating a decision changes nothing.
    pub(crate) async fn decide(&self, actor: &Actor, decision: Decision) -> Result<Approval> {
        if decision.reason.as_ref().is_some_and(|reason| reason.len() > MAX_REASON_BYTES) {
            return Err(Error::too_large(ErrorCode::RequestTooLarge, "The reason", MAX_REASON_BYTES as u64)
                .param("reason"));
        }
        let (tenant, id, wanted) = (&actor.tenant, decision.approval.clone(), decision.status);
        let task = self.approval(tenant, &id).await?.response_id;
        let task = self.store.task(tenant, &task).await?.ok_or_else(|| id.not_found())?;
        let (store, cluster, decider, task_id) =
            (self.store.clone(), self.cluster.clone(), actor.clone(), task.id.clone());
        // Apart from the request, so that a client that hangs up cannot leave it stored but not sent.
        let deciding = async move {
            let decided = store.decide(&decider, &task_id, &decision).await;
            cluster.announce(Signal::Intervention(task_id));
            decided
        };
        tokio::spawn(deciding).await??;
        let released =
            || async { Ok(self.store.approval(tenant, &id).await?.filter(|approval| approval.is_released)) };
        _ = tokio::time::timeout(PATIENCE, self.until_found(&task, id.as_str(), released)).await;
        match self.approval(tenant, &id).await? {
            approval if approval.status == wanted => Ok(approval),
            Approval { status, .. } => {
                let state = if status == ApprovalStatus::Pending { "ending" } else { status.as_str() };
                let message = format!("This call no longer waits for a decision: it is {state}.");
                Err(Error::new(ErrorCode::ApprovalNotPending, message).with("status", status.as_str()))
            }
        }
    }
}
