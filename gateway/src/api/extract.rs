//! Extractors that refuse bad input in the error envelope, naming the field at fault.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::header::CONTENT_LENGTH;
use axum::http::request::Parts;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use terret_protocol::error::ErrorCode;
use terret_protocol::json::mend_and_count;
use terret_protocol::text::one_line;
use utoipa::IntoParams;

use super::buffers::{Owner, Unfinished};
use crate::Gateway;
use crate::error::{Error, Resource, Result};
pub use crate::fields::typed;
use crate::fields::{MAX_DEPTH, is_too_deep};
use crate::store::Window;

/// A value takes some seventy bytes in memory and can be two on the wire.
const MAX_JSON_VALUES: usize = 500_000;
/// A longer body waits for its turn, and is parsed where it holds up no other request.
const MAX_INLINE_PARSE_BYTES: usize = 32 << 10;
const MAX_PAGE: usize = 100;
const DEFAULT_PAGE: usize = 20;

/// A JSON object, whatever the request's content type says. No body at all counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Gateway>> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, gateway: &Arc<Gateway>) -> Result<Self> {
        Self::read(gateway, request, gateway.limits.max_body_bytes).await
    }
}

impl<T: DeserializeOwned> Body<T> {
    pub async fn read(gateway: &Gateway, request: Request, max_bytes: usize) -> Result<Self> {
        let owner: Owner = request.extensions().get().cloned().unwrap_or_default();
        let mut unfinished = gateway.buffers.for_body(&owner);
        let bytes = read_body(request, max_bytes, &mut unfinished).await?;
        let value = if bytes.len() <= MAX_INLINE_PARSE_BYTES {
            parse(bytes)?
        } else {
            gateway.buffers.turns.wait_for(&owner).await?;
            // The thread keeps the turn, since it goes on when its request is dropped.
            tokio::task::spawn_blocking(move || (parse(bytes), owner).0).await??
        };
        typed(value).map(Self)
    }
}

fn parse(mut bytes: Vec<u8>) -> Result<Value> {
    if mend_and_count(&mut bytes) > MAX_JSON_VALUES {
        let message = format!("The body has more than {MAX_JSON_VALUES} JSON values.");
        return Err(Error::new(ErrorCode::RequestTooLarge, message).with("max_values", MAX_JSON_VALUES));
    }
    let value = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes) {
        [] => Value::Object(Default::default()),
        json => serde_json::from_slice(json).map_err(|error| match error.to_string() {
            problem if problem.starts_with("recursion limit") => too_deep(),
            problem => Error::new(ErrorCode::InvalidInput, format!("The body is not valid JSON: {problem}.")),
        })?,
    };
    if !value.is_object() {
        return Err(Error::new(ErrorCode::InvalidInput, "The body must be a JSON object."));
    } else if is_too_deep(&value) {
        return Err(too_deep());
    }
    Ok(value)
}

fn too_deep() -> Error {
    Error::new(ErrorCode::InvalidInput, format!("The body may be nested {MAX_DEPTH} deep."))
}

pub fn declared_length(request: &Request) -> Option<usize> {
    request.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

async fn read_body(request: Request, limit: usize, unfinished: &mut Option<Unfinished>) -> Result<Vec<u8>> {
    let too_large = || Error::too_large(ErrorCode::RequestTooLarge, "The request's body", limit as u64);
    if declared_length(&request).is_some_and(|length| length > limit) {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), request.into_body().into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk =
            chunk.map_err(|_| Error::new(ErrorCode::InvalidInput, "The request's body was cut off."))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        unfinished.iter_mut().try_for_each(|body| body.grow(chunk.len()))?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = Query::try_from_uri(&parts.uri);
        query.map(|Query(params)| Self(params)).map_err(|error| unreadable(&error.body_text()))
    }
}

/// The path's parameters, as text.
pub struct Segments<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Segments<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(segments)| Self(segments)).map_err(|error| unreadable(&error.body_text()))
    }
}

fn unreadable(problem: &str) -> Error {
    Error::new(ErrorCode::InvalidInput, format!("{}.", one_line(problem, 300)))
}

/// The path's one parameter. Text that cannot be such an id is simply not found.
pub struct PathId<T>(pub T);

impl<T: Resource, S: Send + Sync> FromRequestParts<S> for PathId<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Segments(id) = Segments::<String>::from_request_parts(parts, state).await?;
        T::from_client(&id).map(Self)
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many to list; 20 by default.
    #[param(minimum = 1, maximum = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Window {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Params(Paging { limit, cursor }) = Params::from_request_parts(parts, state).await?;
        window(limit, cursor, MAX_PAGE, "cursor")
    }
}

pub fn window(limit: Option<usize>, after: Option<String>, max: usize, cursor_param: &str) -> Result<Window> {
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=max).contains(&limit) {
        return Err(Error::invalid("limit", format!("'limit' must be from 1 to {max}.")));
    }
    let after = after.filter(|cursor| !cursor.is_empty());
    if after.as_ref().is_some_and(|cursor| !cursor.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')) {
        return Err(Error::invalid(
            cursor_param,
            format!("'{cursor_param}' is not one that this server gave out."),
        ));
    }
    Ok(Window { limit, after })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct InTenant {
    /// Another tenant, for a key with the `operator` scope.
    pub tenant_id: Option<String>,
}
