//! Real CLIs on the scripted model, from the request to the first text.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use crate::Options;
use crate::floors::{Agent, Cli};
use crate::load::medians;
use crate::report::{Row, ms};
use crate::server::Server;
use crate::task::{self, TRIVIAL, Turn};

/// For a CLI to finish what it does after a turn.
const SETTLING: Duration = Duration::from_millis(100);
/// For a spare process to get ready.
const SPACING: Duration = Duration::from_millis(1500);
const SPARES: usize = 2;

pub async fn follow_up(options: &Options) -> Result<Vec<Row>> {
    let cli = Cli::CLAUDE_CODE;
    let (server, mut turn) = warm(options, cli, SPARES).await?;
    let mut bare = bare(&server, cli, &turn)?;
    bare.turn(TRIVIAL).await?.saying("ok")?;
    sleep(SPACING).await;
    let [served, floor] = medians(options.size(40, 2), async || {
        task::follow_up(&server.console, &mut turn).await?;
        sleep(SETTLING).await;
        let floor = bare.turn(TRIVIAL).await?.saying("ok")?;
        sleep(SETTLING).await;
        Ok([turn.first_text_ms, floor.first_text_ms])
    })
    .await?;
    let row = Row::new(format!("{}, follow-up: POST to first text", cli.label), ms(served));
    Ok(vec![
        row.floor(format!("{} in a live process", ms(floor))).target("≤ floor + 5 ms", served <= floor + 5.0),
    ])
}

pub async fn first_turns(options: &Options) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for cli in [Cli::CLAUDE_CODE, Cli::CODEX] {
        for spares in [SPARES, 0] {
            let (server, first) = warm(options, cli, spares).await?;
            let spacing = if spares > 0 { SPACING } else { SETTLING * 3 };
            let [served, floor] = medians(options.size(7, 1), async || {
                // The spare that replaces the last one must not be starting during either.
                sleep(spacing).await;
                let floor = bare(&server, cli, &first)?.turn(TRIVIAL).await?.saying("ok")?;
                sleep(SETTLING).await;
                Ok([task::first_turn(&server.console, cli.base).await?.first_text_ms, floor.first_text_ms])
            })
            .await?;
            let name = format!("{}, first turn with {spares} spare processes: POST to first text", cli.label);
            let row = Row::new(name, format!("{}, {:.2} × floor", ms(served), served / floor));
            let row = row.floor(format!("{} cold", ms(floor)));
            rows.push(if spares > 0 { row.at_most(served / floor, 0.5, "× floor") } else { row });
        }
    }
    Ok(rows)
}

/// A server that has run one task on the CLI.
async fn warm(options: &Options, cli: Cli, spares: usize) -> Result<(Server, Turn)> {
    ensure!(
        std::env::var_os("TERRET_TEST_TOOLS_DIR").is_some(),
        "set TERRET_TEST_TOOLS_DIR to the installed CLIs"
    );
    let settings = Server::defaults().real_cli(cli.base).set("max-spare-processes", spares);
    let server = Server::start_with(options, settings).await?;
    let turn = task::first_turn(&server.console, cli.base).await?;
    Ok((server, turn))
}

fn bare(server: &Server, cli: Cli, like: &Turn) -> Result<Agent> {
    Agent::real(
        cli,
        server.model.origin(),
        like.response["model"].as_str().context("a response has no model")?,
    )
}
