//! The routes that runners call, which `terret_protocol::internal` describes. They are not public.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::TryStreamExt;
use serde::Deserialize;
use terret_protocol::checkpoint::Entry;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{RequestId, ResponseId, RunnerId, TenantId};
use terret_protocol::internal::{self, Exchange, NewCheckpoint, Saved};
use terret_protocol::link::{MAX_MESSAGE_BYTES, VERSION, VERSION_HEADER};
use terret_protocol::money::Usd;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use super::App;
use super::auth::Runner;
use super::environments::for_runners;
use super::extract::{Params, PathId, Segments, declared_length};
use crate::Gateway;
use crate::error::{Error, Resource, Result};
use crate::store::files::File;
use crate::store::tasks::Task;

/// A checkpoint takes several times its size in memory, so a tenant's larger ones are read one at a time.
const LARGE_CHECKPOINT_BYTES: usize = 4 << 20;

pub fn routes() -> Router<Arc<Gateway>> {
    Router::new()
        .route(internal::LINK, get(link))
        .route(internal::TRANSCRIPT, get(transcript))
        .route(internal::CHECKPOINT, get(entries).post(save_checkpoint))
        .route(internal::MISSING_BLOBS, post(missing_blobs))
        .route(internal::UPLOAD_BLOBS, post(upload_blobs))
        .route(internal::DOWNLOAD_BLOBS, post(download_blobs))
        .route(internal::ALLOWANCE, post(allowance))
        .route(internal::MEMORY, post(super::memories::call_tool))
        .route(terret_protocol::terminal::ROUTE, get(super::terminal::from_runner))
        .route(internal::ORPHANS, post(orphans))
        .route(internal::CONVERSION, get(document).put(converted).delete(not_converted))
        .route(internal::PUSH, super::git::for_runners())
        .route(internal::BUILD, for_runners::build())
        .route(internal::ERRAND, for_runners::errand())
        .layer(DefaultBodyLimit::max(MAX_MESSAGE_BYTES))
}

async fn link(
    gateway: App,
    _: Runner,
    headers: HeaderMap,
    upgrade: std::result::Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response> {
    if headers.get(VERSION_HEADER).is_none_or(|version| version != VERSION) {
        let message = format!("This gateway speaks version {VERSION} of the runner link.");
        return Err(Error::new(ErrorCode::UnsupportedProtocolVersion, message));
    }
    let upgrade =
        upgrade.map_err(|_| Error::new(ErrorCode::InvalidInput, "The runner link is a WebSocket."))?;
    let (dispatcher, closing) = (gateway.dispatcher.clone(), gateway.draining.clone());
    let upgrade = upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| dispatcher.serve_link(socket, closing)))
}

/// The task of the attempt in the path, which must be under way.
pub(super) struct Running(pub Task);

impl FromRequestParts<Arc<Gateway>> for Running {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        Runner::from_request_parts(parts, gateway).await?;
        let Segments(path) = Segments::<String>::from_request_parts(parts, gateway).await?;
        let named =
            path.split_once('.').and_then(|(id, attempt)| ResponseId::parse(id).zip(attempt.parse().ok()));
        let (id, attempt) = named.ok_or_else(|| ResponseId::missing(&path))?;
        gateway.store.attempt_of_any_tenant(&id, attempt).await?.map(Self).ok_or_else(|| id.not_found())
    }
}

/// The task, build or errand in the path, which keeps the blobs that it sends.
struct Holder {
    tenant: TenantId,
    id: String,
}

impl FromRequestParts<Arc<Gateway>> for Holder {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        Runner::from_request_parts(parts, gateway).await?;
        let Segments(id) = Segments::<String>::from_request_parts(parts, gateway).await?;
        if let Some(job) = RequestId::parse(&id) {
            return Ok(Self { tenant: for_runners::tenant_of(gateway, &job).await?, id });
        }
        let Running(task) = Running::from_request_parts(parts, gateway).await?;
        Ok(Self { tenant: task.tenant, id: task.id.to_string() })
    }
}

async fn transcript(gateway: App, Running(task): Running) -> Result<Json<Vec<Exchange>>> {
    gateway.transcript(&task).await.map(Json)
}

