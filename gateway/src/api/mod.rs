//! HTTP: one file for each resource.

mod approvals;
mod arenas;
mod artifacts;
mod audit;
mod auth;
mod bases;
pub mod buffers;
mod connections;
mod cookie;
#[cfg(test)]
mod description;
mod discovery;
mod download;
mod edge;
mod environments;
mod evals;
mod evidence;
mod extract;
mod files;
mod git;
mod harness_writes;
mod harnesses;
mod incoming;
mod internal;
mod keys;
mod mcp;
mod memories;
mod metrics;
mod models;
mod plugins;
mod questions;
mod responses;
mod routing;
mod runners;
mod runs;
mod schedules;
mod secrets;
mod sessions;
mod shares;
mod sign_in;
mod sse;
mod steer;
mod table;
mod tenants;
mod terminal;
pub mod tls;
mod turn;
mod usage;
mod users;
mod webhooks;
mod workflows;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::serve::Listener;
use serde::Serialize;
use terret_protocol::error::ErrorCode;
use tokio::net::TcpListener;
use tower::Layer;
use utoipa::ToSchema;

use self::tls::{RunnerPort, TlsListener};
use crate::Gateway;
use crate::error::Error;

type App = State<Arc<Gateway>>;

/// Runners are served on one port only: their own, if they have one.
pub async fn serve(
    gateway: Arc<Gateway>,
    listener: TcpListener,
    runner_port: Option<RunnerPort>,
) -> std::io::Result<()> {
    let public = table::router().merge(memories::unsupported_routes());
    let listener = terret_http::dropping_stalled(listener, gateway.limits.client_timeout());
    match runner_port.map(|port| TlsListener::new(port, gateway.limits.client_timeout())).transpose()? {
        None => serve_on(listener, public.merge(internal::routes()), &gateway).await,
        Some(tls) => {
            tokio::join!(serve_on(listener, public, &gateway), serve_on(tls, internal::routes(), &gateway));
        }
    }
    Ok(())
}

async fn serve_on(listener: impl Listener, routes: Router<Arc<Gateway>>, gateway: &Arc<Gateway>) {
    let router = routes
        .fallback(async || {
            Error::new(ErrorCode::EndpointNotFound, "There is no such endpoint; /openapi.json lists them.")
        })
        .method_not_allowed_fallback(async || {
            Error::new(ErrorCode::MethodNotAllowed, "This route does not take that method.")
        })
        .layer(axum::middleware::map_response(edge::name_route))
        .with_state(gateway.clone());
    // Around the router rather than inside it, because it rewrites paths.
    let service = axum::middleware::from_fn_with_state(gateway.clone(), edge::handle).layer(router);
    terret_http::serve(listener, service, gateway.limits.client_timeout(), gateway.draining.clone()).await
}

/// The answer to a deletion.
#[derive(Serialize, ToSchema)]
struct Deleted {
    id: String,
    object: &'static str,
    deleted: bool,
}

impl Deleted {
    fn new(object: &'static str, id: impl ToString) -> axum::Json<Self> {
        axum::Json(Self { id: id.to_string(), object, deleted: true })
    }
}
