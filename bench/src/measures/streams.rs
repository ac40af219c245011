//! Deltas on their way from the stand-in agent, and streams that carry none.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::floors::Agent;
use crate::load::{medians, ms_since};
use crate::report::{Row, ms};
use crate::server::Server;
use crate::statistics::percentile;
use crate::task::{self, STAND_IN, Task, Turn};
use crate::{Options, processes};

/// Every silent stream gets one comment in this time.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const OPENING_AT_ONCE: usize = 32;

/// The same stamps through Terret, and straight from the agent's pipe.
async fn served_and_bare(server: &Server, count: usize, gap_ms: u32) -> Result<[Turn; 2]> {
    let prompt = format!("[[stamps:{count}:{gap_ms}]]");
    let served = Task::start(&server.console, STAND_IN, &prompt).await?.complete().await?;
    Ok([served, Agent::stand_in()?.turn(&prompt).await?])
}

pub async fn delay(options: &Options) -> Result<Vec<Row>> {
    let (server, count) = (Server::start(options).await?, options.size(500, 20));
    served_and_bare(&server, count / 10, 10).await?;
    let delays = |turn: Turn| {
        let delay = |(sent, came): (Duration, Duration)| (came - sent).as_secs_f64() * 1000.0;
        turn.stamps(count).map(|stamps| stamps.into_iter().map(delay).collect::<Vec<_>>())
    };
    let [served, bare] = served_and_bare(&server, count, 10).await?.map(delays);
    let (served, bare) = (served?, bare?);
    let row = |(percent, limit)| {
        let (delay, floor) = (percentile(&served, percent), percentile(&bare, percent));
        Row::new(format!("Delay of a delta, p{percent}"), ms(delay))
            .floor(format!("{} through a pipe", ms(floor)))
            .target(format!("≤ floor + {limit} ms"), delay <= floor + limit)
    };
    Ok([(50, 1.0), (99, 5.0)].map(row).into())
}

pub async fn events(options: &Options) -> Result<Vec<Row>> {
    let (server, count) = (Server::start(options).await?, options.size(100_000, 500));
    let rate = |turn: &Turn| {
        let stamps = turn.stamps(count)?;
        let ((first_sent, _), (_, last_came)) = (stamps[0], stamps[count - 1]);
        anyhow::Ok(turn.deltas.len() as f64 / (last_came - first_sent).as_secs_f64())
    };
    let [served, floor] = medians(options.size(3, 1), async || {
        let [served, bare] = served_and_bare(&server, count, 0).await?;
        Ok([rate(&served)?, rate(&bare)?])
    })
    .await?;
    let row = Row::new("Events a second on one stream", format!("{served:.0}"));
    Ok(vec![row.floor(format!("{floor:.0} through a pipe")).at_least(served, 100_000.0)])
}

/// Each stream has a task of its own. Those that the runner has no room for are silent because they wait.
pub async fn silent(options: &Options) -> Result<Vec<Row>> {
    let count = options.size(10_000, 40);
    let settings =
        Server::defaults().set("max-queued-tasks", count).set("max-queued-tasks-per-tenant", count);
    let server = Server::start_with(options, settings).await?;
    let gateway = server.gateway()?;
    task::first_turn(&gateway, STAND_IN).await?;
    let before = processes::memory(&server.roles)?;
    let opening = stream::iter(0..count).map(|_| Task::start(&gateway, STAND_IN, "[[wait]]"));
    let mut tasks: Vec<Task> = opening.buffer_unordered(OPENING_AT_ONCE).try_collect().await?;
    tokio::time::sleep(Duration::from_secs(1)).await;

    let (cpu, start) = (server.cpu()?, Instant::now());
    tokio::time::sleep(options.size(KEEP_ALIVE, Duration::from_secs(1))).await;
    let percent = server.cpu()?.each_since(&cpu, ms_since(start)).server() * 100.0;
    let added = processes::memory(&server.roles)?.pss - before.pss;

    for task in &mut tasks {
        while let Some(event) = tokio::task::unconstrained(task.next()).now_or_never() {
            ensure!(event?.is_some(), "a silent stream ended: {}", task.turn.response);
        }
    }
    tasks.pop().context("no streams")?.cancel(&gateway).await?;
    let name = |what| format!("{count} silent streams at the gateway, a task each: {what}");
    Ok(vec![
        Row::new(name("added PSS"), format!("{added:.0} MiB")).at_most(added, 300.0, "MiB"),
        Row::new(name("CPU"), format!("{percent:.1} % of a core")).at_most(percent, 2.0, "%"),
    ])
}
