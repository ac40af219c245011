//! The body of a binary patch: a whole file, deflated, in lines of git's base 85.

use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use futures_util::TryStreamExt;

use super::source::{Sink, Source};
use super::tree::Version;
use crate::error::{Error, Result};

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const LINE_BYTES: usize = 52;

pub async fn send_literal(source: &Source, version: Option<&Version>, sink: &Sink) -> Result<()> {
    let mut content = source.open(version).await?;
    sink.send(format!("literal {}\n", version.map_or(0, Version::size))).await?;
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    while let Some(chunk) = content.try_next().await? {
        deflater.write_all(&chunk).map_err(Error::internal)?;
        let deflated = deflater.get_mut();
        let whole_lines = deflated.len() - deflated.len() % LINE_BYTES;
        let lines = encode(deflated.drain(..whole_lines).as_slice());
        sink.send(lines).await?;
    }
    sink.send(encode(&deflater.finish().map_err(Error::internal)?)).await?;
    sink.send("\n").await
}

fn encode(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for line in bytes.chunks(LINE_BYTES) {
        // The letters, from A for one byte to z for 52.
        text.push(DIGITS[9 + line.len()]);
        for group in line.chunks(4) {
            let value =
                u32::from_be_bytes(std::array::from_fn(|index| group.get(index).copied().unwrap_or(0)));
            text.extend([4, 3, 2, 1, 0].map(|place| DIGITS[(value / 85_u32.pow(place) % 85) as usize]));
        }
        text.push(b'\n');
    }
    text
}
