//! Mixed work for a long time, during which nothing may pile up.

use anyhow::{Result, ensure};
use axum::http::Method;
use terret_testkit::model_call;

use crate::Options;
use crate::http::Http;
use crate::load::closed_loop;
use crate::processes::{self, Stat};
use crate::report::Row;
use crate::server::{ROLES, Server};
use crate::statistics::{median, rise};
use crate::task::{self, STAND_IN, Task};

const CLIENTS: usize = 4;
/// Each with the rise that is still noise, if that is more than `TOLERATED_SHARE` of it.
const GAUGES: [(&str, f64); 4] =
    [("PSS in MiB", 2.0), ("descriptors", 8.0), ("threads", 4.0), ("child processes", 4.0)];
const TOLERATED_SHARE: f64 = 0.1;

pub async fn measure(options: &Options) -> Result<Vec<Row>> {
    // Abandoned workspaces are put away during the soak, as they would be in the course of a day.
    let settings = Server::defaults().set("idle-workspace-seconds", options.size(10, 1));
    let server =
        Server::start_with(options, settings.set("max-live-sessions", options.size(32, CLIENTS))).await?;
    let (count, mut samples, mut rounds) = (options.size(120, 12), Vec::new(), 0);
    for _ in 0..count {
        // Work stops for each sample, so that it shows what was left behind and not what was under way.
        rounds += closed_loop(CLIENTS, options.soak() / count, async || round(&server.console).await)
            .await?
            .latencies
            .len();
        samples.push(server.roles.into_iter().map(gauges).collect::<Result<Vec<_>>>()?);
    }
    // Caches and pools fill during the first quarter.
    let samples = &samples[samples.len() / 4..];

    let mut rows =
        vec![Row::new(format!("Soak of {:.0?}: rounds of five tasks", options.soak()), rounds.to_string())];
    for (role_index, role) in ROLES.iter().enumerate() {
        for (gauge_index, (gauge, noise)) in GAUGES.into_iter().enumerate() {
            let series: Vec<f64> = samples.iter().map(|sample| sample[role_index][gauge_index]).collect();
            let (level, rise) = (median(&series), rise(&series));
            let tolerated = noise.max(level * TOLERATED_SHARE);
            let row =
                Row::new(format!("Soak: the {role}'s {gauge}"), format!("{level:.1}, trend {rise:+.1}"));
            rows.push(row.target(format!("trend ≤ {tolerated:+.1}"), rise <= tolerated));
        }
    }
    Ok(rows)
}

/// In the order of `GAUGES`.
fn gauges(pid: u32) -> Result<[f64; 4]> {
    Ok([
        processes::memory(&[pid])?.pss,
        processes::descriptors(pid)? as f64,
        Stat::of(pid)?.threads.into(),
        processes::descendants(pid)?.len() as f64,
    ])
}

/// One session is used and deleted, one is cancelled, and one is abandoned with its process alive.
async fn round(http: &Http) -> Result<()> {
    let turn = Task::start(http, STAND_IN, "[[stamps:200:0]]").await?.complete().await?;
    turn.stamps(200)?;
    let write = "[[sh:head -c 20000 /dev/urandom > noise && echo written]]";
    let turn = Task::after(http, &turn, write).await?.complete().await?.saying("tool output: written")?;
    let turn = Task::after(http, &turn, &model_call("[[say:heard]]")).await?.complete().await?;
    ensure!(turn.text.contains("\"heard\""), "the model said {}", turn.text);
    ensure!(http.json(&format!("/v1/responses/{}", turn.id())).await? == turn.response, "a response changed");
    http.call(Method::DELETE, &format!("/v1/sessions/{}", turn.session()), ()).await?;

    task::busy(http).await?.cancel(http).await?;
    task::first_turn(http, STAND_IN).await.map(drop)
}
