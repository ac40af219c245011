//! What becomes of a task whose CLI or runner dies, and of one that waits for its gateway.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};
use terret_testkit::{
    API_KEY, Answer, Api, Beacon, Caller, Stack, eventually, is_alive, model_call, signal, text,
};

use crate::support::{assert_warned, blobs_holding, cited, directories, printed, until, warnings};

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
    lists.collect::<String>().split_whitespace().map(|child| child.parse().unwrap()).collect()
}

/// The runner's descendants, parents first. With one session, that is its launcher and then its CLI.
pub fn tree(stack: &Stack) -> Vec<u32> {
    let (mut tree, mut visited) = (children(stack.pid("runner")), 0);
    while let Some(&parent) = tree.get(visited) {
        tree.extend(children(parent));
        visited += 1;
    }
    tree
}

/// Of the stack's only session.
pub fn directory(stack: &Stack) -> PathBuf {
    directories(stack).remove(0)
}

/// Until the runner's last word in the turn's note is `progress`.
pub async fn until_noted(stack: &Stack, progress: &str) {
    let note = directory(stack).join("turn");
    let is_noted = async || fs::read_to_string(&note).ok()?.lines().last()?.contains(progress).then_some(());
    eventually(progress, is_noted).await;
}

#[track_caller]
pub fn assert_interrupted(response: &Value, workspace: &str) {
    let detail = &response["error"]["detail"];
    assert_eq!(
        json!([response["status"], detail["reason"], detail["workspace"], detail["effects_may_repeat"]]),
        json!(["failed", "interrupted", workspace, true]),
        "{response:#}"
    );
}

fn resume(previous: &Value, note: &str) -> Value {
    json!({ "previous_response_id": previous["id"], "input": [{ "type": "resume", "note": note }] })
}

pub enum Victim {
    Cli,
    Runner,
}

/// Kills the victim in the middle of a command, and resumes. Returns the resumed task.
pub async fn cut_off_and_resume(stack: &Stack, previous: &Value, victim: Victim) -> Value {
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let input = format!("[[sh:echo ran >> marker; setsid {0} & {0}]]", beacon.command());
    let mut stream = api.stream(json!({ "input": input, "previous_response_id": previous["id"] })).await;
    let commands = [beacon.called().await, beacon.called().await];
    let processes = tree(stack);
    match victim {
        Victim::Cli => signal(processes[1], Signal::KILL),
        Victim::Runner => stack.kill("runner").await,
    }
    let interrupted = stream.finish().await;
    assert_interrupted(&interrupted, "kept");
    assert!(commands.into_iter().all(Caller::is_dead));
    until("the launcher to leave", || !is_alive(processes[0])).await;
    assert!(!processes.into_iter().any(is_alive));

    let resumed = api.complete(resume(&interrupted, "[[recall]][[sh:cat marker; rm marker]]")).await;
    assert_eq!(printed(&resumed).matches("ran").count(), 1);
    assert!(text(&resumed).contains("alpha") && warnings(&resumed).is_empty(), "{resumed:#}");
    resumed
}

#[tokio::test]
async fn a_task_whose_cli_or_runner_is_killed_is_interrupted_and_can_be_resumed() {
    for builder in [Stack::builder(), Stack::builder().without_root()] {
        let stack = builder.start().await;
        let first = stack.api.complete("alpha").await;
        let second = cut_off_and_resume(&stack, &first, Victim::Cli).await;
        cut_off_and_resume(&stack, &second, Victim::Runner).await;
    }
}

/// A task that leaves a marker and a process, waits for the first caller's release, and then plays `rest`.
async fn held_task(api: &Api, previous: &Value, rest: &str) -> (Value, Caller, Caller) {
    let (hold, background) = (Beacon::new().await, Beacon::new().await);
    let input =
        format!("[[sh:echo ran >> marker; setsid {} & {}]]{rest}", background.command(), hold.command());
    let task = json!({ "input": input, "background": true, "previous_response_id": previous["id"] });
    (api.run(task).await, hold.called().await, background.called().await)
}

