//! Questions that end a turn, and their answers.

use serde_json::{Value, json};
use terret_testkit::{Api, Stack, eventually, items, text};

use crate::support::{answer_to, cited, column, directories, printed, turns};

fn ask(arguments: Value) -> String {
    format!("[[mcp:ask_user:{arguments}]]")
}

fn colour() -> String {
    let options = json!([{ "id": "red", "label": "Red" }, { "id": "blue", "label": "Blue" }]);
    ask(json!({ "kind": "choice", "options": options, "prompt": "Which colour?" }))
}

fn with_message(mut task: Value, text: &str) -> Value {
    task["input"].as_array_mut().unwrap().push(json!({ "role": "user", "content": text }));
    task
}

async fn inbox(api: &Api) -> Value {
    api.get("/v1/input_requests").await.ok()["input_requests"].take()
}

#[tokio::test]
async fn a_question_ends_the_turn_and_takes_one_fitting_answer() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let asker = api.stream(format!("[[sh:touch draft]]{}[[wait]]", colour())).await.finish().await;
    assert_eq!(
        (&asker["status"], &asker["incomplete_details"]["reason"]),
        (&json!("incomplete"), &json!("input_required"))
    );
    let last = asker["output"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&last["content"][0]["text"], cited(&asker)),
        (&json!("Which colour?\n- Red\n- Blue"), vec!["draft"])
    );
    assert_eq!(inbox(api).await[0]["response_id"], asker["id"]);

    let unfit = api.try_run(answer_to(&asker, "green")).await.refused(422, "input_response_invalid");
    assert_eq!(unfit["detail"]["allowed"], json!(["red", "blue"]));
    let red = answer_to(&asker, "red");
    let changed = |pointer: &str, value: Value| {
        let mut task = red.clone();
        task["branch"] = false.into();
        *task.pointer_mut(pointer).unwrap() = value;
        task
    };
    api.try_run(changed("/input/0/input_request_id", json!("inreq_1")))
        .await
        .refused(409, "input_not_pending");
    for (pointer, value) in [
        ("/previous_response_id", json!(null)),
        ("/branch", json!(true)),
        ("/input", json!([red["input"][0], red["input"][0]])),
        ("/input/0/answer", json!(1)),
    ] {
        api.try_run(changed(pointer, value)).await.refused(400, "invalid_input");
    }

    let answered = api.complete(with_message(red.clone(), "[[echo]]")).await;
    assert!(text(&answered).contains("Which colour?") && text(&answered).contains(r#"chose "red": Red"#));
    assert_eq!(answered["metadata"].get("voided_input_requests"), None);
    assert_eq!(turns(api, &asker).await[1]["user"], "Red\n\n[[echo]]");
    api.try_run(red).await.refused(409, "input_not_pending");
    assert_eq!(inbox(api).await, json!([]));
}

#[tokio::test]
async fn a_long_chain_of_questions_keeps_its_request_and_a_short_prompt() {
    let stack = Stack::start().await;
    let again = ask(json!({ "kind": "free_text", "prompt": "And?" }));
    let mut asker = stack.api.run(format!("the request {again}")).await;
    for _ in 0..14 {
        asker = stack.api.run(with_message(answer_to(&asker, "a \"b\""), &again)).await;
    }
    let prompt = text(&stack.api.complete(with_message(answer_to(&asker, "done"), "[[echo]]")).await);
    assert!(prompt.contains("the request") && prompt.len() < 2000, "{prompt}");
}

#[tokio::test]
async fn other_input_voids_a_question_and_time_expires_one() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let asker = api.run(colour()).await;
    let next = api.follow_up(&asker, "Never mind.").await;
    assert_eq!(next["metadata"]["voided_input_requests"], json!([items(&asker, "input_request")[0]["id"]]));
    api.try_run(answer_to(&asker, "red")).await.refused(409, "input_not_pending");

    let hasty = api.run(ask(json!({ "kind": "confirm", "prompt": "Now?", "expires_in_seconds": 1 }))).await;
    eventually("the question to expire", async || (inbox(api).await == json!([])).then_some(())).await;
    api.try_run(answer_to(&hasty, "yes")).await.refused(410, "input_request_expired");
}

#[tokio::test]
async fn bad_arguments_go_back_to_the_agent_and_a_harness_can_switch_questions_off() {
    let stack = Stack::start().await;
    let response = stack.api.complete(ask(json!({ "kind": "choice", "prompt": "Which?" }))).await;
    assert!(printed(&response).contains("two options"), "{response:#}");

    let harness = json!({ "base": "stand-in", "disabled_tools": ["ask_user"] });
    let harness = stack.api.post("/v1/harnesses", harness).await.ok();
    let probe = r#"[[sh:curl -s -d '{}' -H "Authorization: Bearer $TOKEN" $BROKER/mcp/terret]]"#;
    let response =
        stack.api.complete(json!({ "input": probe, "metadata": { "harness_id": harness["id"] } })).await;
    assert!(printed(&response).contains("no MCP server") && response["metadata"].get("warnings").is_none());
    let impostor =
        json!({ "base": "stand-in", "mcp_servers": [{ "name": "Terret", "url": "https://mcp.test" }] });
    assert_eq!(
        stack.api.post("/v1/harnesses", impostor).await.refused(400, "invalid_input")["param"],
        "mcp_servers[0].name"
    );
}

#[tokio::test]
async fn a_secret_is_a_private_file_and_is_nowhere_else_even_when_the_agent_prints_it() {
    const SECRET: &str = "hunter2 and some more";
    let stack =
        Stack::builder().set("idle-process-seconds", 0).set("idle-workspace-seconds", 1).start().await;
    let api = &stack.api;
    let asker = api.run(ask(json!({ "kind": "secret", "prompt": "The token?" }))).await;
    let show = "[[sh:stat -c %a ../tmp/secrets/*; wc -c < ../tmp/secrets/$(ls ../tmp/secrets); cat ../tmp/secrets/*]]";
    let mut stream = api.stream(with_message(answer_to(&asker, SECRET), show)).await;
    let answered = stream.finish().await;
    assert_eq!(printed(&answered), "600\n21\n[redacted]");
    api.post(&Api::path(&answered, "/replay"), json!({})).await.refused(400, "invalid_input");
    let input = api.get(&Api::path(&answered, "/input_items")).await.ok();
    assert_eq!(column(&input["data"], "type"), ["input_response", "message"]);

    eventually("the workspace to go", async || directories(&stack).is_empty().then_some(())).await;
    let later = api.follow_up(&answered, show).await;
    assert_eq!(printed(&later), printed(&answered));
    let everything = json!([stream.seen, later, input, turns(api, &asker).await, stack.logs()]).to_string();
    assert!(!everything.contains("hunter2"), "{everything}");

    // The CLI's own transcript has what its commands print, so this session's only reads it.
    let asker = api.run(ask(json!({ "kind": "secret", "prompt": "Another?" }))).await;
    let read = api
        .complete(with_message(answer_to(&asker, "swordfish9"), "[[sh:cat ../tmp/secrets/* | wc -c]]"))
        .await;
    assert_eq!(printed(&read).trim(), "10");
    eventually("the workspaces to go", async || directories(&stack).is_empty().then_some(())).await;
    assert_eq!(stack.files_holding("swordfish9"), "");
}
