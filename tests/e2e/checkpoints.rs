//! What is saved at the end of a turn, what comes back, and what is freed.

use rustix::process::Signal;
use serde_json::{Value, json};
use terret_testkit::{API_KEY, Api, Beacon, Builder, Stack, eventually, signal, text};

use crate::support::*;

/// A workspace is removed a second after its turn.
fn forgetful() -> Builder {
    Stack::builder().set("idle-process-seconds", 0).set("idle-workspace-seconds", 1)
}

async fn until_removed(stack: &Stack) {
    until("the workspace to be removed", || directories(stack).is_empty()).await;
}

async fn assert_comes_back_as_it_was(builder: Builder) {
    const MAKE: &str = r#"mkdir -p empty locked/in .git; printf a > 'résumé 报告.txt'; printf b > "$(printf 'caf\351\n%%41')"
        printf c > locked/in/c; printf '#!/bin/sh' > run; : > nothing; printf d > .git/d; printf e > ~/.state
        ln run twin; ln -s run near; ln -s /nowhere far; mkfifo pipe; truncate -s 2M holes
        chmod 751 run; chmod 400 nothing; chmod 500 locked/in locked; touch -d 2001-02-03 run"#;
    const DESCRIBE: &str = r"pwd; find . ~/.state -mindepth 1 -printf '%p %M %n %l %T@\n' | sort
        find . ~/.state -type f -exec cksum {} + | sort; find . ~ ! -user $(id -u)";
    let stack = builder.start().await;
    let first = stack.api.complete(format!("remember [[sh:{MAKE}\n{DESCRIBE}]]")).await;
    assert!(printed(&first).contains("./twin -rwxr-x--x 2"), "{}", printed(&first));
    until_removed(&stack).await;
    assert_eq!(download(&stack.api, &first, "locked/in/c").await, "c");

    let second = stack.api.follow_up(&first, &format!("[[sh:{DESCRIBE}]][[recall]]")).await;
    assert_eq!(printed(&second), printed(&first));
    assert!(text(&second).contains("remember"));
    assert_eq!((cited(&second), warnings(&second)), (vec![], vec![]));
    until_removed(&stack).await;
}

#[tokio::test]
async fn an_idle_workspace_is_removed_and_comes_back_as_it_was() {
    assert_comes_back_as_it_was(forgetful()).await;
}

#[tokio::test]
async fn a_workspace_comes_back_without_root_too() {
    assert_comes_back_as_it_was(forgetful().without_root()).await;
}

#[tokio::test]
async fn a_workspace_that_changed_after_its_turn_is_not_removed() {
    let mut stack = Stack::start().await;
    let (start, end) = (Beacon::new().await, Beacon::new().await);
    let job = format!("[[sh:({}; printf late > late; {}) &]]", start.command(), end.command());
    let first = stack.api.complete(job).await;
    start.called().await.release().await;
    let _job = end.called().await;
    let kept = directories(&stack);
    stack.api.complete("A later session, which is removed.").await;
    stack.stop().await;

    stack.set_variable("TERRET_IDLE_WORKSPACE_SECONDS", "1");
    stack.start_again().await;
    until("the other workspace to be removed", || directories(&stack).len() < 2).await;
    assert_eq!(directories(&stack), kept);
    assert_eq!(download(&stack.api, &stack.api.follow_up(&first, "x").await, "late").await, "late");
}

#[tokio::test]
async fn a_turn_that_does_not_complete_keeps_its_files() {
    let stack = forgetful().start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let mut stream = api.stream(format!("[[sh:printf 1 > cancelled; {}]]", beacon.command())).await;
    let (accepted, _command) = (stream.created().await, beacon.called().await);
    api.cancel(&accepted).await;
    assert_eq!(cited(&stream.finish().await), ["cancelled"]);

    for (name, ending, status) in [
        ("failed", "[[fail:no]]", "failed"),
        ("crashed", "[[exit:3]]", "failed"),
        ("spent", "[[stop:max_turn_requests]]", "incomplete"),
    ] {
        let response = api.run(task_with(&accepted, &format!("[[sh:printf 1 > {name}]]{ending}"), &[])).await;
        assert_eq!((&response["status"], cited(&response)), (&json!(status), vec![name]));
    }
    until_removed(&stack).await;
    assert_eq!(printed(&api.follow_up(&accepted, "[[sh:cat *]]").await), "1111");
}

