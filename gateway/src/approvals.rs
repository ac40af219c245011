//! A harness's policy on tool calls, and people's decisions on the calls that it holds.

use std::time::Duration;

use terret_protocol::approval::{ApprovalStatus, Decision, Policy, TOOL_KINDS};
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{ApprovalId, TenantId};
use terret_protocol::link::BaseReport;

use crate::Gateway;
use crate::cluster::Signal;
use crate::error::{Error, Resource, Result};
use crate::store::Actor;
use crate::store::approvals::Approval;

const MAX_RULES: usize = 100;
const MAX_PATTERN_BYTES: usize = 256;
const MAX_EXPIRY_SECONDS: u32 = 24 * 60 * 60;
const MAX_REASON_BYTES: usize = 4096;
/// How long a decision's answer waits for the runner to confirm it.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn check_policy(policy: &Policy) -> Result<()> {
    if policy.rules.len() > MAX_RULES {
        return Err(Error::invalid("approvals.rules", format!("A policy may have {MAX_RULES} rules.")));
    } else if !(1..=MAX_EXPIRY_SECONDS).contains(&policy.expires_in_seconds) {
        return Err(Error::invalid(
            "approvals.expires_in_seconds",
            format!("An approval expires in 1 to {MAX_EXPIRY_SECONDS} seconds."),
        ));
    }
    for (index, rule) in policy.rules.iter().enumerate() {
        if !rule.names_a_tool() || rule.tool.len() > MAX_PATTERN_BYTES {
            let message = format!("A rule's tool is {}, mcp__SERVER__TOOL or *.", TOOL_KINDS.join(", "));
            return Err(Error::invalid(format!("approvals.rules[{index}].tool"), message));
        } else if rule
            .pattern
            .as_ref()
            .is_some_and(|pattern| !(1..=MAX_PATTERN_BYTES).contains(&pattern.len()))
        {
            return Err(Error::invalid(
                format!("approvals.rules[{index}].pattern"),
                format!("A pattern is 1 to {MAX_PATTERN_BYTES} bytes."),
            ));
        }
    }
    Ok(())
}

pub fn check_support(policy: &Policy, base: &BaseReport) -> Result<()> {
    let approvable = &base.capabilities.approvable_tools;
    let beyond: Vec<&str> =
        policy.restricted_kinds().filter(|kind| !approvable.iter().any(|own| own == kind)).collect();
    if beyond.is_empty() {
        return Ok(());
    }
    let message = format!(
        "{} cannot hold or deny calls of these tools, so the policy has to allow them: {}.",
        base.label,
        beyond.join(", ")
    );
    Err(Error::new(ErrorCode::UnsupportedFeature, message)
        .param("approvals")
        .with("approvable_tools", approvable.clone()))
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
