use axum::{Extension, Json};
use serde::Deserialize;
use terret_protocol::id::ResponseId;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Run};
use super::buffers::Owner;
use super::extract::{Body, PathId};
use crate::error::Result;
use crate::tasks::steer::Steer;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SteerRequest {
    input: String,
    /// Answer at once. The response's `steer` item then says what became of it.
    background: Option<bool>,
}

/// Send a message into a running task
///
/// Answers when the message has landed or missed. A CLI takes it between steps, so that can be after a long command.
#[utoipa::path(post, path = "/v1/responses/{response_id}/steer", operation_id = "steerResponse", tag = "Control", security(("key" = ["run"])),
    params(("response_id" = String, Path)), request_body = SteerRequest, responses((status = 200, description = "What became of it", body = Steer)))]
pub async fn steer(
    gateway: App,
    Can(caller, _): Can<Run>,
    Extension(owner): Extension<Owner>,
    PathId(id): PathId<ResponseId>,
    Body(SteerRequest { input, background }): Body<SteerRequest>,
) -> Result<Json<Steer>> {
    let task = gateway.controllable_task(&caller.tenant, &id).await?;
    let steer = gateway.steer(caller.actor(), &task, input).await?;
    owner.turn.end();
    if background == Some(true) {
        return Ok(Json(steer));
    }
    gateway.until_steered(&task, steer).await.map(Json)
}