#[tokio::test]
async fn the_files_of_a_turn_whose_runner_died_are_saved_and_cited() {
    let stack = forgetful().start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let prompt = format!("[[sh:cp input made; {}]]", beacon.command());
    let accepted =
        api.stream(task_with(&Value::Null, &prompt, &[inline("input", "a")])).await.created().await;
    let _command = beacon.called().await;
    stack.kill("runner").await;
    let response = api.outcome(&accepted).await;
    assert_eq!(
        (&response["error"]["detail"]["reason"], cited(&response)),
        (&json!("interrupted"), vec!["made"])
    );
}

#[tokio::test]
async fn a_gateway_that_dies_around_a_checkpoint_loses_nothing() {
    let stack = forgetful().start().await;
    let beacon = Beacon::new().await;
    let prompt = format!("[[sh:{}; printf 1 > before]]", beacon.command());
    let first = stack.api.stream(prompt).await.created().await;
    let command = beacon.called().await;
    signal(stack.pid("gateway"), Signal::STOP);
    command.release().await;
    until("the file", || directories(&stack)[0].join("workspace/before").exists()).await;
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    assert_eq!(cited(&api.outcome(&first).await), ["before"]);

    let prompt = "[[sh:yes | head -c 60000000 > during]]";
    let second = api.stream(task_with(&first, prompt, &[])).await.created().await;
    let is_large = |blob: &std::path::PathBuf| blob.metadata().is_ok_and(|found| found.len() > 1 << 20);
    until("the upload to begin", || blobs(&stack).iter().any(is_large)).await;
    stack.kill("gateway").await;
    let api = stack.api_for(API_KEY);
    let second = api.outcome(&second).await;
    assert_eq!(
        (&second["status"], cited(&second), warnings(&second)),
        (&json!("completed"), vec!["during"], vec![])
    );

    until_removed(&stack).await;
    assert_eq!(printed(&api.follow_up(&second, "[[sh:cat * | wc -c]]").await), "60000001\n");
}

#[tokio::test]
async fn the_same_bytes_are_stored_once_in_a_tenant_and_stay_while_they_are_used() {
    const WRITE: &str = "[[sh:printf shared > a]]";
    let stack = forgetful().start().await;
    let api = &stack.api;
    let first = api.complete(format!("{WRITE}[[sh:printf own > b]]")).await;
    let stored_once = blobs_holding(&stack, "shared");
    assert_eq!(stored_once.len(), 1);
    api.follow_up(&first, "[[sh:touch a; cp a copy]]").await;
    let history = api.follow_up(&first, "[[sh:cat ~/.stand-in/* | wc -c]]").await;
    let before_answer: u64 = printed(&history).trim().parse().unwrap();
    let stored = crate::support::stored_bytes(&stack).await;
    assert!((before_answer..before_answer * 3 / 2).contains(&stored), "an older history is kept: {stored}");
    let second = api.complete(WRITE).await;
    assert_eq!(blobs_holding(&stack, "shared"), stored_once);

    api.delete(&Api::session_path(&first, "")).await.ok();
    until("its own bytes to be freed", || blobs_holding(&stack, "own").is_empty()).await;
    until_removed(&stack).await;
    assert_eq!(printed(&api.follow_up(&second, "[[sh:cat a]]").await), "shared");
    api.delete(&Api::session_path(&second, "")).await.ok();
    until_nothing_is_stored(&stack).await;
}

#[tokio::test]
async fn deleting_a_session_frees_its_bytes_while_it_runs_or_its_runner_is_away() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let prompt = format!("[[sh:yes | head -c 100000000 > large; {}]]", beacon.command());
    let running = api.stream(task_with(&Value::Null, &prompt, &[inline("input", "a")])).await.created().await;
    let command = beacon.called().await;
    api.delete(&Api::session_path(&running, "")).await.ok();
    command.until_dead().await;
    until("the workspace to be removed", || directories(&stack).is_empty()).await;
    until_nothing_is_stored(&stack).await;

    let idle = api.complete("[[sh:printf a > a]]").await;
    signal(stack.pid("runner"), Signal::STOP);
    api.delete(&Api::session_path(&idle, "")).await.ok();
    until("the blobs to be deleted", || blobs(&stack).is_empty()).await;
    assert_eq!(directories(&stack).len(), 1);
    stack.kill("runner").await;
    until_nothing_is_stored(&stack).await;
}