#[tokio::test]
async fn a_turn_that_had_finished_is_completed_by_the_next_runner() {
    let stack = Stack::start().await;
    let (accepted, hold, background) = held_task(&stack.api, &Value::Null, "alpha [[say:All done.]]").await;
    signal(stack.pid("gateway"), Signal::STOP);
    hold.release().await;
    until_noted(&stack, "Completed").await;
    // With it goes what the runner had sent.
    signal(stack.pid("runner"), Signal::STOP);
    stack.kill("gateway").await;
    stack.kill("runner").await;

    let api = stack.api_for(API_KEY);
    let response = api.outcome(&accepted).await;
    assert_eq!((&response["status"], text(&response).as_str()), (&json!("completed"), "All done."));
    assert_warned(&response, "answer_recovered", "restarted");
    assert_eq!(cited(&response), ["marker"]);
    assert!(background.is_dead());
    let next = text(&api.follow_up(&response, "[[recall]][[sh:cat marker]]").await);
    assert!(next.contains("alpha") && next.ends_with("tool output: ran\n"), "{next}");
}

#[tokio::test]
async fn a_turn_that_the_broker_failed_is_not_recovered() {
    let stack = Stack::start().await;
    let rest = format!("{}{}[[say:All done.]]", model_call("fine"), model_call("[[http:400]]"));
    let (accepted, hold, background) = held_task(&stack.api, &Value::Null, &rest).await;
    signal(stack.pid("gateway"), Signal::STOP);
    hold.release().await;
    background.until_dead().await;
    stack.kill("runner").await;
    signal(stack.pid("gateway"), Signal::CONT);
    assert_interrupted(&stack.api.outcome(&accepted).await, "kept");
    assert_eq!(stack.model.calls().len(), 2);
}

#[tokio::test]
async fn a_directory_that_is_gone_is_not_called_kept() {
    let stack = Stack::start().await;
    let mut previous = Value::Null;
    for (workspace, left) in [("lost", ""), ("checkpoint", "saved\n")] {
        let (accepted, _hold, _background) = held_task(&stack.api, &previous, "").await;
        fs::rename(directory(&stack), stack.data_dir.join(workspace)).unwrap();
        stack.kill("runner").await;
        assert_interrupted(&stack.api.outcome(&accepted).await, workspace);
        previous = stack.api.complete(resume(&accepted, "[[sh:ls; touch saved]]")).await;
        assert_eq!(printed(&previous), left);
    }
}

#[tokio::test]
async fn files_that_a_runner_kept_past_its_lease_are_not_used() {
    let stack = Stack::builder().set("lease-seconds", 3).start().await;
    let first = stack.api.complete("[[sh:touch saved]]").await;
    let (accepted, hold, _background) = held_task(&stack.api, &first, "").await;
    signal(stack.pid("runner"), Signal::STOP);
    assert_interrupted(&stack.api.outcome(&accepted).await, "checkpoint");
    signal(stack.pid("runner"), Signal::CONT);
    hold.until_dead().await;
    eventually("the runner to return", async || (stack.api.get("/readyz").await.status == 200).then_some(()))
        .await;
    assert_eq!(text(&stack.api.complete(resume(&accepted, "[[sh:ls]]")).await), "tool output: saved\n");
}

#[tokio::test]
async fn a_cancel_that_crosses_the_end_of_a_turn_still_stops_its_processes() {
    let stack = Stack::start().await;
    let (accepted, hold, background) = held_task(&stack.api, &Value::Null, "").await;
    signal(stack.pid("gateway"), Signal::STOP);
    hold.release().await;
    until_noted(&stack, "Completed").await;
    signal(stack.pid("runner"), Signal::STOP);
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    api.cancel(&accepted).await;
    signal(stack.pid("runner"), Signal::CONT);
    assert_eq!(api.outcome(&accepted).await["status"], "cancelled");
    background.until_dead().await;
}

#[tokio::test]
async fn only_the_latest_task_can_be_resumed_and_only_once_if_it_was_interrupted() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let interrupted = api.run("[[exit:3]]").await;
    let (item, message) = (json!({ "type": "resume" }), json!({ "role": "user", "content": "x" }));
    api.try_run(json!({ "input": [item] })).await.refused(400, "invalid_input");
    let once = async || {
        Answer::to(api.task(resume(&interrupted, "go")).header("idempotency-key", "once")).await.ok()
    };
    let resumed = once().await;
    assert_eq!((&resumed["status"], &once().await["id"]), (&json!("completed"), &resumed["id"]));
    for input in [json!([item, item]), json!([item, message])] {
        let task = json!({ "previous_response_id": interrupted["id"], "input": input });
        api.try_run(task).await.refused(400, "invalid_input");
    }

    let (passed_over, failed) = (api.run("[[exit:3]]").await, api.run("[[fail:no]]").await);
    api.follow_up(&passed_over, "x").await;
    for previous in [&interrupted, &resumed, &passed_over, &failed] {
        api.try_run(resume(previous, "go")).await.refused(409, "resume_not_pending");
    }
}

