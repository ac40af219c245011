//! Running, continuing, reading back, cancelling and deleting tasks.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use terret_scripted_model::Options;
use terret_testkit::{Answer, Api, Beacon, Stack, items, text};

async fn a_task_runs_and_reads_back(stack: Stack) {
    let api = &stack.api;
    let input = "[[think:Hm.]][[say:Looking.]][[sh:echo made > a; cat a]][[say:Found it.]][[nul]]界\0";
    let response =
        api.complete(json!({ "input": input, "metadata": { "order": 7, "warnings": "forged" } })).await;

    let kinds: Vec<&Value> =
        response["output"].as_array().unwrap().iter().map(|item| &item["type"]).collect();
    assert_eq!(kinds, ["reasoning", "message", "function_call", "function_call_output", "message"]);
    assert_eq!(text(&response), "Looking.Found it.a\0b");
    assert_eq!(response["output"][3]["output"], "made\n");
    assert_eq!(response["output"][3]["call_id"], response["output"][2]["call_id"]);
    assert_eq!((&response["usage"], &response["model"]), (&Value::Null, &json!("first")));
    assert_eq!((&response["metadata"]["order"], response["metadata"].get("warnings")), (&json!(7), None));

    assert_eq!(api.get(&Api::path(&response, "")).await.ok(), response);
    assert_eq!(api.outcome(&response).await, response);
    assert_eq!(
        api.get(&Api::path(&response, "/input_items")).await.ok()["data"][0]["content"][0]["text"],
        input
    );
    assert_eq!(text(&api.follow_up(&response, "[[sh:cat a]]").await), "tool output: made\n");
}

async fn twenty_requests_with_one_key_run_once(stack: Stack) {
    let api = &stack.api;
    let first = api.complete("ok").await;
    for (key, previous) in [("new session", Value::Null), ("follow-up", first["id"].clone())] {
        let task = json!({ "input": "[[sh:echo ran >> marker]]", "previous_response_id": previous });
        let request =
            |_| async { Answer::to(api.task(task.clone()).header("idempotency-key", key)).await.ok() };
        let responses = join_all((0..20).map(request)).await;
        assert!(
            responses.iter().all(|response| response == &responses[0] && response["status"] == "completed")
        );
        assert_eq!(text(&api.follow_up(&responses[0], "[[sh:cat marker]]").await), "tool output: ran\n");
    }
    assert_eq!(std::fs::read_dir(stack.data_dir.join("sessions")).unwrap().count(), 2);
}

#[tokio::test]
async fn a_task_runs_and_reads_back_on_sqlite() {
    a_task_runs_and_reads_back(Stack::start().await).await;
}

#[tokio::test]
async fn twenty_requests_with_one_key_run_once_on_sqlite() {
    twenty_requests_with_one_key_run_once(Stack::start().await).await;
}

mod postgres {
    use terret_testkit::{Stack, fresh_postgres_url};

