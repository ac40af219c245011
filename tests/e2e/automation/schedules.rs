use serde_json::{Value, json};
use terret_testkit::{Api, Ledger, Stack, eventually};

use super::{history, path, run_workflow, settled, stand_in, task_step};
use crate::webhooks::subscribe;

pub const EVERY_SECOND: &str = "* * * * * *";
const SELDOM: &str = "0 0 29 2 *";

pub async fn schedule(api: &Api, name: &str, input: &str, more: Value) -> Value {
    let task = json!({ "input": input, "metadata": { "harness_id": "stand-in" } });
    let mut schedule = json!({ "name": name, "cron": EVERY_SECOND, "task": task });
    schedule.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    api.post("/v1/schedules", schedule).await.ok()
}

pub fn schedule_path(schedule: &Value, rest: &str) -> String {
    format!("/v1/schedules/{}{rest}", schedule["name"].as_str().unwrap())
}

pub async fn runs_of(api: &Api, schedule: &Value) -> Vec<Value> {
    history(api, &format!("schedule_id={}", schedule["id"].as_str().unwrap())).await
}

/// Pauses the schedule once `holds` is true of its history, and returns that.
pub async fn pause_when(api: &Api, schedule: &Value, holds: impl Fn(&[Value]) -> bool) -> Vec<Value> {
    eventually("a schedule's runs", async || holds(&runs_of(api, schedule).await).then_some(())).await;
    let paused = api.post(&schedule_path(schedule, "/pause"), json!({})).await.ok();
    assert_eq!((&paused["paused"], &paused["next_runs"]), (&json!(true), &json!([])));
    runs_of(api, schedule).await
}

pub fn times(runs: &[Value]) -> Vec<i64> {
    runs.iter().map(|run| run["scheduled_for"].as_i64().unwrap()).collect()
}

#[tokio::test]
async fn overlapping_and_missed_occurrences_follow_their_policies() {
    let mut stack = Stack::start().await;
    let api = &stack.api;
    let skips = schedule(api, "skips", "[[wait]]", json!({})).await;
    let replaces = schedule(api, "replaces", "[[wait]]", json!({ "overlap": "replace" })).await;
    let runs = pause_when(api, &skips, |runs| runs.len() >= 2).await;
    assert!(
        runs[0]["status"] == "in_progress" && runs[1..].iter().all(|run| run["status"] == "skipped"),
        "{runs:#?}"
    );
    let runs = pause_when(api, &replaces, |runs| runs.len() >= 2).await;
    assert_eq!(settled(api, &runs[0], "cancelled").await["reason"], "The next run replaced it.");
    assert_eq!(runs.last().unwrap()["status"], "in_progress");
    // Saving it as it was read changes nothing, and does not wake it.
    let read = api.get(&schedule_path(&skips, "")).await.ok();
    assert_eq!(api.put(&schedule_path(&skips, ""), read).await.ok()["paused"], true);

    let late = |missed| json!({ "missed": missed, "grace_seconds": 1, "overlap": "allow" });
    let once = schedule(api, "once", "hi", late("run_once")).await;
    let never = schedule(api, "never", "hi", late("skip")).await;
    stack.crash().await;
    let died = terret_protocol::now_ms() / 1000;
    eventually("occurrences to pass", async || (terret_protocol::now_ms() / 1000 > died + 4).then_some(()))
        .await;
    stack.start_again().await;
    for (schedule, is_skipped) in [(once, false), (never, true)] {
        let mut runs = pause_when(&stack.api, &schedule, |runs| times(runs).last() > Some(&(died + 3))).await;
        // One entry stands for the gap, and has the time of its first occurrence.
        runs.retain(|run| run["scheduled_for"].as_i64() <= Some(died + 3));
        let gap = runs.last().unwrap();
        assert!(
            gap["scheduled_for"].as_i64() <= Some(died + 1) && (gap["status"] == "skipped") == is_skipped,
            "{runs:#?}"
        );
    }
}

