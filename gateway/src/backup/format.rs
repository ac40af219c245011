//! A backup is lines of JSON: a header, each table's name and rows, each object's name followed by its bytes, and last
//! the SHA-256 of everything before that line.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio_util::io::InspectReader;

use crate::store::copying::Cell;

const FORMAT: u32 = 1;
const BUFFER_BYTES: usize = 256 << 10;
const MAX_HEADER_BYTES: u64 = 4 << 10;
/// PostgreSQL takes no larger statement.
const MAX_LINE_BYTES: u64 = 1 << 30;
const CANNOT_READ: &str = "cannot read the backup";
const CANNOT_WRITE: &str = "cannot write the backup";
const INCOMPLETE: &str = "the backup is incomplete";
pub const DAMAGED: &str = "the backup is damaged";

#[derive(Serialize, Deserialize)]
struct Header {
    terret_backup: u32,
    #[serde(default)]
    schema: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Table { name: String, columns: Vec<String> },
    Row(Vec<Cell>),
    Object { location: String, size: u64 },
    Sha256(String),
}

pub struct Writer<W> {
    output: BufWriter<W>,
    hasher: Sha256,
}

impl<W: AsyncWrite + Unpin> Writer<W> {
    pub async fn begin(output: W, schema: usize) -> Result<Self> {
        let mut writer =
            Self { output: BufWriter::with_capacity(BUFFER_BYTES, output), hasher: Sha256::new() };
        writer.line(&Header { terret_backup: FORMAT, schema }).await?;
        Ok(writer)
    }

    pub async fn line(&mut self, line: &impl Serialize) -> Result<()> {
        self.bytes(&serde_json::to_vec(line)?).await?;
        self.bytes(b"\n").await
    }

    pub async fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        self.output.write_all(bytes).await.context(CANNOT_WRITE)
    }

    pub async fn finish(mut self) -> Result<()> {
        self.line(&Record::Sha256(hex::encode(self.hasher.clone().finalize()))).await?;
        self.output.flush().await.context(CANNOT_WRITE)
    }
}

pub struct Reader<R> {
    input: BufReader<R>,
    hasher: Sha256,
    /// How many migrations its database had.
    pub schema: usize,
}

impl<R: AsyncRead + Send + Unpin> Reader<R> {
    pub async fn begin(input: R) -> Result<Self> {
        let (mut input, mut line) = (BufReader::with_capacity(BUFFER_BYTES, input), Vec::new());
        (&mut input).take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).await.context(CANNOT_READ)?;
        let header: Header = serde_json::from_slice(&line).ok().context("this is not a backup of Terret")?;
        ensure!(
            header.terret_backup == FORMAT && header.schema <= crate::store::SCHEMA_VERSION,
            "this backup is from a later version of Terret, which is needed to read it"
        );
        Ok(Self { input, hasher: Sha256::new_with_prefix(&line), schema: header.schema })
    }

    /// None once the checksum has shown that all of it was sound.
    pub async fn next(&mut self) -> Result<Option<Record>> {
        let mut line = Vec::new();
        (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.context(CANNOT_READ)?;
        ensure!(line.ends_with(b"\n"), INCOMPLETE);
        // The parser's own report could quote a tenant's data.
        match serde_json::from_slice(&line).ok().context(DAMAGED)? {
            Record::Sha256(sum) => {
                let is_last = self.input.fill_buf().await.context(CANNOT_READ)?.is_empty();
                ensure!(is_last && sum == hex::encode(self.hasher.clone().finalize()), DAMAGED);
                Ok(None)
            }
            record => {
                self.hasher.update(&line);
                Ok(Some(record))
            }
        }
    }

    /// The bytes that follow an object's line. If they are cut short, the next line is missing too.
    pub fn content(&mut self, size: u64) -> impl AsyncRead + Send + Unpin {
        InspectReader::new((&mut self.input).take(size), |bytes| self.hasher.update(bytes))
    }
}
