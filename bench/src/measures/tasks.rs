//! Trivial tasks of the stand-in agent, each streamed and in a new session.

use std::time::Duration;

use anyhow::Result;

use crate::Options;
use crate::floors::{Agent, commit_ms};
use crate::load::{closed_loop, medians};
use crate::report::{Row, ms};
use crate::server::{Server, by_role};
use crate::statistics::{median, percentile};
use crate::task::{self, STAND_IN, TRIVIAL};

const SQLITE_SYNCED: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
const SQLITE_UNSYNCED: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";
/// The default of `--max-live-sessions`, in times that of `--max-running-tasks`.
const LIVE_FOR_EACH_RUNNING: usize = 2;

async fn bare_task() -> Result<f64> {
    Ok(Agent::stand_in()?.turn(TRIVIAL).await?.saying("ok")?.end_ms)
}

pub async fn alone(options: &Options) -> Result<Vec<Row>> {
    let (server, count) = (Server::start(options).await?, options.size(100, 3));
    let [served, floor] = medians(count, async || {
        Ok([task::first_turn(&server.console, STAND_IN).await?.end_ms, bare_task().await?])
    })
    .await?;
    let row = Row::new("Stand-in agent, first turn: POST to terminal event", ms(served));
    let mut rows = vec![row.floor(format!("{} from spawn to answer", ms(floor)))];

    let scratch = terret_testkit::scratch_dir();
    let sqlite = format!("sqlite:{}/bare.db?mode=rwc", scratch.path().display());
    let mut commits =
        vec![("synced SQLite", &sqlite, SQLITE_SYNCED), ("unsynced SQLite", &sqlite, SQLITE_UNSYNCED)];
    if options.postgres {
        commits = vec![("synced PostgreSQL", &server.database_url, "SET synchronous_commit = on")];
    }
    for (kind, url, settings) in commits {
        let commit = commit_ms(url, settings, count * 3).await?;
        rows.push(Row::new(format!("A bare {kind} commit"), "").floor(ms(commit)));
    }
    Ok(rows)
}

pub async fn throughput(options: &Options) -> Result<Vec<Row>> {
    let duration = Duration::from_secs(options.size(8, 1));
    let mut rows = Vec::new();
    for concurrency in options.size([16, 256], [2, 4]) {
        // All of them run at once, rather than wait in the queue.
        let settings = Server::defaults().set("max-running-tasks", concurrency);
        let settings = settings.set("max-live-sessions", concurrency * LIVE_FOR_EACH_RUNNING);
        let server = Server::start_with(options, settings).await?;
        let [floor] = medians(options.size(50, 3), async || Ok([bare_task().await?])).await?;
        let task = async || task::first_turn(&server.console, STAND_IN).await;
        // Fills the live sessions, so that each measured task also pays for stopping one.
        for _ in 0..LIVE_FOR_EACH_RUNNING {
            closed_loop(concurrency, duration / 16, task).await?;
        }

        let before = server.cpu()?;
        let load = closed_loop(concurrency, duration, task).await?;
        let cpu = server.cpu()?.each_since(&before, load.latencies.len() as f64);
        let (p50, p99) = (ms(median(&load.latencies)), ms(percentile(&load.latencies, 99)));
        let services = options.postgres.then(|| format!(", PostgreSQL and Redis {}", ms(cpu.services)));
        let rest = cpu.machine - cpu.server() - cpu.generator - cpu.services;
        let others =
            format!("launchers, agents and the kernel {}, generator {}", ms(rest), ms(cpu.generator));
        let name = |what| format!("{what}, at concurrency {concurrency}");
        rows.extend([
            Row::new(
                name("New-session tasks a second"),
                format!("{:.1} (p50 {p50}, p99 {p99})", load.per_second),
            )
            .floor(format!("{:.0} bare, one at a time", 1000.0 / floor))
            .at_least(load.per_second, 200.0),
            Row::new(
                name("CPU a task in the three roles"),
                format!("{} ({})", ms(cpu.server()), by_role(cpu.roles.map(ms))),
            )
            .at_most(cpu.server(), 4.0, "ms"),
            Row::new(name("Other CPU a task"), others + &services.unwrap_or_default()),
        ]);
    }
    Ok(rows)
}

pub async fn cancel(options: &Options) -> Result<Vec<Row>> {
    let server = Server::start(options).await?;
    let round = async || Ok([task::busy(&server.console).await?.cancel(&server.console).await?]);
    let [cancel] = medians(options.size(50, 2), round).await?;
    Ok(vec![Row::new("Cancel to terminal event", ms(cancel)).at_most(cancel, 20.0, "ms")])
}
