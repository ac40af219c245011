//! Where the objects are: a directory, or a bucket.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientOptions, ObjectStore, RetryConfig};
use url::Url;

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// For an answer to begin, and then for each next piece of it. No request sends more than one part.
const READ_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PATIENCE: Duration = Duration::from_secs(3);
const RETRIES: usize = 3;
const FORMS: &str = "s3://bucket/prefix or file:///directory";

#[derive(Clone, Debug, PartialEq)]
pub enum BlobPlace {
    Directory(PathBuf),
    /// Reached as the `AWS_*` variables say.
    Bucket {
        name: String,
        prefix: Path,
    },
}

impl BlobPlace {
    /// No error repeats the text, which might hold a key.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let url = Url::parse(text).with_context(|| format!("it must be {FORMS}"))?;
        let is_plain = url.username().is_empty() && url.password().is_none() && url.port().is_none();
        ensure!(
            is_plain && url.query().is_none() && url.fragment().is_none(),
            "it must be just {FORMS}: keys and the endpoint go in the AWS_* variables"
        );
        match (url.scheme(), url.host_str(), url.to_file_path()) {
            ("s3", Some(name), _) => {
                Ok(Self::Bucket { name: name.to_owned(), prefix: Path::from_url_path(url.path())? })
            }
            ("file", _, Ok(directory)) => Ok(Self::Directory(directory)),
            _ => bail!("it must be {FORMS}"),
        }
    }

    /// Changes nothing, so it also serves to see that the store answers.
    pub async fn is_empty(&self) -> anyhow::Result<bool> {
        if matches!(self, Self::Directory(directory) if !directory.exists()) {
            return Ok(true);
        }
        Ok(self.open()?.list(None).try_next().await.context("cannot list the blob store")?.is_none())
    }

    pub(crate) fn open(&self) -> anyhow::Result<Arc<dyn ObjectStore>> {
        Ok(match self {
            Self::Directory(directory) => {
                let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory);
                made.with_context(|| format!("cannot create {}", directory.display()))?;
                Arc::new(LocalFileSystem::new_with_prefix(directory)?.with_fsync(true))
            }
            Self::Bucket { name, prefix } => {
                Arc::new(PrefixStore::new(s3().with_bucket_name(name).build()?, prefix.clone()))
            }
        })
    }
}

/// Unlike `from_env`, this lets variables override our time limits, and takes a blank one as unset.
fn s3() -> AmazonS3Builder {
    let client = ClientOptions::new()
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_PATIENCE)
        .with_read_timeout(READ_PATIENCE);
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_PATIENCE, ..RetryConfig::default() };
    let settings = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_"))?.to_ascii_lowercase();
        let value = value.to_str()?.trim();
        Some((name.parse().ok().filter(|_| !value.is_empty())?, value.to_owned()))
    });
    let builder = AmazonS3Builder::new().with_client_options(client).with_retry(retry);
    settings.fold(builder, |builder, (key, value)| builder.with_config(key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_bucket_or_a_directory_and_nothing_else() {
        let bucket = |prefix: &str| BlobPlace::Bucket { name: "b".into(), prefix: prefix.into() };
        assert_eq!(
            ["s3://b", "S3://b/", "s3://b/p/q/", "file:///a%20b"].map(|url| BlobPlace::parse(url).unwrap()),
            [bucket(""), bucket(""), bucket("p/q"), BlobPlace::Directory("/a b".into())]
        );
        for url in
            ["b/p", "s3:///p", "s3://id:hidden@b", "s3://b:9000/p", "s3://b?k=hidden", "file://a/b", "gs://b"]
        {
            assert!(!format!("{:#}", BlobPlace::parse(url).unwrap_err()).contains("hidden"), "{url}");
        }
    }
}
