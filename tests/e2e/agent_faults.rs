//! Agents that misbehave.

use serde_json::{Value, json};
use terret_testkit::{Beacon, Stack, items, text};

#[track_caller]
fn assert_failed(response: &Value, reason: &str) {
    let error = &response["error"];
    assert_eq!(
        (&response["status"], &error["code"], &error["detail"]["reason"]),
        (&json!("failed"), &json!("harness_error"), &json!(reason)),
        "{error}"
    );
}

#[tokio::test]
async fn a_cli_that_never_shakes_hands_fails_its_task() {
    let stack = Stack::builder().set("startup-seconds", 1).start().await;
    assert_failed(
        &stack.api.run(json!({ "input": "x", "metadata": { "harness_id": "stand-in-mute" } })).await,
        "startup_timeout",
    );
}

#[tokio::test]
async fn a_cli_that_dies_or_gives_up_keeps_its_output_and_its_session() {
    let stack = Stack::start().await;
    let died = stack.api.run("[[say:partial]][[exit:3]]").await;
    assert_failed(&died, "interrupted");
    assert_eq!(text(&died), "partial");

    let gave_up = stack.api.run(json!({ "input": "[[fail:cannot open '/srv/x' at http://10.0.0.1]]", "previous_response_id": died["id"] })).await;
    assert_failed(&gave_up, "cli_error");
    assert_eq!(gave_up["error"]["message"], "The CLI failed: cannot open [location] at [location]");

    let spent = stack
        .api
        .run(json!({ "input": "[[stop:max_turn_requests]]", "previous_response_id": died["id"] }))
        .await;
    assert_eq!(spent["incomplete_details"]["reason"], "max_steps");
    stack.api.follow_up(&died, "x").await;
}

#[tokio::test]
async fn a_cli_that_ignores_everything_is_still_stopped_at_its_deadline() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let first = api.complete(format!("[[sh:setsid {} &]]", beacon.command())).await;
    let command = beacon.called().await;
    let response = api
        .run(json!({ "input": "[[hang]]", "timeout_seconds": 1, "previous_response_id": first["id"] }))
        .await;
    assert_eq!(
        (&response["status"], &response["incomplete_details"], &response["error"]),
        (&json!("incomplete"), &json!({ "reason": "timeout" }), &Value::Null)
    );
    assert!(command.is_dead());
}

#[tokio::test]
async fn odd_lines_do_not_end_a_turn() {
    let stack = Stack::start().await;
    let response = stack.api.complete("[[garbage]][[big:20000000]][[half-emoji]]").await;
    assert_eq!(text(&response), "a\u{fffd}b");
    assert_eq!(items(&response, "function_call_output")[0]["output"], "[image]");
    assert_eq!(response["metadata"].get("warnings"), None);
}

#[tokio::test]
async fn a_line_past_the_cap_is_skipped_and_the_run_says_so() {
    let stack = Stack::builder().set("max-line-bytes", 10_000).start().await;
    let response = stack.api.complete("[[big:10001]][[say:after]]").await;
    assert_eq!(
        (text(&response).as_str(), &response["metadata"]["warnings"][0]["code"]),
        ("after", &json!("output_skipped"))
    );

    let endless = stack.api.run("[[say:answer]][[bigend:10001]]").await;
    assert_failed(&endless, "end_lost");
    assert_eq!(text(&endless), "answer");
}

#[tokio::test]
async fn a_flood_of_output_ends_its_task() {
    let stack = Stack::builder().set("max-output-bytes", 50_000).start().await;
    let response = stack.api.run("[[flood:60:1000]]").await;
    assert_eq!(response["incomplete_details"]["reason"], "max_output_bytes");
    assert!((40_000..=50_000).contains(&text(&response).len()));
}

#[tokio::test]
async fn a_session_past_its_memory_is_stopped() {
    let stack = Stack::builder().set("max-session-memory-bytes", 20 << 20).start().await;
    let beacon = Beacon::new().await;
    let hog = format!(
        "[[sh:held=$(head -c 30000000 /dev/zero | tr '\\0' x); {}; echo ${{#held}}]]",
        beacon.command()
    );
    assert_failed(&stack.api.run(hog).await, "memory_limit");
}