#[tokio::test]
async fn retention_ends_in_session_expired() {
    let stack = Stack::builder().set("session-retention-seconds", 1).start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let running = api.stream(format!("[[sh:{}; touch a]]", beacon.command())).await.created().await;
    let (command, session) = (beacon.called().await, Api::session_path(&running, ""));
    let share = api.post(&format!("{session}/share"), json!({})).await.ok();
    let until_expired = async |path: &str| {
        eventually("expiry", async || Some(api.get(path).await).filter(|answer| answer.status != 200)).await
    };
    let younger = api.complete("x").await;
    until_expired(&Api::session_path(&younger, "")).await.refused(404, "session_expired");
    assert_eq!(api.get(&session).await.ok()["status"], "in_progress");

    command.release().await;
    until_expired(&session).await.refused(404, "session_expired");
    for path in [Api::path(&running, ""), format!("{session}/turns"), format!("{session}/files")] {
        api.get(&path).await.refused(404, "session_expired");
    }
    let by_id = json!({ "input": "x", "metadata": { "session_id": running["metadata"]["session_id"] } });
    for task in [task_with(&running, "x", &[]), by_id] {
        api.try_run(task).await.refused(404, "session_expired");
    }
    api.get(share["url"].as_str().unwrap()).await.refused(404, "terret_share_not_found");
    assert_eq!(api.get("/v1/sessions").await.ok()["sessions"], json!([]));
    until_nothing_is_stored(&stack).await;
    api.delete(&session).await.ok();
    api.get(&session).await.refused(404, "session_not_found");
}

#[tokio::test]
async fn what_cannot_be_saved_is_a_warning_and_stays_on_the_runner() {
    let stack = forgetful().set("max-session-files", 40).set("max-session-disk-bytes", 8 << 20).start().await;
    let api = &stack.api;
    let deep = "d=$(printf %0200d 0); mkdir -p deep/$d/$d/$d/$d/$d/$d/$d/$d/$d/$d/$d";
    let mut previous = Value::Null;
    for (script, words) in [
        ("printf kept > kept; mkdir many; cd many; touch $(seq 40)", "more than 40 files"),
        ("rm -r many; truncate -s 5M a b", "more than 8388608 bytes"),
        (&format!("rm a b; {deep}"), "2048 bytes"),
    ] {
        previous = api.complete(task_with(&previous, &format!("[[sh:{script}]]"), &[])).await;
        assert_warned(&previous, "files_not_saved", words);
    }
    assert_eq!(download(api, &previous, "kept").await, "kept");

    let kept = directories(&stack);
    api.complete("A later session, which is removed.").await;
    until("the other workspace to be removed", || directories(&stack).len() < 2).await;
    assert_eq!(directories(&stack), kept);
}

mod as_root {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn tenants_share_no_bytes() {
        let stack = Stack::start().await;
        for api in [stack.api.clone(), stack.tenant("other").await] {
            api.complete("[[sh:printf same > a]]").await;
        }
        assert_eq!(blobs_holding(&stack, "same").len(), 2);
    }
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_file_goes_from_upload_to_deletion() {
        let stack = forgetful().set("database-url", terret_testkit::fresh_postgres_url().await).start().await;
        let api = &stack.api;
        let file = upload(api, "résumé 报告.txt", "given").await;
        let prompt = format!("[[sh:mkdir out; cp r* out/]]{}", "界".repeat(80));
        let first = api.complete(task_with(&Value::Null, &prompt, &[stored(&file)])).await;
        assert_eq!(zipped(api, &first).await, ["out/résumé 报告.txt=given"]);
        api.delete(&format!("/v1/files/{}", file["id"].as_str().unwrap())).await.ok();

        until_removed(&stack).await;
        let second = api.follow_up(&first, "[[sh:cat r* >> out/'résumé 报告.txt']][[nul]]").await;
        assert_eq!(download(api, &second, "out/résumé 报告.txt").await, "givengiven");
        let found = api.get("/v1/sessions?q=界&status=completed").await.ok();
        assert!(column(&found["sessions"], "title")[0].ends_with("界…"));
        let share = api.post(&Api::session_path(&first, "/share"), json!({})).await.ok();
        let link = share["url"].as_str().unwrap();
        assert_eq!(api.get(link).await.ok()["turns"][1]["assistant"], "a\0b");

        api.delete(&Api::session_path(&first, "")).await.ok();
        api.get(link).await.refused(404, "terret_share_not_found");
        until_nothing_is_stored(&stack).await;
        assert!(!stack.data_dir.join("state/terret.db").exists());
    }
}
