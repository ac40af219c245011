use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use super::auth::{Can, Read};
use super::extract::Paging;
use crate::error::Result;
use crate::store::Window;
use crate::store::questions::PendingQuestion;

#[derive(Serialize, ToSchema)]
pub struct InputRequestList {
    input_requests: Vec<PendingQuestion>,
    next_cursor: Option<String>,
}

/// List the questions that wait for an answer
///
/// An answer is a task whose input is an `input_response` item.
#[utoipa::path(get, path = "/v1/input_requests", operation_id = "listInputRequests", tag = "Control", security(("key" = ["read"])),
    params(Paging), responses((status = 200, description = "Questions, newest first", body = InputRequestList)))]
pub async fn list(gateway: App, Can(caller, _): Can<Read>, window: Window) -> Result<Json<InputRequestList>> {
    let page = gateway.store.questions(&caller.tenant, &window).await?;
    Ok(Json(InputRequestList { input_requests: page.items, next_cursor: page.next_cursor }))
}
