//! The suite's prompts, and readings of a response object.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::http::Http;
use crate::outcome::{Checked, assume, members, require, text};

// Scripted models recognise these by their wording, which is that of the upstream suite.
pub const OK: &str = "Reply with exactly: ok";
pub const TWO: &str = "Reply with exactly: two";
pub const COUNT: &str = "Count slowly from 1 to 200, one number per line.";
pub const TOKEN: &str = "Reply with only the secret token from the attached file.";
pub const ARTIFACT: &str = "Create a file named uhp-conformance.txt containing exactly: artifact-ok";

// These are worded here, around the fragments by which a scripted model recognises upstream's.
pub const SHORT_COUNT: &str = "Count slowly from 1 to 100, one number per line.";
pub const WAIT: &str = "Wait five seconds, then answer: waited";
pub const CHOICE: &str = "Call the ask_user tool with kind \"choice\", the prompt \"Which colour?\" and two options: \
    id red with label Red, and id blue with label Blue. Then stop. Once you have the answer, say ANSWERED and the answer.";
pub const SECRET: &str = "Call the ask_user tool with kind \"secret\" and the prompt \"The deploy token?\". Then stop. \
    Once you have the answer, say only RECEIVED, and never show the value.";

pub const ARTIFACT_NAME: &str = "uhp-conformance.txt";
pub const ARTIFACT_CONTENT: &str = "artifact-ok";

/// How long a cancelled task may take to end.
pub const WIND_DOWN: Duration = Duration::from_secs(90);
pub const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub fn id(object: &Value) -> Checked<&str> {
    text(object, "/id")
}

pub fn session(response: &Value) -> Checked<&str> {
    text(response, "/metadata/session_id")
}

/// A response that is needed for something else, and so has to have completed.
pub fn completed(response: Value) -> Checked<Value> {
    assume!(response["status"] == "completed", "a task ended {}: {}", response["status"], response["error"]);
    Ok(response)
}

pub fn is_over(response: &Value) -> bool {
    matches!(response["status"].as_str(), Some("completed" | "failed" | "incomplete" | "cancelled"))
}

/// The output items of one type.
pub fn items<'a>(response: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    members(&response["output"]).iter().filter(move |item| item["type"] == kind)
}

/// The calls to a tool, whose name a CLI may have given a prefix.
pub fn calls<'a>(response: &'a Value, tool: &'a str) -> impl Iterator<Item = &'a Value> {
    items(response, "function_call").filter(move |call| {
        let prefix = call["name"].as_str().and_then(|name| name.strip_suffix(tool));
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with(['_', '.', ':', '/', '-']))
    })
}

/// The content parts of the assistant's messages.
pub fn parts(response: &Value) -> impl Iterator<Item = &Value> {
    items(response, "message").flat_map(|message| members(&message["content"]))
}

pub fn answer(response: &Value) -> String {
    parts(response).filter_map(|part| part["text"].as_str()).collect()
}

/// Reads a response back until it is terminal.
pub async fn wait(http: &Http, id: &str, key: Option<&str>, patience: Duration) -> Checked<Value> {
    let patience = patience.min(http.timeout);
    let started = Instant::now();
    loop {
        let response = http.get(format!("/v1/responses/{id}")).key(key).object().await?;
        if is_over(&response) {
            return Ok(response);
        }
        require!(started.elapsed() < patience, "the task is still {} after {patience:?}", response["status"]);
        sleep(POLL_INTERVAL).await;
    }
}

/// A value that no earlier run has used.
pub fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