#[tokio::test]
async fn a_schedule_is_checked_previewed_and_tried_and_its_failures_are_told() {
    let stack = Stack::builder().set("allow-addresses", "127.0.0.1").start().await;
    let (api, ledger) = (&stack.api, Ledger::default());
    for (change, param) in [
        (json!({ "cron": "61 * * * *" }), "cron"),
        (json!({ "cron": "0 0 30 2 *" }), "cron"),
        (json!({ "time_zone": "Mars/Olympus" }), "time_zone"),
        (json!({ "timezone": "UTC" }), "timezone"),
        (json!({ "overlap": "queue" }), "overlap"),
        (json!({ "task": { "input": 3 } }), "task.input"),
        (json!({ "workflow": "both" }), "task"),
        (json!({ "task": null, "workflow": "absent" }), "workflow"),
    ] {
        let mut body = json!({ "name": "bad", "cron": SELDOM, "task": { "input": "hi" } });
        body.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        assert_eq!(api.post("/v1/schedules", body).await.json["error"]["param"], param);
    }
    let preview = api.get("/v1/schedule_preview?cron=30+9+29+2+*&time_zone=Asia/Kolkata").await.ok();
    assert!(
        preview["next_runs"][4]["local"].as_str().unwrap().ends_with("-02-29T09:30:00+05:30"),
        "{preview}"
    );

    assert_eq!(schedule(api, "asleep", "hi", json!({ "paused": true })).await["next_runs"], json!([]));

    let steps = json!([task_step("mark", &format!("[[sh:{}]]", ledger.append("ran")), json!({}))]);
    settled(api, &run_workflow(api, "marks", steps, json!({})).await, "completed").await;
    let run = json!({ "roles": { "agent": stand_in("second") } });
    let mut of_workflow = schedule(
        api,
        "of-workflow",
        "",
        json!({ "cron": SELDOM, "task": null, "workflow": "marks", "run": run }),
    )
    .await;
    let tried =
        settled(api, &api.post(&schedule_path(&of_workflow, "/runs"), json!({})).await.ok(), "completed")
            .await;
    assert_eq!((&tried["workflow"]["roles"]["agent"]["model"], ledger.count("ran")), (&json!("second"), 2));
    assert!(
        tried["workflow"]["roles"]["agent"]["harness_id"].as_str().unwrap().starts_with("chrn_"),
        "{tried:#}"
    );

    let (webhook, mut receiver) = subscribe(api).await;
    api.patch(&crate::webhooks::path(&webhook, ""), json!({ "events": ["run.failed"] })).await.ok();
    let failing = schedule(api, "failing", "[[fail:no]]", json!({ "cron": SELDOM })).await;
    let failed = api.post(&schedule_path(&failing, "/runs"), json!({})).await.ok();
    assert_eq!(receiver.accept().await["data"]["schedule_id"], failing["id"]);
    assert_eq!(history(api, "needs_attention=true").await[0]["id"], failed["id"]);
    assert_eq!(api.post(&path(&failed, "/dismiss"), json!({})).await.ok()["task"]["status"], "failed");
    assert!(history(api, "needs_attention=true").await.is_empty());

    // An occurrence that cannot even start is a failure too.
    let (editor, key) = stack.key(&["run", "manage"]).await;
    of_workflow["cron"] = EVERY_SECOND.into();
    of_workflow["paused"] = true.into();
    editor.put(&schedule_path(&of_workflow, ""), of_workflow.clone()).await.ok();
    api.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).await.ok();
    api.post(&schedule_path(&of_workflow, "/resume"), json!({})).await.ok();
    let refused = settled(api, &receiver.accept().await["data"], "failed").await;
    assert_eq!(
        (&refused["reason"], &refused["needs_attention"]),
        (&json!("The key that this runs as has been revoked."), &json!(true))
    );
}

#[tokio::test]
async fn a_schedule_that_cannot_be_read_holds_up_no_other_tenants() {
    let stack = Stack::start().await;
    schedule(&stack.tenant("other").await, "damaged", "hi", json!({ "cron": SELDOM })).await;
    terret_testkit::run_sql(&stack.sqlite_url(), "UPDATE definitions SET spec = '{}', due_at = 1").await;
    let sound = schedule(&stack.api, "sound", "hi", json!({})).await;
    let runs = pause_when(&stack.api, &sound, |runs| !runs.is_empty()).await;
    settled(&stack.api, &runs[0], "completed").await;
}
