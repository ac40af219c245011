//! Sessions that start with a past: another session's, or one that the client brings.

use serde_json::{Value, json};
use terret_testkit::{Api, Stack, text};

use crate::support::{cited, column, printed, turns, until_nothing_is_stored, zipped};

fn branch(from: &Value, input: &str) -> Value {
    json!({ "input": input, "previous_response_id": from["id"], "branch": true })
}

#[tokio::test]
async fn a_branch_starts_from_that_turns_files_and_words_and_outlives_its_source() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let first = api
        .complete("alpha [[sh:mkdir node_modules; echo one > node_modules/a; ln node_modules/a notes]]")
        .await;
    let second = api.follow_up(&first, "beta [[sh:echo two > notes; echo later > future]]").await;
    let before = (turns(api, &first).await, zipped(api, &first).await);

    let harness = api.post("/v1/harnesses", json!({ "base": "stand-in" })).await.ok();
    let mut task = branch(&first, "[[sh:ls; echo new > own]][[recall]]");
    task["metadata"] = json!({ "harness_id": harness["id"] });
    let branched = api.complete(task).await;
    assert_eq!((printed(&branched), cited(&branched)), ("notes\n", vec!["own"]));
    assert!(text(&branched).contains("alpha") && !text(&branched).contains("beta"), "{branched:#}");
    assert_eq!(
        (&branched["metadata"]["branched_from"], &branched["metadata"]["harness_id"]),
        (&first["id"], &harness["id"])
    );
    let session = api.get(&Api::session_path(&branched, "")).await.ok();
    let point =
        json!({ "response_id": first["id"], "session_id": first["metadata"]["session_id"], "turn": 1 });
    assert_eq!(session["branched_from"], point);
    assert_eq!((turns(api, &first).await, zipped(api, &second).await), before);

    api.delete(&Api::session_path(&first, "")).await.ok();
    assert_eq!(zipped(api, &branched).await, ["notes=one\n", "own=new\n"]);
    let next = api.follow_up(&branched, "gamma").await;
    assert_eq!(next["metadata"].get("branched_from"), None);
    let twig = api.complete(branch(&next, "[[recall]]")).await;
    assert!(["alpha", "gamma"].iter().all(|word| text(&twig).contains(word)), "{twig:#}");
    let inherited: Vec<_> =
        turns(api, &twig).await.as_array().unwrap().iter().map(|turn| turn["inherited"] == true).collect();
    assert_eq!(inherited, [true, true, true, false]);

    for response in [branched, twig] {
        api.delete(&Api::session_path(&response, "")).await.ok();
    }
    until_nothing_is_stored(&stack).await;
}

#[tokio::test]
async fn a_branch_needs_a_response_that_has_ended_and_was_saved() {
    let stack = Stack::builder().set("max-session-files", 20).start().await;
    let api = &stack.api;
    let first = api.complete("x").await;
    let running = api
        .run(json!({ "input": "[[wait]]", "background": true, "previous_response_id": first["id"] }))
        .await;
    api.try_run(branch(&running, "x")).await.refused(409, "branch_unavailable");
    api.complete(branch(&first, "The source may be busy.")).await;
    let unsaved = api.complete("[[sh:touch $(seq 30)]]").await;
    api.try_run(branch(&unsaved, "x")).await.refused(409, "branch_unavailable");
    for branch in [json!(true), json!("yes")] {
        assert_eq!(
            api.try_run(json!({ "input": "x", "branch": branch })).await.refused(400, "invalid_input")["param"],
            "branch"
        );
    }
}

#[tokio::test]
async fn history_in_the_input_becomes_the_sessions_first_turns() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let said = |role, content| json!({ "role": role, "content": content });
    let history = [
        said("user", "alpha"),
        said("system", "Be brief."),
        said("assistant", "Hello"),
        said("user", "beta"),
    ];
    let response =
        api.complete(json!({ "input": ([&history[..], &[said("user", "[[recall]]")]].concat()) })).await;
    assert!(["alpha", "Hello", "beta"].iter().all(|word| text(&response).contains(word)));
    let listed = turns(api, &response).await;
    assert_eq!(
        (column(&listed, "user"), &listed[0]["assistant"]),
        (vec!["alpha", "beta", "[[recall]]"], &json!("Hello"))
    );
    assert_eq!(
        json!([listed[1]["imported"], listed[1]["status"], listed[2]["imported"]]),
        json!([true, "completed", false])
    );

    let (mut paged, mut cursor) = (Vec::new(), json!(""));
    while let Some(after) = cursor.as_str() {
        let mut page =
            api.get(&Api::session_path(&response, &format!("/turns?limit=1&cursor={after}"))).await.ok();
        paged.push(page["turns"][0].take());
        cursor = page["next_cursor"].take();
    }
    assert_eq!(json!(paged), listed);
    api.try_run(branch(&listed[0], "x")).await.refused(404, "response_not_found");
    api.delete(&Api::path(&response, "")).await.ok();
    assert_eq!(turns(api, &response).await, json!([]));

    let too_long = api.complete(json!({ "input": vec![said("user", "x"); 1002] })).await;
    assert_eq!(turns(api, &too_long).await.as_array().unwrap().len(), 1);
}
