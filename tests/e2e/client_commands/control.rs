use std::process::Stdio;

use serde_json::json;
use terret_testkit::{Beacon, Stack};
use tokio::io::AsyncWriteExt;

use super::{Running, User};

async fn asking(stack: &Stack) {
    let approvals = json!({ "rules": [{ "tool": "shell", "action": "ask" }] });
    stack
        .api
        .post("/v1/harnesses", json!({ "base": "stand-in", "name": "asking", "approvals": approvals }))
        .await
        .ok();
}

#[tokio::test]
async fn typed_lines_decide_held_calls_and_steer() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    asking(&stack).await;
    let (user, script) = (User::of(&stack.url), format!("[[sh:touch a]][[sh:{}]]", beacon.command()));
    let mut run =
        Running::of(user.command(&["run", "-i", "--harness", "asking", &script]).stdin(Stdio::piped()));
    let mut keyboard = run.child.stdin.take().unwrap();
    for (shown, typed) in [
        ("touch a\"}\nType y", "yes but\r\nn not that\r\n"),
        ("denied.\n", ""),
        ("Held: shell {\"command\":\"bash", "Y\n"),
    ] {
        run.until(shown).await;
        keyboard.write_all(typed.as_bytes()).await.unwrap();
    }
    let command = beacon.called().await;
    keyboard.write_all(b"use tabs\n").await.unwrap();
    run.until("Steer landed: use tabs").await;
    command.release().await;
    let outcome = run.finish().await.ended(0, "That decided nothing.");
    assert!(
        outcome.stdout.contains("steered: use tabs") && !outcome.stderr.contains("Files:"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn another_shell_approves_and_steers() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    asking(&stack).await;
    let user = User::of(&stack.url);
    let mut run = user.start(&["run", "--harness", "asking", &format!("[[sh:{}]]", beacon.command())]);
    run.until("Decide with: terret approval").await;
    let held = user.terret(&["approval", "list", "--json"]).await.json()[0].take();
    let [id, session] = ["id", "session_id"].map(|field| held[field].as_str().unwrap());
    assert_eq!(user.terret(&["approval", "approve", id]).await.ok(), "The call is approved.\n");
    let command = beacon.called().await;
    assert_eq!(user.terret(&["task", "steer", session, "hurry"]).await.ok(), "landed\n");
    command.release().await;
    run.finish().await.ok();
    assert_eq!(user.terret(&["task", "steer", session, "late"]).await.ended(1, "ended").stdout, "missed\n");
    assert_eq!(user.terret(&["task", "support-bundle", session]).await.json()["status"], "completed");
}

#[tokio::test]
async fn a_question_is_answered_by_label_and_a_secret_only_by_pipe() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    let ask = async |arguments: &str| {
        let asked = user
            .terret(&["run", "--harness", "stand-in", &format!("[[mcp:ask_user:{arguments}]]")])
            .await
            .ended(8, "--answer ");
        asked.stderr.split_once("--answer ").unwrap().1.split(' ').next().unwrap().to_owned()
    };
    let session = ask(r#"{"options":[{"id":"r","label":"Red"},{"id":"b","label":"Blue"}],"kind":"choice","prompt":"Which?"}"#).await;
    user.terret(&["run", "--answer", &session, "green"]).await.ended(1, "input_response_invalid");
    user.terret(&["run", "--answer", &session, "BLUE"]).await.ok();

    let session = ask(r#"{"kind":"secret","prompt":"Token?"}"#).await;
    user.terret(&["run", "--answer", &session, "hunter2"]).await.ended(1, "pipe a secret in");
    user.piping(b"\xef\xbb\xbfhunter2\r\n", &["run", "--answer", &session]).await.ok();
    assert_eq!(
        user.terret(&["run", "-c", &session, "[[sh:cat ../tmp/secrets/* | wc -c]]"]).await.ok(),
        "tool output: 7\n"
    );
}

#[tokio::test]
async fn history_branches_schemas_replays_and_preflights_have_flags() {
    let stack = Stack::start().await;
    let user = User::of(&stack.url);
    user.write("history.json", "\u{feff}[{\"role\": \"user\",\r\n\"content\": \"alpha\"}]\r\n");
    user.write("schema.json", "\u{feff}{\"type\": \"integer\"}\r\n");
    let first = user
        .terret(&["run", "--harness", "stand-in", "--history", "history.json", "--json", "x"])
        .await
        .json();
    let id = first["id"].as_str().unwrap();
    assert!(user.terret(&["run", "--branch", id, "[[recall]]"]).await.ok().contains("alpha"));
    assert_eq!(
        user.terret(&["run", "--replay", id, "-m", "second", "--json"]).await.json()["model"],
        "second"
    );
    assert_eq!(
        user.terret(&["run", "-c", id, "--schema", "schema.json", "[[say:Hm.]][[sh:true]][[say:7]]"])
            .await
            .ok(),
        "7\n"
    );
    assert!(user.terret(&["run", "-c", id, "--preflight", "x"]).await.ok().starts_with("It would run"));
    let blocked =
        user.terret(&["run", "-c", id, "--preflight", "-m", "none", "x"]).await.ended(1, "would be refused");
    assert!(blocked.stdout.starts_with("model_unavailable"), "{blocked:?}");
}
