use axum::Json;
use serde::{Deserialize, Serialize};
use terret_protocol::approval::{ApprovalStatus, Decision};
use terret_protocol::id::ApprovalId;
use utoipa::{IntoParams, ToSchema};

use super::App;
use super::auth::{Can, Read, Run};
use super::extract::{Body, Paging, Params, PathId};
use crate::approvals::Verdict;
use crate::error::Result;
use crate::store::Window;
use crate::store::approvals::Approval;
use crate::store::keys::Scope;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filters {
    /// Only those with this status.
    status: Option<ApprovalStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct ApprovalList {
    approvals: Vec<Approval>,
    next_cursor: Option<String>,
}

/// List the tool calls that have been held
#[utoipa::path(get, path = "/v1/approvals", operation_id = "listApprovals", tag = "Control", security(("key" = ["read"])),
    params(Paging, Filters), responses((status = 200, description = "Approvals, newest first", body = ApprovalList)))]
pub async fn list(
    gateway: App,
    Can(caller, _): Can<Read>,
    Params(filters): Params<Filters>,
    window: Window,
) -> Result<Json<ApprovalList>> {
    let page = gateway.store.approvals(&caller.tenant, filters.status, &window).await?;
    Ok(Json(ApprovalList { approvals: page.items, next_cursor: page.next_cursor }))
}

/// Read an approval
#[utoipa::path(get, path = "/v1/approvals/{approval_id}", operation_id = "getApproval", tag = "Control", security(("key" = ["read"])),
    params(("approval_id" = String, Path)), responses((status = 200, description = "The approval", body = Approval)))]
pub async fn read(
    gateway: App,
    Can(caller, _): Can<Read>,
    PathId(id): PathId<ApprovalId>,
) -> Result<Json<Approval>> {
    gateway.approval(&caller.tenant, &id).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DecideApproval {
    decision: Verdict,
    /// The agent is told the reason for a denial.
    reason: Option<String>,
}

/// Approve or deny a tool call
///
/// It holds for that one call. Since it answers with the call, another key's task takes `read` too.
#[utoipa::path(post, path = "/v1/approvals/{approval_id}/decision", operation_id = "decideApproval", tag = "Control", security(("key" = ["run"])),
    params(("approval_id" = String, Path)), request_body = DecideApproval, responses((status = 200, description = "The approval", body = Approval)))]
pub async fn decide(
    gateway: App,
    Can(caller, _): Can<Run>,
    PathId(id): PathId<ApprovalId>,
    Body(DecideApproval { decision, reason }): Body<DecideApproval>,
) -> Result<Json<Approval>> {
    let task =
        gateway.store.task(&caller.tenant, &gateway.approval(&caller.tenant, &id).await?.response_id).await?;
    caller.require(task.is_none_or(|task| task.key != caller.key).then_some(Scope::Read))?;
    let status = match decision {
        Verdict::Approve => ApprovalStatus::Approved,
        Verdict::Deny => ApprovalStatus::Denied,
    };
    let reason = reason.filter(|reason| !reason.trim().is_empty());
    gateway.decide(&caller.actor(), Decision { approval: id, status, reason }).await.map(Json)
}
