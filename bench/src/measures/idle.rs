//! A server that has run no task.

use std::time::Duration;

use anyhow::Result;

use crate::Options;
use crate::load::medians;
use crate::processes::{Memory, memory};
use crate::report::{Row, ms};
use crate::server::{Server, by_role};

pub async fn measure(options: &Options) -> Result<Vec<Row>> {
    let mut server = Server::start(options).await?;
    let [ready] = medians(options.size(9, 1), async || Ok([server.restart().await?])).await?;
    tokio::time::sleep(Duration::from_secs(options.size(3, 0))).await;

    let [gateway, runner, console] = server.roles.map(|pid| memory(&[pid]));
    let (roles, supervisor) = ([gateway?, runner?, console?], memory(&[server.supervisor()?])?);
    let row = |kind, size: fn(Memory) -> f64| {
        let (total, each) = (roles.map(size).iter().sum(), roles.map(|role| format!("{:.1}", size(role))));
        Row::new(
            format!("Idle memory of the three roles, {kind}"),
            format!("{total:.1} MiB ({})", by_role(each)),
        )
        .at_most(total, 40.0, "MiB")
    };
    Ok(vec![
        row("PSS", |memory| memory.pss),
        row("RSS", |memory| memory.rss),
        Row::new(
            "Idle memory of the supervisor",
            format!("PSS {:.1} MiB, RSS {:.1} MiB", supervisor.pss, supervisor.rss),
        ),
        Row::new("Start to ready, on existing data", ms(ready)).at_most(ready, 150.0, "ms"),
    ])
}