async fn allowance(
    gateway: App,
    Running(task): Running,
    Json(spent): Json<Usd>,
) -> Result<Json<Option<Usd>>> {
    // It can wait for long, and the runner asks another gateway.
    let allowance = gateway.draining.run_until_cancelled(gateway.allowance(&task, spent)).await;
    allowance.ok_or_else(|| Error::new(ErrorCode::HarnessUnavailable, "This gateway is stopping."))?.map(Json)
}

async fn entries(gateway: App, Running(task): Running) -> Result<Json<Vec<Entry>>> {
    Ok(Json(gateway.store.entries(&task).await?))
}

async fn save_checkpoint(gateway: App, Running(task): Running, request: Request) -> Result<Json<Saved>> {
    let is_large = declared_length(&request).is_none_or(|bytes| bytes > LARGE_CHECKPOINT_BYTES);
    let _turn = if is_large { Some(gateway.large_checkpoints.lock(&task.tenant).await) } else { None };
    let Json(checkpoint) = Json::<NewCheckpoint>::from_request(request, &())
        .await
        .map_err(|refusal| Error::new(ErrorCode::InvalidInput, refusal.body_text()))?;
    gateway.save_checkpoint(&task, &checkpoint).await.map(Json)
}

async fn missing_blobs(
    gateway: App,
    holder: Holder,
    Json(digests): Json<Vec<String>>,
) -> Result<Json<Vec<String>>> {
    Ok(Json(gateway.store.hold_blobs(&holder.tenant, &holder.id, &digests).await?))
}

#[derive(Deserialize)]
struct Sizes {
    sizes: String,
}

pub(super) fn reader(body: Body) -> impl AsyncRead + Send + Unpin {
    StreamReader::new(body.into_data_stream().map_err(io::Error::other))
}

async fn upload_blobs(
    gateway: App,
    holder: Holder,
    Params(Sizes { sizes }): Params<Sizes>,
    body: Body,
) -> Result<Json<Vec<String>>> {
    let sizes: Option<Vec<u64>> = sizes.split(',').map(|size| size.parse().ok()).collect();
    let sizes = sizes.ok_or_else(|| Error::invalid("sizes", "'sizes' is a list of numbers."))?;
    let blobs = gateway.blobs.put(&holder.tenant, &holder.id, &sizes, reader(body)).await?;
    if !blobs.iter().map(|blob| blob.size).eq(sizes) {
        return Err(Error::invalid("sizes", "The body is shorter than its blobs."));
    }
    Ok(Json(blobs.into_iter().map(|blob| blob.digest).collect()))
}

async fn download_blobs(gateway: App, holder: Holder, Json(digests): Json<Vec<String>>) -> Result<Body> {
    gateway.blobs.read(&holder.tenant, digests, None).await.map(Body::from_stream)
}

async fn orphans(
    gateway: App,
    _: Runner,
    PathId(runner): PathId<RunnerId>,
    Json(mut directories): Json<Vec<String>>,
) -> Result<Json<Vec<String>>> {
    let live: HashSet<String> =
        gateway.store.live_directories_of_any_tenant(&runner, &directories).await?.into_iter().collect();
    directories.retain(|directory| !live.contains(directory));
    Ok(Json(directories))
}

/// The conversion in the path, with its document.
struct Converting(RequestId, File);

impl FromRequestParts<Arc<Gateway>> for Converting {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, gateway: &Arc<Gateway>) -> Result<Self> {
        Runner::from_request_parts(parts, gateway).await?;
        let Segments(id) = Segments::<String>::from_request_parts(parts, gateway).await?;
        let unwanted = || Error::new(ErrorCode::FileNotFound, "Nobody is waiting for that conversion.");
        let id = RequestId::parse(&id).ok_or_else(unwanted)?;
        let document = gateway.store.document_of_any_tenant(&id).await?.ok_or_else(unwanted)?;
        Ok(Self(id, document))
    }
}

async fn document(gateway: App, Converting(_, file): Converting) -> Result<Body> {
    gateway.blobs.read(&file.tenant, vec![file.content.digest], None).await.map(Body::from_stream)
}

async fn converted(gateway: App, Converting(id, file): Converting, body: Body) -> Result<()> {
    gateway.finish_conversion(&id, &file, reader(body)).await
}

async fn not_converted(gateway: App, Converting(id, file): Converting) -> Result<()> {
    gateway.end_conversion(&id, &file).await
}