#[tokio::test]
async fn a_cli_waits_while_the_spool_is_full_and_loses_nothing() {
    let stack = Stack::builder().set("max-spool-bytes", 20_000).set("max-line-bytes", 10_000).start().await;
    // The skipped line arms the watch for a silent CLI.
    let rest = "[[big:10001]][[flood:1000:1000]][[sh:touch past]][[say:!]]";
    let (accepted, hold, _background) = held_task(&stack.api, &Value::Null, rest).await;
    let earlier = stack.logs().len();
    signal(stack.pid("gateway"), Signal::STOP);
    hold.release().await;
    until("the runner to miss the gateway", || {
        json!(stack.logs()[earlier..]).to_string().contains("no link to the gateway")
    })
    .await;
    let got_past = directory(&stack).join("workspace/past").exists();
    signal(stack.pid("gateway"), Signal::CONT);
    assert!(!got_past);

    let response = stack.api.outcome(&accepted).await;
    assert!(response["status"] == "completed" && text(&response) == "x".repeat(1_000_000) + "!");
    assert_eq!(fs::read_to_string(directory(&stack).join("workspace/marker")).unwrap(), "ran\n");
}

#[tokio::test]
async fn a_restore_rides_out_a_gateway_that_hangs_and_then_dies() {
    let stack =
        Stack::builder().set("idle-process-seconds", 0).set("idle-workspace-seconds", 1).start().await;
    let first = stack.api.complete("[[sh:seq -s - 5 > file]]").await;
    stack.logged("the workspace was removed").await;
    // Opening a pipe in the blob's place never returns.
    let (blob, aside) = (&blobs_holding(&stack, "1-2-3-4-5\n")[0], stack.data_dir.join("aside"));
    fs::rename(blob, &aside).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, blob, rustix::fs::Mode::from_raw_mode(0o666)).unwrap();

    let task = json!({ "input": "[[sh:cat file]]", "background": true, "previous_response_id": first["id"] });
    let accepted = stack.api.run(task).await;
    stack.logged("the gateway went silent").await;
    signal(stack.pid("gateway"), Signal::STOP);
    fs::rename(aside, blob).unwrap();
    stack.kill("gateway").await;
    assert_eq!(text(&stack.api_for(API_KEY).outcome(&accepted).await), "tool output: 1-2-3-4-5\n");
}

mod as_root {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn processes_whose_launcher_died_with_the_runner_are_ended_by_the_next() {
        let stack = Stack::start().await;
        let (accepted, hold, background) = held_task(&stack.api, &Value::Null, "").await;
        signal(stack.pid("runner"), Signal::STOP);
        signal(tree(&stack)[0], Signal::KILL);
        stack.kill("runner").await;
        assert_interrupted(&stack.api.outcome(&accepted).await, "kept");
        assert!(hold.is_dead() && background.is_dead());
    }
}

#[tokio::test]
async fn after_a_power_cut_a_session_goes_on_from_its_checkpoint() {
    let stack = Stack::start().await;
    let first = stack.api.complete("[[sh:echo whole > report]]").await;
    let (accepted, _hold, _background) = held_task(&stack.api, &first, "").await;
    fs::write(directory(&stack).join("workspace/report"), "").unwrap();
    fs::write(stack.data_dir.join("runner-boot"), "an earlier boot").unwrap();
    stack.kill("runner").await;

    assert_interrupted(&stack.api.outcome(&accepted).await, "checkpoint");
    let resumed = stack.api.complete(resume(&accepted, "[[sh:cat *]]")).await;
    assert_eq!(printed(&resumed), "whole\n");
    let session = resumed["metadata"]["session_id"].as_str().unwrap();
    let turns = stack.api.get(&format!("/v1/sessions/{session}/turns")).await.ok();
    assert_eq!(turns["turns"][2]["user"], "[[sh:cat *]]", "{turns:#}");
}
