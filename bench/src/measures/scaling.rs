//! The time that ten times the work takes.

use anyhow::Result;

use super::workspace;
use crate::Options;
use crate::load::medians;
use crate::report::{Row, ms};
use crate::server::Server;
use crate::task::{self, STAND_IN, Task};

const FACTOR: usize = 10;
const FILE_BYTES: usize = 1000;

pub async fn measure(options: &Options) -> Result<Vec<Row>> {
    let server = Server::start(options).await?;
    let (events, turns, files) = options.size((20_000, 50, 1000), (50, 2, 5));
    let rounds = options.size(3, 1);

    let streams = medians(rounds, async || {
        Ok([stream(&server, events).await?, stream(&server, events * FACTOR).await?])
    });
    let streams = streams.await?;
    let [short] = medians(rounds, async || Ok([session(&server, turns).await?])).await?;
    let long = session(&server, turns * FACTOR).await?;
    let [few_saved, few_kept] =
        medians(rounds, async || save_and_keep(options, &server, files).await).await?;
    let [many_saved, many_kept] = save_and_keep(options, &server, files * FACTOR).await?;

    let row = |(work, unit, size, [usual, large]): (&str, &str, usize, [f64; 2])| {
        Row::new(
            format!("{work} {} {unit}", size * FACTOR),
            format!("{}, {:.1} × floor", ms(large), large / usual),
        )
        .floor(format!("{} with {size}", ms(usual)))
        .at_most(large / usual, FACTOR as f64, "× floor")
    };
    let costs = [
        ("A task of", "events", events, streams),
        ("A session of", "turns", turns, [short, long]),
        ("A turn that writes", "files", files, [few_saved, many_saved]),
        ("A trivial follow-up among", "files", files, [few_kept, many_kept]),
    ];
    Ok(costs.map(row).into())
}

async fn stream(server: &Server, events: usize) -> Result<f64> {
    let turn =
        Task::start(&server.console, STAND_IN, &format!("[[stamps:{events}:0]]")).await?.complete().await?;
    turn.stamps(events)?;
    Ok(turn.end_ms)
}

async fn session(server: &Server, turns: usize) -> Result<f64> {
    let mut turn = task::first_turn(&server.console, STAND_IN).await?;
    let mut total = turn.end_ms;
    for _ in 1..turns {
        task::follow_up(&server.console, &mut turn).await?;
        total += turn.end_ms;
    }
    Ok(total)
}

async fn save_and_keep(options: &Options, server: &Server, files: usize) -> Result<[f64; 2]> {
    let (mut turn, _) = workspace::fill(server, files, FILE_BYTES).await?;
    let saved = turn.end_ms;
    let [kept] = medians(options.size(11, 1), async || {
        task::follow_up(&server.console, &mut turn).await?;
        Ok([turn.end_ms])
    })
    .await?;
    Ok([saved, kept])
}
