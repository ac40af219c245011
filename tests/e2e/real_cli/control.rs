//! People in control of each base. One session does it all, in four processes.

mod approvals;
mod detours;
mod questions;
mod steering;

use std::path::PathBuf;

use serde_json::{Value, json};
use terret_mcp_fixture::Fixture;
use terret_testkit::{Stack, Stream, items, text};

use super::support::rows::{Row, row};
use crate::support::{directories, next_item};

on_each_base!(@sparingly people_are_in_control);

async fn people_are_in_control(base: &'static str) {
    let mut session = Session::start(row(base)).await;
    session.a_kind_that_it_cannot_hold_is_refused().await;
    session.get_a_policy_after_the_first_task().await;
    session.a_denied_command_leaves_no_file().await;
    session.each_kind_is_held().await;
    session.a_steer_lands_or_is_refused().await;
    session.a_late_steer_is_told_truly().await;
    session.an_answer_meets_its_schema().await;

    session.plant_settings();
    // With its best model, Codex calls tools from JavaScript.
    session.model = session.best_model.clone();
    session.a_question_is_answered().await;
    session.a_secret_is_only_a_file().await;
    session.an_approved_command_runs_once().await;
    session.a_cancel_ends_a_held_call().await;
    session.a_rule_holds_however_its_subject_is_spelled().await;
    session.planted_settings_did_nothing();
}

struct Session {
    row: &'static Row,
    stack: Stack,
    mcp: Fixture,
    harness: Value,
    model: Value,
    best_model: Value,
    /// The latest response.
    last: Value,
}

impl Session {
    async fn start(row: &'static Row) -> Self {
        let stack = Stack::builder().real_cli(row.base).set("allow-addresses", "127.0.0.1").start().await;
        let mcp = Fixture::start(None).unwrap();
        let settings = json!({
            "base": row.base,
            "mcp_servers": [{ "name": "fixture-2", "url": mcp.http_url() }],
        });
        let harness = stack.api.post("/v1/harnesses", settings).await.ok();
        let (harness, best_model) = (harness["id"].clone(), harness["defaultModel"].clone());
        Self { row, stack, mcp, harness, model: row.other_model.into(), best_model, last: Value::Null }
    }

    fn task(&self, input: impl Into<Value>) -> Value {
        json!({
            "input": input.into(),
            "model": self.model,
            "previous_response_id": self.last["id"],
            "metadata": { "harness_id": self.harness },
        })
    }

    /// A task's stream, the response as it began, and the first call that was held.
    async fn until_held(&self, input: &str) -> (Stream, Value, Value) {
        let mut stream = self.stack.api.stream(self.task(input)).await;
        let running = stream.created().await;
        let held = next_item(&mut stream, "approval_request").await;
        (stream, running, held)
    }

    async fn finish(&mut self, mut stream: Stream) {
        self.last = stream.finish().await;
        assert_eq!(self.last["status"], "completed", "{:#}", self.last);
    }

    /// Whether the model's latest request had these words.
    fn model_was_told(&self, words: &str) -> bool {
        self.stack.model.calls().pop().unwrap().body.to_string().contains(words)
    }

    fn workspace(&self) -> PathBuf {
        let mut workspaces =
            directories(&self.stack).into_iter().map(|directory| directory.join("workspace"));
        workspaces.find(|workspace| workspace.join("read.txt").exists()).unwrap()
    }

    /// The model plays the directive in the schema each time that it is shown it.
    async fn an_answer_meets_its_schema(&mut self) {
        let mut task = self.task("[[say:About ]]");
        let schema = json!({ "type": "integer", "title": "[[say:42]]" });
        task["text"] = json!({ "format": { "type": "json_schema", "name": "result", "schema": schema } });
        self.last = self.stack.api.complete(task).await;
        assert_eq!(text(&self.last), "42");
        assert!(json!(items(&self.last, "reasoning")).to_string().contains("About"), "{:#}", self.last);
    }
}
