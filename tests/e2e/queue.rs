//! More tasks than the runner has room for.

use serde_json::{Value, json};
use terret_testkit::{Api, Stack};

async fn enqueue(api: &Api, input: &str) -> Value {
    api.run(json!({ "input": input, "background": true })).await
}

#[tokio::test]
async fn a_waiting_task_is_announced_at_once_and_the_queue_is_bounded() {
    let stack = Stack::builder().set("max-running-tasks", 1).set("max-queued-tasks", 2).start().await;
    let api = &stack.api;
    let running = enqueue(api, "[[wait]]").await;
    let mut waiting = api.stream("[[say:my turn]]").await;
    waiting.created().await;
    let withdrawn = enqueue(api, "[[say:never]]").await;

    let full = api.try_run("x").await;
    full.refused(503, "harness_unavailable");
    assert_ne!(full.header("retry-after"), "");

    api.cancel(&withdrawn).await;
    let withdrawn = api.outcome(&withdrawn).await;
    assert_eq!((&withdrawn["status"], &withdrawn["output"]), (&json!("cancelled"), &json!([])));
    let admitted = enqueue(api, "x").await;
    api.cancel(&running).await;
    assert_eq!(waiting.finish().await["status"], "completed");
    assert_eq!(api.outcome(&admitted).await["status"], "completed");
}

#[tokio::test]
async fn a_task_that_waits_too_long_fails() {
    let stack = Stack::builder().set("max-running-tasks", 0).set("max-queue-seconds", 1).start().await;
    assert_eq!(stack.api.run("x").await["error"]["detail"]["reason"], "queue_timeout");
}

#[tokio::test]
async fn the_idlest_process_makes_room_for_a_new_session() {
    let stack = Stack::builder().set("max-live-sessions", 1).start().await;
    let first = stack.api.complete("remember").await;
    stack.api.complete("x").await;
    stack.logged("session went to sleep").await;
    assert!(terret_testkit::text(&stack.api.follow_up(&first, "[[recall]]").await).contains("remember"));
}

#[tokio::test]
async fn a_tenant_runs_no_more_tasks_at_once_than_its_quota() {
    let stack = Stack::builder().set("max-running-tasks-per-tenant", 1).start().await;
    let api = &stack.api;
    let running = enqueue(api, "[[wait]]").await;
    let held = enqueue(api, "x").await;
    api.cancel(&running).await;
    api.outcome(&held).await;

    let running = enqueue(api, "[[wait]]").await;
    let held = enqueue(api, "x").await;
    assert_eq!(api.get(&Api::path(&held, "/trace")).await.ok()["started_at_ms"], Value::Null);
    api.patch(&stack.tenant_path().await, json!({ "max_running_tasks": 2 })).await.ok();
    assert_eq!(api.outcome(&held).await["status"], "completed");
    assert_eq!(api.get(&Api::path(&running, "")).await.ok()["status"], "in_progress");
    let trace = api.get(&Api::path(&held, "/trace")).await.ok();
    let time = |field: &str| trace[field].as_i64().unwrap();
    assert_eq!(time("waiting_ms"), time("started_at_ms") - time("accepted_at_ms"));
    assert_eq!(time("active_ms"), time("finished_at_ms") - time("started_at_ms"));
}

mod as_root {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn one_tenants_backlog_neither_fills_the_queue_nor_goes_first() {
        let stack =
            Stack::builder().set("max-running-tasks", 1).set("max-queued-tasks-per-tenant", 2).start().await;
        let (greedy, modest) = (stack.tenant("greedy").await, stack.tenant("modest").await);
        let running = enqueue(&greedy, "[[wait]]").await;
        enqueue(&greedy, "[[wait]]").await;
        enqueue(&greedy, "[[wait]]").await;
        greedy.try_run("x").await.refused(429, "rate_limited");

        // The backlog never ends by itself, so this completes only if it goes first.
        let late = enqueue(&modest, "x").await;
        greedy.cancel(&running).await;
        assert_eq!(modest.outcome(&late).await["status"], "completed");
    }
}
