//! Model calls with a running task's token, against the same calls to the model itself.

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use axum::http::Method;
use serde_json::json;
use terret_testkit::PROVIDER_KEY;

use crate::Options;
use crate::http::Http;
use crate::load::{medians, timed};
use crate::report::{Row, ms};
use crate::server::Server;
use crate::task::{Event, STAND_IN, Task};

const REQUEST_BYTES: usize = 500_000;

pub async fn delay(options: &Options) -> Result<Vec<Row>> {
    let server = Server::start(options).await?;
    // Through a file, since Terret takes the token out of what a task prints.
    let prompt = "[[sh:echo $BROKER $TOKEN $MODEL > access && pwd]][[wait]]";
    let mut task = Task::start(&server.console, STAND_IN, prompt).await?;
    let output = |event: &Event| Some(event.item.as_ref()?["output"].as_str()?.trim().to_owned());
    let printed = task.until(|event| output(event).is_some_and(|text| !text.is_empty())).await?;
    let workspace = output(&printed).context("the agent printed nothing")?;
    let access = std::fs::read_to_string(format!("{workspace}/access")).context(workspace)?;
    let [origin, token, model] = access.split_whitespace().collect::<Vec<_>>()[..] else {
        bail!("the agent was not given a broker, a token and a model");
    };

    let (broker, provider) = (Http::new(origin, token), Http::new(server.model.origin(), PROVIDER_KEY));
    let request = conversation(model);
    let [brokered, floor] = medians(options.size(200, 3), async || {
        Ok([timed(call(&broker, &request)).await?, timed(call(&provider, &request)).await?])
    })
    .await?;
    task.cancel(&server.console).await?;
    let row = Row::new("A streamed model call through the broker, with a 500 KB request", ms(brokered));
    Ok(vec![row.floor(format!("{} direct", ms(floor))).target("≤ floor + 2 ms", brokered <= floor + 2.0)])
}

/// Many messages that need escaping, as an agent's are: one long plain string would be cheaper to parse.
fn conversation(model: &str) -> Bytes {
    let code = "    println!(\"a line of a file that the agent has read\");\n".repeat(16);
    let exchange = ["user", "assistant"].map(|role| json!({ "role": role, "content": code }));
    let exchanges = REQUEST_BYTES.div_ceil(json!(exchange).to_string().len());
    let mut input: Vec<_> = std::iter::repeat_n(exchange, exchanges).flatten().collect();
    input.push(json!({ "role": "user", "content": "[[say:heard]]" }));
    json!({ "model": model, "stream": true, "input": input }).to_string().into()
}

async fn call(http: &Http, request: &Bytes) -> Result<()> {
    let reply = http.call(Method::POST, "/v1/responses", request.clone()).await?;
    let reply = str::from_utf8(&reply)?;
    ensure!(reply.contains("\"heard\"") && reply.contains("response.completed"), "the model said {reply}");
    Ok(())
}
