//! `/v1/memories`, and a harness's memories.

pub mod agents;
pub mod records;
pub mod tree;

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::routing::any;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use terret_protocol::id::MemoryId;
use utoipa::IntoParams;

pub(super) use self::agents::call_tool;
use super::App;
use super::auth::{Anyone, Can, Read, Run};
use super::extract::{Body, Segments};
use crate::Gateway;
use crate::error::{Error, Resource, Result};
use crate::memories::{self, Visit, provider};
use crate::store::acceptance::Idempotency;
use crate::store::memories::Member;

/// The protocol's routes for what the provider does not do. They say so, and are not described.
const UNSUPPORTED: [&str; 9] = [
    "snapshots",
    "jobs/{job}",
    "query",
    "queries",
    "queries/{name}",
    "consolidations",
    "consolidations/{run}",
    "consolidations/{run}/{action}",
    "records/{record_id}/operations/{name}",
];

pub(super) fn unsupported_routes() -> Router<Arc<Gateway>> {
    UNSUPPORTED.iter().fold(Router::new(), |routes, rest| {
        routes.route(&format!("/v1/memories/{{memory_id}}/{rest}"), any(unsupported))
    })
}

async fn unsupported(
    gateway: App,
    Anyone(caller): Anyone,
    Segments(path): Segments<HashMap<String, String>>,
) -> Result<()> {
    let (member, id) = (memories::member(&caller), MemoryId::from_client(&path["memory_id"])?);
    Visit::to_read(&gateway.store, &member).await?.visible(&id).await?;
    Err(provider::unsupported())
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its description is used")]
struct Repeatable {
    /// For a day, a repeat changes nothing and answers as the first request did.
    #[param(rename = "Idempotency-Key", max_length = 255)]
    key: Option<String>,
}

/// A caller with the scope `read`.
pub struct Reader(Member);

impl FromRequestParts<Arc<Gateway>> for Reader {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        let Can::<Read>(caller, _) = Can::from_request_parts(parts, gateway).await?;
        Ok(Self(memories::member(&caller)))
    }
}

impl Reader {
    async fn visit<'a>(&'a self, gateway: &'a Gateway) -> Result<Visit<'a>> {
        Visit::to_read(&gateway.store, &self.0).await
    }
}

/// A write by a caller with the scope `run`. It has the path too, since a caller is judged before its ids.
pub struct Change {
    member: Member,
    path: HashMap<String, String>,
    body: Value,
    idempotency: Option<Idempotency>,
}

impl FromRequest<Arc<Gateway>> for Change {
    type Rejection = Error;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let Can::<Run>(caller, _) = Can::from_request_parts(&mut parts, gateway).await?;
        let Segments(path) = Segments::from_request_parts(&mut parts, gateway).await?;
        let (route, headers) = (format!("{} {}", parts.method, parts.uri.path()), parts.headers.clone());
        let Body::<Value>(body) = Body::from_request(Request::from_parts(parts, body), gateway).await?;
        let idempotency = super::responses::idempotency(&headers, || json!([route, body]))?;
        Ok(Self { member: memories::member(&caller), path, body, idempotency })
    }
}

impl Change {
    fn id<T: Resource>(&self, name: &str) -> Result<T> {
        T::from_client(&self.path[name])
    }

    fn body<T: DeserializeOwned>(&mut self) -> Result<T> {
        memories::parse(self.body.take())
    }

    async fn visit<'a>(&'a mut self, gateway: &'a Gateway) -> Result<Visit<'a>> {
        Visit::to_write(&gateway.store, &self.member, self.idempotency.take()).await
    }
}
