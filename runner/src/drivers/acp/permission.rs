//! Answers to `session/request_permission`.

use serde_json::{Value, json};

use crate::drivers::{Steps, list, rpc};

/// All that answering a request takes.
pub fn handle(id: &Value, call_id: &str, request: &Value) -> Value {
    json!({ "id": id, "call": call_id, "allow": option(request, "allow_once"), "deny": option(request, "reject_once") })
}

/// The protocol has no place for a reason, so only an agent that looks in `_meta` passes it on.
pub fn decide(handle: &Value, verdict: Result<(), &str>, steps: &mut Steps) {
    let mut answer = choose(handle[if verdict.is_ok() { "allow" } else { "deny" }].as_str());
    if let Err(reason) = verdict {
        answer["_meta"] = json!({ "reason": reason });
    }
    rpc::reply(&handle["id"], answer, steps);
}

/// Without a policy the sandbox is what limits an agent, so whatever it asks to do inside is allowed.
pub fn allow(id: &Value, request: &Value, steps: &mut Steps) {
    rpc::reply(id, choose(option(request, "allow_once").or_else(|| option(request, "allow_always"))), steps);
}

pub fn cancel(id: &Value, steps: &mut Steps) {
    rpc::reply(id, choose(None), steps);
}

fn option<'a>(request: &'a Value, kind: &str) -> Option<&'a str> {
    list(&request["options"]).iter().find(|option| option["kind"] == kind)?["optionId"].as_str()
}

fn choose(option: Option<&str>) -> Value {
    match option {
        Some(option) => json!({ "outcome": { "outcome": "selected", "optionId": option } }),
        None => json!({ "outcome": { "outcome": "cancelled" } }),
    }
}
