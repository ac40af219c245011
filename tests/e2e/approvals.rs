//! Tool calls that a harness's policy allows, denies or holds for a person.

use serde_json::{Value, json};
use terret_testkit::{API_KEY, Api, Stack, items, text};

use crate::support::{cited, column, decide, download, guarded_task, next_item};

fn cautious() -> Value {
    json!({ "rules": [
        { "tool": "shell", "pattern": "touch *", "action": "deny" },
        { "tool": "shell", "pattern": "ls*", "action": "allow" },
        { "tool": "shell", "action": "ask" },
    ] })
}

async fn task(api: &Api, input: &str) -> Value {
    guarded_task(api, "stand-in", cautious(), input).await
}

#[tokio::test]
async fn a_policy_allows_and_denies_without_asking_anybody() {
    let stack = Stack::start().await;
    let response =
        stack.api.complete(task(&stack.api, "[[sh:ls > allowed]][[sh:ls; touch denied]]").await).await;
    assert_eq!(cited(&response), ["allowed"]);
    assert_eq!(stack.api.get("/v1/approvals").await.ok()["approvals"], json!([]));
}

#[tokio::test]
async fn a_decision_holds_for_one_call_and_is_audited() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let mut stream = api.stream(task(api, "[[sh:echo once >> log]][[sh:echo once >> log]]").await).await;
    let first = next_item(&mut stream, "approval_request").await;
    let pending = api.get("/v1/approvals?status=pending").await.ok()["approvals"].take();
    assert_eq!((&pending[0]["id"], &pending[0]["name"]), (&first["id"], &json!("shell")));
    assert_eq!(pending[0]["arguments"], r#"{"command":"echo once >> log"}"#);
    decide(api, &first, json!({ "decision": "maybe" })).await.refused(400, "invalid_input");
    let approved = decide(api, &first, json!({ "decision": "approve" })).await.ok();
    assert!(approved["status"] == "approved" && approved["decided_by"].is_string());

    let second = next_item(&mut stream, "approval_request").await;
    assert_eq!(decide(api, &first, json!({ "decision": "approve" })).await.ok(), approved);
    decide(api, &first, json!({ "decision": "deny" })).await.refused(409, "terret_approval_not_pending");
    decide(api, &second, json!({ "decision": "deny", "reason": "Once is enough." })).await.ok();
    let response = stream.finish().await;
    assert_eq!(download(api, &response, "log").await, "once\n");
    let decisions = json!(items(&response, "approval_response"));
    assert_eq!(column(&decisions, "outcome"), ["approved", "denied"]);
    assert_eq!(decisions[1]["reason"], "Once is enough.");
    let audit = api.get("/v1/audit").await.ok();
    assert_eq!(column(&audit["entries"], "action")[..2], ["approval.deny", "approval.approve"]);
}

#[tokio::test]
async fn a_held_call_outlives_its_gateway_and_runs_once() {
    let stack = Stack::start().await;
    let mut stream = stack.api.stream(task(&stack.api, "[[sh:echo once >> log]]").await).await;
    let accepted = stream.created().await;
    let held = next_item(&mut stream, "approval_request").await;
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    decide(&api, &held, json!({ "decision": "approve" })).await.ok();
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    assert_eq!(download(&api, &api.outcome(&accepted).await, "log").await, "once\n");
}

#[tokio::test]
async fn the_tasks_clock_stops_until_an_expiry_denies_the_call_and_then_runs_on() {
    let stack = Stack::start().await;
    let mut policy = cautious();
    policy["expires_in_seconds"] = 5.into();
    let mut task =
        guarded_task(&stack.api, "stand-in", policy, "[[sh:echo > made]][[say:went on]][[wait]]").await;
    task["timeout_seconds"] = 4.into();
    let response = stack.api.run(task).await;
    assert_eq!(items(&response, "approval_response")[0]["outcome"], "expired");
    assert_eq!((text(&response).as_str(), cited(&response)), ("went on", vec![]));
    assert_eq!(response["incomplete_details"]["reason"], "timeout");
    let late =
        decide(&stack.api, items(&response, "approval_request")[0], json!({ "decision": "approve" })).await;
    assert_eq!(late.refused(409, "terret_approval_not_pending")["detail"]["status"], "expired");
}

#[tokio::test]
async fn a_task_that_ends_leaves_nothing_pending() {
    let stack = Stack::start().await;
    for is_crash in [false, true] {
        let mut stream = stack.api.stream(task(&stack.api, "[[sh:echo > made]]").await).await;
        let accepted = stream.created().await;
        let held = next_item(&mut stream, "approval_request").await;
        match is_crash {
            true => stack.kill("runner").await,
            false => _ = stack.api.cancel(&accepted).await,
        }
        assert!(cited(&stream.finish().await).is_empty());
        let late = decide(&stack.api, &held, json!({ "decision": "approve" })).await;
        assert_eq!(late.refused(409, "terret_approval_not_pending")["detail"]["status"], "cancelled");
    }
}

#[tokio::test]
async fn a_policy_that_is_malformed_or_beyond_its_base_is_refused() {
    let stack = Stack::start().await;
    let create = async |rule: Value| {
        stack.api.post("/v1/harnesses", json!({ "base": "stand-in", "approvals": { "rules": [rule] } })).await
    };
    let unknown = create(json!({ "tool": "Bash", "action": "ask" })).await.refused(400, "invalid_input");
    assert_eq!(unknown["param"], "approvals.rules[0].tool");
    create(json!({ "tool": "shell", "patern": "rm *", "action": "allow" }))
        .await
        .refused(400, "invalid_input");
    for tool in ["read", "*"] {
        let refusal = create(json!({ "tool": tool, "action": "deny" }))
            .await
            .refused(422, "terret_unsupported_feature");
        assert!(refusal["message"].as_str().unwrap().contains("read"), "{refusal}");
    }
}
