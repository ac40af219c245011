//! Objects by their location, for a backup and a restore.

use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::io::AsyncRead;
use tokio::task::JoinSet;

use super::{Blobs, ByteStream, chunks};
use crate::error::Result;

/// Objects that are being written to an empty store.
pub struct Import<'a> {
    blobs: &'a Blobs,
    locations: Vec<String>,
    writes: JoinSet<object_store::Result<()>>,
}

impl Blobs {
    /// Its size and content, if it is there.
    pub async fn object(&self, location: &str) -> Result<Option<(u64, ByteStream)>> {
        match self.objects.get(&Path::from(location)).await {
            Ok(object) => Ok(Some((object.meta.size, chunks(object)?))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn import(&self) -> Import<'_> {
        Import { blobs: self, locations: Vec::new(), writes: JoinSet::new() }
    }
}

impl Import<'_> {
    pub async fn add(
        &mut self,
        location: String,
        size: u64,
        content: impl AsyncRead + Send + Unpin,
    ) -> Result<()> {
        self.locations.push(location.clone());
        self.blobs.write_all(&[location], &[size], content, &mut self.writes).await.map(drop)
    }

    pub async fn finish(&mut self) -> Result<()> {
        while self.writes.join_next().await.transpose()?.transpose()?.is_some() {}
        Ok(())
    }

    pub async fn undo(self) -> Result<()> {
        self.writes.join_all().await;
        for location in &self.locations {
            self.blobs.delete(location).await?;
        }
        Ok(())
    }
}
