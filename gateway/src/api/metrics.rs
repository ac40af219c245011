use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::App;
use super::auth::{Can, Operator};
use crate::error::Result;

/// Read metrics
///
/// Counters and histograms are this gateway's own. The queue and the runners are the whole cluster's.
#[utoipa::path(get, path = "/metrics", operation_id = "getMetrics", tag = "Administration", security(("key" = ["operator"])),
    responses((status = 200, description = "Prometheus's text format", body = String, content_type = "text/plain")))]
pub async fn read(gateway: App, _: Can<Operator>) -> Result<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], gateway.metrics().await?))
}
