//! Crashes under a real CLI of each driver.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use terret_testkit::{Stack, Stream, eventually, signal, text};

use crate::recovery::{Victim, assert_interrupted, cut_off_and_resume, directory, tree, until_noted};
use crate::support::{assert_warned, cited, warnings};

macro_rules! on_bases {
    ($test:ident: $($name:ident $base:literal),*) => {$(
        #[tokio::test]
        #[ignore = "needs the real CLIs"]
        async fn $name() {
            crate::real_cli::recovery::$test($base).await;
        }
    )*};
}

mod killed {
    on_bases!(a_killed_task_is_resumed: claude_code "claude-code", codex "codex");

    mod more_clis {
        on_bases!(a_killed_task_is_resumed: gemini "gemini", pi "pi");
    }
}

mod answer {
    on_bases!(only_a_finished_answer_is_recovered: claude_code "claude-code", codex "codex");

    mod more_clis {
        on_bases!(only_a_finished_answer_is_recovered: pi "pi", omp "omp");
    }
}

async fn a_killed_task_is_resumed(base: &'static str) {
    let stack = Stack::builder().real_cli(base).start().await;
    let first = stack.api.complete("alpha").await;
    let second = cut_off_and_resume(&stack, &first, Victim::Cli).await;
    cut_off_and_resume(&stack, &second, Victim::Runner).await;
}

/// A task that has left a marker, and whose answer waits at the gate of that name after its first word.
async fn half_answered(stack: &Stack, previous: &Value, name: &str) -> Stream {
    let input =
        format!("[[sh:echo {name} >> marker]][[think:Hm.]][[say:Half ]][[gate:{name}]][[say:{name}.]]");
    let mut stream =
        stack.api.stream(json!({ "input": input, "previous_response_id": previous["id"] })).await;
    stream.until("response.output_text.delta").await;
    stream
}

async fn recovered(stack: &Stack, previous: &Value, name: &str) -> Value {
    let mut stream = half_answered(stack, previous, name).await;
    // With no room in its spool the runner stops reading the CLI, and so never hears the turn end.
    signal(stack.pid("gateway"), Signal::STOP);
    stack.model.open_gate(name);
    let answer = format!("Half {name}.");
    let field = if stack.base() == "codex" { "last_agent_message" } else { "text" };
    let mut grep = Command::new("grep");
    grep.args(["-rqF", "--include=*.jsonl", &format!(r#""{field}":"{answer}""#)]).arg(directory(stack));
    eventually("the CLI to finish", async || grep.status().unwrap().success().then_some(())).await;
    until_noted(stack, "Replied").await;
    stack.kill("runner").await;
    signal(stack.pid("gateway"), Signal::CONT);

    let response = stream.finish().await;
    assert_eq!(response["status"], "completed", "{response:#}");
    assert_warned(&response, "answer_recovered", "restarted");
    assert_eq!((text(&response), stream.deltas().concat()), (answer.clone(), answer));
    assert_eq!(cited(&response), ["marker"]);
    response
}

async fn only_a_finished_answer_is_recovered(base: &'static str) {
    let stack = Stack::builder().real_cli(base).set("max-spool-bytes", 1).start().await;
    let first = recovered(&stack, &Value::Null, "first").await;
    let second = recovered(&stack, &first, "second").await;

    // The model finishes but the CLI does not, so its history ends with an earlier turn's answer at best.
    let mut stream = half_answered(&stack, &second, "third").await;
    signal(tree(&stack)[1], Signal::STOP);
    stack.model.open_gate("third");
    until_noted(&stack, "Replied").await;
    stack.kill("runner").await;
    let third = stream.finish().await;
    assert_interrupted(&third, "kept");
    assert!(warnings(&third).is_empty());
    let marker = std::fs::read_to_string(directory(&stack).join("workspace/marker")).unwrap();
    assert_eq!(marker, "first\nsecond\nthird\n");
    assert!(stack.model.calls().last().unwrap().body.to_string().contains("Half first."));
}
