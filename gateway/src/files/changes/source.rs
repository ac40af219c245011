//! Reads the content of a change, and sends on what is made of it.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use terret_protocol::checkpoint::Blob;
use terret_protocol::id::TenantId;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::tree::{Change, Version};
use crate::blobs::{Blobs, ByteStream};
use crate::error::{Error, Result};

/// A file past either counts as binary, which is never held in memory.
const MAX_TEXT_BYTES: u64 = 4 << 20;
const MAX_TEXT_LINES: usize = 200_000;
const CHUNKS_IN_FLIGHT: usize = 4;

#[derive(Clone)]
pub struct Source {
    blobs: Blobs,
    tenant: TenantId,
}

pub struct Sink(mpsc::Sender<Bytes>);

impl Source {
    pub fn new(blobs: &Blobs, tenant: &TenantId) -> Self {
        Self { blobs: blobs.clone(), tenant: tenant.clone() }
    }

    /// A missing version is empty.
    pub async fn open(&self, version: Option<&Version>) -> Result<ByteStream> {
        match version {
            Some(Version::File { content, .. }) => {
                self.blobs.read(&self.tenant, vec![content.digest.clone()], None).await
            }
            Some(Version::Link(target)) => Ok(stream::iter([Ok(Bytes::from(target.clone()))]).boxed()),
            None => Ok(stream::empty().boxed()),
        }
    }

    pub fn read_blocking(&self, blob: &Blob) -> Result<Vec<u8>> {
        Handle::current().block_on(self.blobs.read_bytes(&self.tenant, blob, blob.size))
    }

    /// The old and new text, or None if either is binary. What is not UTF-8 is, so that a patch always is UTF-8.
    pub async fn texts(&self, change: &Change) -> Result<Option<(String, String)>> {
        if change.old.iter().chain(&change.new).any(|version| version.size() > MAX_TEXT_BYTES) {
            return Ok(None);
        }
        let (old, new) = tokio::try_join!(self.text(change.old.as_ref()), self.text(change.new.as_ref()))?;
        Ok(old.zip(new))
    }

    async fn text(&self, version: Option<&Version>) -> Result<Option<String>> {
        let bytes: Vec<u8> = self.open(version).await?.map_ok(Vec::from).try_concat().await?;
        let is_text = |text: &String| !text.contains('\0') && text.lines().count() <= MAX_TEXT_LINES;
        Ok(String::from_utf8(bytes).ok().filter(is_text))
    }
}

impl Sink {
    /// What `write` sends, made only as fast as it is read. A failure before the first bytes is an error, and a
    /// later one breaks the stream, or half of it would pass for the whole.
    pub async fn stream<F>(write: impl FnOnce(Self) -> F) -> Result<ByteStream>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
        let writing = tokio::spawn(write(Self(sender)));
        let ending = stream::once(async { writing.await?.map(|()| Bytes::new()) });
        let mut chunks =
            stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(ending).boxed();
        let first = chunks.try_next().await?;
        Ok(stream::iter(first.map(Ok)).chain(chunks).boxed())
    }

    pub async fn send(&self, bytes: impl Into<Bytes>) -> Result<()> {
        self.0.send(bytes.into()).await.map_err(Error::internal)
    }
}
