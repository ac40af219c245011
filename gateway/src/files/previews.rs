//! PDFs of Office documents. A document is hostile, so a runner converts it in a sandbox of its own.

use std::time::Duration;

use terret_protocol::checkpoint::Blob;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::RequestId;
use terret_protocol::link::{Conversion, FromGateway};
use terret_protocol::now_ms;
use tokio::io::AsyncRead;

use super::split_extension;
use crate::Gateway;
use crate::cluster::Signal;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::files::File;

const CONVERTIBLE: &[&str] =
    &["doc", "docx", "odt", "rtf", "xls", "xlsx", "ods", "ppt", "pptx", "odp", "txt"];
const MAX_DOCUMENT_BYTES: u64 = 100 << 20;
const MAX_WAITING_PER_TENANT: i64 = 4;
/// Covers the wait for a free converter too.
const PATIENCE: Duration = Duration::from_secs(180);

/// Takes a conversion off the list when its request ends, however that is.
struct Listed(Store, RequestId, File);

impl Drop for Listed {
    fn drop(&mut self) {
        let (store, id, file) = (self.0.clone(), self.1.clone(), self.2.clone());
        tokio::spawn(async move { store.unlist_conversion(&id, &file).await });
    }
}

impl Gateway {
    pub(crate) async fn preview(&self, file: &File) -> Result<Blob> {
        let extension = split_extension(&file.name).1.trim_start_matches('.').to_ascii_lowercase();
        if let Some(pdf) = file.preview.as_ref().or((extension == "pdf").then_some(&file.content)) {
            return Ok(pdf.clone());
        }
        let failed = |message: String| Error::new(ErrorCode::PreviewFailed, message);
        let Some(runner) = self.dispatcher.converter(&file.tenant) else {
            return Err(Error::new(
                ErrorCode::PreviewUnavailable,
                "No runner has LibreOffice, which makes previews.",
            ));
        };
        if !CONVERTIBLE.contains(&extension.as_str()) {
            return Err(failed(format!("Only these have previews: pdf, {}.", CONVERTIBLE.join(", "))));
        }
        if file.content.size > MAX_DOCUMENT_BYTES {
            return Err(Error::too_large(ErrorCode::PreviewFailed, "The document", MAX_DOCUMENT_BYTES));
        }
        let (id, expires_at_ms) = (RequestId::generate(), now_ms() + PATIENCE.as_millis() as i64);
        let (mut news, _listed) =
            (self.cluster.errands.subscribe(&id), Listed(self.store.clone(), id.clone(), file.clone()));
        if !self.store.list_conversion(&id, file, expires_at_ms, MAX_WAITING_PER_TENANT).await? {
            let message = format!("This tenant has {MAX_WAITING_PER_TENANT} previews being made already.");
            return Err(Error::new(ErrorCode::RateLimited, message).retry_after(Duration::from_secs(2)));
        }
        self.dispatcher
            .order(&runner, FromGateway::Convert(Conversion { id: id.clone(), extension }))
            .await?;
        let converted = async {
            while self.store.document_of_any_tenant(&id).await?.is_some() {
                news.next().await;
            }
            self.store.unchanged_file(file).await
        };
        match tokio::time::timeout(PATIENCE, converted).await {
            Ok(now) => now?
                .and_then(|file| file.preview)
                .ok_or_else(|| failed("The document could not be converted.".into())),
            Err(_) => {
                Err(failed(format!("The document was not converted within {} seconds.", PATIENCE.as_secs())))
            }
        }
    }

    pub(crate) async fn finish_conversion(
        &self,
        id: &RequestId,
        file: &File,
        pdf: impl AsyncRead + Send + Unpin,
    ) -> Result<()> {
        let mut hold = self.blobs.hold(&file.tenant);
        let pdf = hold.put(pdf).await?;
        self.store.keep_preview(file, &pdf).await?;
        self.end_conversion(id, file).await
    }

    pub(crate) async fn end_conversion(&self, id: &RequestId, file: &File) -> Result<()> {
        self.store.unlist_conversion(id, file).await?;
        self.cluster.announce(Signal::Errand(id.clone()));
        Ok(())
    }
}
