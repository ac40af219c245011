//! A change as the file commands of `git fast-import`, which need none of the old content.

use futures_util::TryStreamExt;

use super::Comparison;
use super::source::Sink;
use super::tree::quoted;
use crate::blobs::ByteStream;
use crate::error::Result;

impl Comparison {
    pub async fn import(self) -> Result<ByteStream> {
        Sink::stream(|sink| self.write_import(sink)).await
    }

    async fn write_import(self, sink: Sink) -> Result<()> {
        // Deletions first, since a file may take a folder's place.
        for change in &self.changes {
            if change.new.is_none() {
                sink.send(format!("D {}\n", quoted("", &change.path))).await?;
            }
        }
        for change in &self.changes {
            let Some(new) = &change.new else { continue };
            let mut content = self.source.open(Some(new)).await?;
            sink.send(format!("M {} inline {}\ndata {}\n", new.mode(), quoted("", &change.path), new.size()))
                .await?;
            while let Some(chunk) = content.try_next().await? {
                sink.send(chunk).await?;
            }
        }
        Ok(())
    }
}
