use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use terret_protocol::id::RequestId;
use terret_protocol::now_ms;
use tokio::io::AsyncWrite;

use super::format::{Record, Writer};
use super::{Contents, Summary};
use crate::blobs::{BlobPlace, Blobs};
use crate::store::copying::StoredObject;
use crate::store::{SCHEMA_VERSION, Store};

/// How long a backup that was killed keeps the trash from being emptied.
const LEASE: Duration = Duration::from_secs(600);
const RENEWAL: Duration = Duration::from_secs(60);
/// Objects up to this size are fetched ahead, since a bucket takes a while to answer for each.
const SMALL_BYTES: u64 = 1 << 20;
const OBJECTS_AHEAD: usize = 16;

/// It is safe beside running gateways, also of an earlier version: it migrates nothing.
pub async fn save(database_url: &str, place: &BlobPlace, output: impl AsyncWrite + Unpin) -> Result<Summary> {
    let store = Store::connect(database_url).await.context("cannot open the database")?;
    let version = store.schema().await?.version;
    ensure!(
        version > 0,
        "there is no database to back up: use the server's --data-dir or TERRET_DATABASE_URL"
    );
    ensure!(version <= SCHEMA_VERSION, "the database is of a later version of Terret: back it up with that");
    let (blobs, id) = (Blobs::open(place, store.clone())?, RequestId::generate());

    // Before the snapshot, so that every object in it stays until it has been copied.
    let keep_trash = || store.note_backup(id.as_str(), now_ms() + LEASE.as_millis() as i64);
    keep_trash().await?;
    let renew = async {
        loop {
            tokio::time::sleep(RENEWAL).await;
            if let Err(error) = keep_trash().await {
                tracing::warn!(%error, "cannot tell the gateways that the backup goes on");
            }
        }
    };
    let summary = tokio::select! {
        summary = copy(&store, &blobs, output) => summary,
        never = renew => never,
    };
    // If this fails, the lease runs out by itself.
    _ = store.forget_backup(id.as_str()).await;
    summary
}

async fn copy(store: &Store, blobs: &Blobs, output: impl AsyncWrite + Unpin) -> Result<Summary> {
    let mut snapshot = store.snapshot_of_any_tenant().await?;
    let master_keys = store.master_keys().await?.in_use().cloned().collect();
    let mut writer = Writer::begin(output, snapshot.schema.version).await?;
    let (mut contents, mut unsound) = (Contents::default(), Vec::new());
    for table in std::mem::take(&mut snapshot.schema.tables) {
        let columns = table.columns.iter().map(|column| column.name.clone()).collect();
        writer.line(&Record::Table { name: table.name.clone(), columns }).await?;
        let mut rows = snapshot.rows(&table);
        while let Some(row) = rows.try_next().await? {
            writer.line(&Record::Row(row)).await?;
            contents.rows += 1;
        }
    }
    let objects: Vec<StoredObject> = snapshot.objects().try_collect().await?;
    // An open snapshot keeps the database from reusing space.
    drop(snapshot);

    let ahead = |object| tokio::spawn(fetch_if_small(blobs.clone(), object));
    let mut objects = stream::iter(objects).map(ahead).buffered(OBJECTS_AHEAD);
    while let Some(fetched) = objects.try_next().await? {
        let (StoredObject { location, digest, .. }, fetched) = fetched?;
        let found = match fetched {
            Some(found) => Some(found),
            None => blobs.object(&location).await?,
        };
        let Some((size, mut content)) = found else {
            unsound.push(location);
            continue;
        };
        writer.line(&Record::Object { location: location.clone(), size }).await?;
        let (mut hasher, mut copied) = (Sha256::new(), 0);
        while let Some(chunk) = content.try_next().await? {
            hasher.update(&chunk);
            copied += chunk.len() as u64;
            writer.bytes(&chunk).await?;
        }
        ensure!(copied == size, "the blob store broke off in the middle of {location}");
        if hex::encode(hasher.finalize()) != digest {
            unsound.push(location);
        }
        contents.objects += 1;
        contents.bytes += size;
    }
    writer.finish().await?;
    Ok(Summary { contents, master_keys, unsound })
}

async fn fetch_if_small(
    blobs: Blobs,
    object: StoredObject,
) -> Result<(StoredObject, Option<(u64, crate::blobs::ByteStream)>)> {
    if object.size <= SMALL_BYTES
        && let Some((size, content)) = blobs.object(&object.location).await?
    {
        let chunks: Vec<_> = content.collect().await;
        return Ok((object, Some((size, stream::iter(chunks).boxed()))));
    }
    Ok((object, None))
}
