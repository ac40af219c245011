//! One finished response, read over connections that stay open.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::Options;
use crate::floors::Handler;
use crate::http::Http;
use crate::load::closed_loop;
use crate::report::{Row, ms};
use crate::server::Server;
use crate::statistics::percentile;
use crate::task::{self, STAND_IN};

const READERS: usize = 16;

pub async fn measure(options: &Options) -> Result<Vec<Row>> {
    let server = Server::start(options).await?;
    let turn = task::first_turn(&server.console, STAND_IN).await?;
    let path = format!("/v1/responses/{}", turn.id());
    let expected = server.console.get(&path).await?;
    ensure!(serde_json::from_slice::<Value>(&expected)? == turn.response, "it is not the stream's response");

    let duration = Duration::from_millis(options.size(4000, 300));
    let load = async |http: &Http| {
        let read = async || {
            ensure!(http.get(&path).await? == expected, "a finished response changed");
            Ok(())
        };
        closed_loop(READERS, duration / 8, read).await?;
        closed_loop(READERS, duration, read).await
    };
    let floor = load(&Handler::start(expected.clone())?.http).await?.per_second;
    let (direct, proxied) = (load(&server.gateway()?).await?, load(&server.console).await?);
    let row = |place, load: &crate::load::Load| {
        let figure = format!("{:.0} (p99 {})", load.per_second, ms(percentile(&load.latencies, 99)));
        Row::new(format!("`GET /v1/responses/{{id}}` a second, {place}"), figure)
            .floor(format!("{floor:.0} from a bare handler"))
    };
    Ok(vec![
        row("at the gateway", &direct).at_least(direct.per_second, 10_000.0),
        row("through the console", &proxied),
    ])
}
