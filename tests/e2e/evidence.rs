//! Provenance, support bundles, replays and preflights.

use serde_json::{Value, json};
use terret_protocol::secret::sha256_hex;
use terret_testkit::{Api, Stack, model_call, text};

use crate::support::{column, inline, printed, task_with, turns};

async fn provenance(api: &Api, response: &Value) -> Value {
    api.get(&Api::path(response, "/provenance")).await.ok()
}

#[tokio::test]
async fn provenance_names_what_ran_and_a_support_bundle_has_none_of_its_content() {
    let stack = Stack::start().await;
    let prompt = format!("private [[sh:echo private > private]]{}[[fail:private]]", model_call("private"));
    let mut task = task_with(&Value::Null, &prompt, &[inline("private.txt", "private")]);
    (task["instructions"], task["metadata"]) = (json!("private"), json!({ "private": "private" }));
    let response = stack.api.run(task).await;
    let found = provenance(&stack.api, &response).await;
    assert_eq!(found["inputs"]["prompt_sha256"], sha256_hex(&prompt));
    assert_eq!(found["inputs"]["files"], json!([{ "name": "private.txt", "sha256": sha256_hex("private") }]));
    assert_eq!(
        (&found["software"]["model"], &found["software"]["connections"]),
        (&response["model"], &json!(["openai"]))
    );

    let bundle = stack.api.get(&Api::path(&response, "/support_bundle")).await.ok();
    assert_eq!(
        (&bundle["error_reason"], column(&bundle["trace"]["tool_calls"], "name")),
        (&json!("cli_error"), vec!["shell"; 2])
    );
    assert!(
        !bundle.to_string().contains("private") && !bundle.to_string().contains(&sha256_hex("private")),
        "{bundle:#}"
    );
}

#[tokio::test]
async fn a_replay_starts_where_the_task_did_and_differs_in_one_thing() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let first = api.complete("alpha [[sh:echo one > log]]").await;
    let task =
        task_with(&first, "[[sh:cat log given; echo two >> log]][[recall]]", &[inline("given", "file")]);
    let original = api.complete(task).await;
    let replay = async |change: Value| api.post(&Api::path(&original, "/replay"), change).await;

    let other_model = replay(json!({ "model": "second" })).await.ok();
    assert_eq!((printed(&other_model), &other_model["model"]), ("one\nfile", &json!("second")));
    assert!(
        text(&other_model).contains("alpha") && other_model["metadata"]["replayed_from"] == original["id"]
    );
    assert_eq!(column(&turns(api, &other_model).await, "user"), column(&turns(api, &original).await, "user"));

    let instructed = replay(json!({ "instructions": "Be brief." })).await.ok();
    let [before, same, changed] = [
        provenance(api, &original).await,
        provenance(api, &other_model).await,
        provenance(api, &instructed).await,
    ];
    assert!(
        before["configuration_sha256"] == same["configuration_sha256"]
            && before["configuration_sha256"] != changed["configuration_sha256"]
    );
    assert_eq!(before["inputs"]["workspace_sha256"], same["inputs"]["workspace_sha256"]);
    assert_ne!(
        before["inputs"]["workspace_sha256"],
        provenance(api, &first).await["inputs"]["workspace_sha256"]
    );

    replay(json!({ "model": "second", "input": "x" })).await.refused(400, "invalid_input");
    replay(json!({ "model": "no-such-model" })).await.refused(422, "model_unavailable");
}

#[tokio::test]
async fn a_preflight_names_the_blocker_and_runs_nothing() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let preflight = async |task: Value| api.post("/v1/preflight", task).await.ok();
    let fine = preflight(
        json!({ "input": "x", "model": "second", "top_p": 1, "metadata": { "harness_id": "stand-in" } }),
    )
    .await;
    assert_eq!(
        json!([fine["ok"], fine["model"], fine["ignored_fields"]]),
        json!([true, "second", ["top_p"]])
    );
    assert_eq!(api.get("/v1/sessions").await.ok()["sessions"], json!([]));

    let running = api.run(json!({ "input": "[[wait]]", "background": true })).await;
    let busy = preflight(json!({ "input": "x", "previous_response_id": running["id"] })).await;
    assert_eq!((&busy["ok"], column(&busy["blockers"], "code")), (&json!(false), vec!["session_busy"]));
    api.complete("[[sh:echo stored > a]]").await;
    api.patch(&stack.tenant_path().await, json!({ "max_stored_bytes": 1 })).await.ok();
    assert_eq!(
        column(&preflight(json!({ "input": 1 })).await["blockers"], "code"),
        ["invalid_input", "quota_exhausted"]
    );
}
