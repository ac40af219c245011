//! A follow-up that changes nothing, in a session with many files.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::Options;
use crate::load::{medians, ms_since};
use crate::report::{Row, ms};
use crate::server::Server;
use crate::task::{self, STAND_IN, Task, Turn};

const FILE_BYTES: usize = 40_000;

/// A new session with that many files of random bytes, and the directory that holds them.
pub async fn fill(server: &Server, files: usize, bytes_each: usize) -> Result<(Turn, PathBuf)> {
    let total = files * bytes_each;
    let prompt = format!(
        "[[sh:mkdir data && cd data && head -c {total} /dev/urandom | split -b {bytes_each} -a 6 && pwd]]"
    );
    let turn = Task::start(&server.console, STAND_IN, &prompt).await?.complete().await?;
    let directory = PathBuf::from(turn.text.trim().strip_prefix("tool output: ").context("no command ran")?);
    let made = fs::read_dir(&directory).with_context(|| turn.text.clone())?.count();
    ensure!(made == files, "the agent made {made} of {files} files");
    Ok((turn, directory))
}

pub async fn follow_up(options: &Options) -> Result<Vec<Row>> {
    let (server, files) = (Server::start(options).await?, options.size(5000, 20));
    let mut empty = task::first_turn(&server.console, STAND_IN).await?;
    let (mut full, directory) = fill(&server, files, FILE_BYTES).await?;
    let saving = full.end_ms;
    let [in_full, in_empty, floor] = medians(options.size(30, 2), async || {
        task::follow_up(&server.console, &mut full).await?;
        task::follow_up(&server.console, &mut empty).await?;
        let start = Instant::now();
        fs::read_dir(&directory)?.try_for_each(|entry| entry?.metadata().map(drop))?;
        Ok([full.end_ms, empty.end_ms, ms_since(start)])
    })
    .await?;
    let (added, contents) =
        (in_full - in_empty, format!("{} MB in {files} files", (files * FILE_BYTES) as f64 / 1e6));
    Ok(vec![
        Row::new(
            format!("Added to a trivial follow-up by {contents}"),
            format!("{} to {}", ms(added), ms(in_empty)),
        )
        .floor(format!("{} to stat them", ms(floor)))
        .at_most(added, 50.0, "ms"),
        Row::new("The turn that writes and saves them, once", ms(saving)),
    ])
}
