//! A zip of a session's artifacts, written while it is being sent.

use std::collections::HashSet;

use async_zip::base::write::ZipFileWriter;
use async_zip::{Compression, DeflateOption, ZipDateTimeBuilder, ZipEntryBuilder};
use futures_util::{AsyncWriteExt, StreamExt, TryStreamExt, stream};
use tokio::io::DuplexStream;
use tokio_util::io::ReaderStream;

use crate::Gateway;
use crate::blobs::{Blobs, ByteStream};
use crate::error::{Error, Result};
use crate::store::files::File;

const BUFFER_BYTES: usize = 64 << 10;
const REGULAR_FILE: u16 = 0o100644;

impl Gateway {
    pub(crate) async fn archive(&self, files: Vec<File>) -> Result<ByteStream> {
        // An outage can be told as an error only before the answer has begun.
        if let Some(first) = files.first() {
            drop(self.blobs.read(&first.tenant, vec![first.content.digest.clone()], None).await?);
        }
        let (writer, reader) = tokio::io::duplex(BUFFER_BYTES);
        let writing = tokio::spawn(write(self.blobs.clone(), files, writer));
        // A failure has to break the download, or half an archive would pass for a whole one.
        let ending = stream::once(async { writing.await?.map(|()| bytes::Bytes::new()) });
        Ok(ReaderStream::with_capacity(reader, BUFFER_BYTES).map_err(Error::internal).chain(ending).boxed())
    }
}

async fn write(blobs: Blobs, files: Vec<File>, writer: DuplexStream) -> Result<()> {
    let mut zip = ZipFileWriter::with_tokio(writer);
    let mut names: HashSet<String> = files.iter().map(|file| file.name.clone()).collect();
    for file in files {
        let time = jiff::Timestamp::from_second(file.created_at)
            .map_err(Error::internal)?
            .to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let date = ZipDateTimeBuilder::new()
            .year(time.year().into())
            .month(time.month() as u32)
            .day(time.day() as u32);
        let date = date.hour(time.hour() as u32).minute(time.minute() as u32).second(time.second() as u32);
        let entry = ZipEntryBuilder::new(entry_name(&file, &mut names).into(), Compression::Deflate)
            .deflate_option(DeflateOption::Other(1))
            .unix_permissions(REGULAR_FILE)
            .last_modification_date(date.build());
        let mut entry = zip.write_entry_stream(entry).await.map_err(Error::internal)?;
        let mut content = blobs.read(&file.tenant, vec![file.content.digest], None).await?;
        while let Some(chunk) = content.try_next().await? {
            entry.write_all(&chunk).await.map_err(Error::internal)?;
        }
        entry.close().await.map_err(Error::internal)?;
    }
    zip.close().await.map(drop).map_err(Error::internal)
}

/// On Windows a backslash or a drive's colon would lead out of the folder that is being unpacked to.
fn entry_name(file: &File, taken: &mut HashSet<String>) -> String {
    let name = file.name.replace(['\\', ':'], "_");
    if name == file.name || taken.insert(name.clone()) { name } else { format!("{name}.{}", file.id) }
}