    async fn stack() -> Stack {
        Stack::builder().set("database-url", fresh_postgres_url().await).start().await
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_task_runs_and_reads_back() {
        super::a_task_runs_and_reads_back(stack().await).await;
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn twenty_requests_with_one_key_run_once() {
        super::twenty_requests_with_one_key_run_once(stack().await).await;
    }
}

#[tokio::test]
async fn an_idempotency_key_belongs_to_one_request() {
    let stack = Stack::start().await;
    let keyed = |task: Value| Answer::to(stack.api.task(task).header("idempotency-key", "k"));
    let first = keyed(json!({ "input": "a" })).await.ok();
    assert_eq!(keyed(json!({ "input": "a", "background": true })).await.ok(), first);

    let other = keyed(json!({ "input": "b" })).await;
    other.refused(409, "idempotency_key_reused");
    assert_eq!(other.header("x-should-retry"), "false");

    stack.api.delete(&Api::path(&first, "")).await.ok();
    keyed(json!({ "input": "a" })).await.refused(404, "response_not_found");
}

#[tokio::test]
async fn a_session_continues_in_the_same_process_by_either_id() {
    let stack = Stack::start().await;
    let first = stack.api.complete("one [[sh:echo $PPID]]").await;
    let second = stack.api.follow_up(&first, "two [[sh:echo $PPID]]").await;
    assert_eq!(text(&second), text(&first));
    assert_eq!((&second["previous_response_id"], &second["metadata"]), (&first["id"], &first["metadata"]));

    let third = stack
        .api
        .complete(
            json!({ "input": "[[recall]]", "metadata": { "session_id": first["metadata"]["session_id"] } }),
        )
        .await;
    assert!(text(&third).contains("one") && text(&third).contains("two"), "{third}");

    let elsewhere = json!({ "input": "x", "previous_response_id": first["id"], "metadata": { "harness_id": "stand-in-mute" } });
    stack.api.try_run(elsewhere).await.refused(409, "harness_mismatch");
}

#[tokio::test]
async fn a_background_task_shows_its_progress_and_keeps_its_session_busy() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let accepted = api
        .run(json!({ "input": format!("[[say:So far]][[sh:{}]]", beacon.command()), "background": true }))
        .await;
    assert_eq!(accepted["status"], "in_progress");
    let command = beacon.called().await;

    let mut stream =
        terret_testkit::Stream::of(api.request(Method::GET, &Api::path(&accepted, "?stream=true"))).await;
    stream.until("response.function_call_arguments.done").await;
    let running = api.get(&Api::path(&accepted, "")).await.ok();
    assert_eq!((&running["status"], text(&running).as_str()), (&json!("in_progress"), "So far"));
    let busy = api.try_run(json!({ "input": "x", "previous_response_id": accepted["id"] })).await;
    busy.refused(409, "session_busy");
    assert_eq!(busy.header("x-should-retry"), "false");

    command.release().await;
    assert_eq!(stream.finish().await["status"], "completed");
}

#[tokio::test]
async fn a_cancel_leaves_no_process_and_a_session_that_goes_on() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    for by_session in [false, true] {
        let mut stream =
            api.stream(format!("remember [[say:Kept]][[sh:setsid {0} & {0}]]", beacon.command())).await;
        let accepted = stream.created().await;
        stream.until("response.function_call_arguments.done").await;
        let commands = [beacon.called().await, beacon.called().await];
        match by_session {
            true => api.post(&Api::session_path(&accepted, "/cancel"), json!({})).await.ok(),
            false => api.cancel(&accepted).await,
        };

        let cancelled = stream.finish().await;
        assert!(commands.into_iter().all(|command| command.is_dead()));
        assert_eq!(stream.seen.last().unwrap()["type"], "response.failed");
        assert_eq!(
            (&cancelled["status"], &cancelled["error"], text(&cancelled).as_str()),
            (&json!("cancelled"), &Value::Null, "Kept")
        );
        assert_eq!(api.cancel(&accepted).await, cancelled);

        let next = api.follow_up(&cancelled, "[[recall]]").await;
        assert!(text(&next).contains("remember"), "{next}");
        assert_eq!(api.cancel(&next).await, next);
    }
}

#[tokio::test]
async fn deleting_a_response_does_not_stop_its_task() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let mut stream = api.stream(format!("[[sh:{}]]", beacon.command())).await;
    let accepted = stream.created().await;
    let command = beacon.called().await;
    assert_eq!(api.delete(&Api::path(&accepted, "")).await.ok()["deleted"], true);

    command.release().await;
    assert_eq!(stream.finish().await["status"], "completed");
    for rest in ["", "?stream=true", "/input_items", "/trace"] {
        api.get(&Api::path(&accepted, rest)).await.refused(404, "response_not_found");
    }
    api.delete(&Api::path(&accepted, "")).await.refused(404, "response_not_found");
}

#[tokio::test]
async fn an_unstored_response_is_answered_and_cannot_be_read_back() {
    let stack = Stack::start().await;
    let response = stack.api.complete(json!({ "input": "[[say:once]]", "store": false })).await;
    assert_eq!((text(&response).as_str(), &response["store"]), ("once", &json!(false)));
    stack.api.get(&Api::path(&response, "")).await.refused(404, "response_not_found");
    stack
        .api
        .try_run(json!({ "input": "x", "previous_response_id": response["id"] }))
        .await
        .refused(404, "response_not_found");
    stack
        .api
        .try_run(json!({ "input": "x", "store": false, "background": true }))
        .await
        .refused(400, "invalid_input");
}

#[tokio::test]
async fn fields_without_effect_are_named() {
    let stack = Stack::start().await;
    let response = stack.api.complete(json!({ "input": "x", "tools": [{ "name": "t" }], "include": ["i"], "temperature": 0, "max_step": null })).await;
    assert_eq!(response["metadata"]["ignored_fields"], json!(["tools", "include", "temperature"]));
    assert_eq!(stack.api.complete("x").await["metadata"].get("ignored_fields"), None);

    let metadata = json!({ "run_id": 7, "terret_later": 1, "order": 9 });
    let told = stack.api.complete(json!({ "input": "x", "metadata": metadata })).await["metadata"].take();
    assert_eq!(told["ignored_fields"], json!(["metadata.run_id", "metadata.terret_later"]));
    assert_eq!(json!([told["run_id"], told["terret_later"], told["order"]]), json!([null, null, 9]));
}

#[tokio::test]
async fn instructions_reach_an_agent_for_their_own_task_only() {
    let stack = Stack::start().await;
    let input =
        json!([{ "role": "developer", "content": "Be kind." }, { "role": "user", "content": "[[echo]]" }]);
    let first = stack.api.complete(json!({ "input": input, "instructions": "Be brief." })).await;
    assert_eq!(text(&first), "<instructions>\nBe brief.\n\nBe kind.\n</instructions>\n\n[[echo]]");
    assert_eq!(text(&stack.api.follow_up(&first, "[[echo]]").await), "[[echo]]");
}

#[tokio::test]
async fn another_model_runs_only_with_notice() {
    let listed = Options {
        models: Some(vec!["text-embedding-9".into(), "third".into(), "second".into()]),
        ..Options::default()
    };
    let stack = Stack::builder().model(listed).start().await;
    let api = &stack.api;
    let models = api.get("/v1/harnesses/stand-in/models").await.ok();
    let offered: Value = models["models"]
        .as_array()
        .unwrap()
        .iter()
        .map(|model| json!([model["id"], model["available"]]))
        .collect();
    assert_eq!(offered, json!([["first", false], ["second", true], ["third", true]]));

    let served = api.complete(json!({ "input": "[[sh:echo $MODEL]]", "model": "third" })).await;
    assert_eq!(
        (text(&served).as_str(), served["metadata"].get("model_fallback")),
        ("tool output: third\n", None)
    );

    let replaced = api
        .complete(
            json!({ "input": "[[sh:echo $MODEL]]", "model": "first", "previous_response_id": served["id"] }),
        )
        .await;
    assert_eq!((text(&replaced).as_str(), &replaced["model"]), ("tool output: second\n", &json!("second")));
    assert_eq!(
        (&replaced["metadata"]["requested_model"], &replaced["metadata"]["model_fallback"]),
        (&json!("first"), &json!(true))
    );

    api.try_run(json!({ "input": "x", "model": "first", "metadata": { "model_fallback": false } }))
        .await
        .refused(422, "model_unavailable");
}

#[tokio::test]
async fn a_harness_is_chosen_by_id_by_path_or_by_default() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let harnesses = api.get("/v1/harnesses").await.ok()["harnesses"].take();
    let id = harnesses[0]["id"].as_str().unwrap();
    assert_eq!((harnesses.as_array().unwrap().len(), &harnesses[0]["base"]), (2, &json!("stand-in")));
    assert_eq!(api.get(&format!("/api/harness/v1/harnesses/{id}")).await.ok(), harnesses[0]);

    for path in
        ["/v1/responses".to_owned(), format!("/{id}/v1/responses"), format!("/api/harness/{id}/v1/responses")]
    {
        assert_eq!(api.post(&path, json!({ "input": "x" })).await.ok()["metadata"]["harness_id"], id);
    }
    api.post("/chrn_none/v1/responses", json!({ "input": "x" })).await.refused(404, "harness_not_found");
}

#[tokio::test]
async fn an_agent_that_asks_permission_is_allowed() {
    let stack = Stack::start().await;
    let response = stack.api.complete("[[ask]][[sh:exit 3]]").await;
    assert!(text(&response).starts_with("allow_once"));
    assert_eq!(items(&response, "function_call_output")[0]["is_error"], true);
}

#[tokio::test]
async fn deleting_a_response_takes_its_words_out_of_the_sessions_title() {
    let stack = Stack::start().await;
    let api = &stack.api;
    for (renamed, expected) in [(false, ""), (true, "Kept")] {
        let first = api.complete("private words").await;
        if renamed {
            api.patch(&Api::session_path(&first, ""), json!({ "title": "Kept" })).await.ok();
        }
        api.delete(&Api::path(&first, "")).await.ok();
        assert_eq!(api.get(&Api::session_path(&first, "")).await.ok()["title"], expected);
    }
}

#[tokio::test]
async fn a_task_whose_record_the_database_refuses_ends_and_says_so() {
    let stack = Stack::start().await;
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON task_log WHEN NEW.events LIKE '%unstorable%'
                  BEGIN SELECT RAISE(ABORT, 'refused'); END";
    terret_testkit::run_sql(&stack.sqlite_url(), refuse).await;
    let response = stack.api.run("[[say:unstorable]]").await;
    assert_eq!(response["status"], "failed");
    assert!(response["error"]["message"].as_str().unwrap().contains("record was lost"), "{response:#}");
    stack.api.follow_up(&response, "x").await;
}
