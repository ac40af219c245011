//! The columns of the support table, in the order that needs the fewest processes.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use terret_mcp_fixture::Fixture;
use terret_scripted_model::{CACHED_TOKENS, Call, INPUT_TOKENS, OUTPUT_TOKENS};
use terret_testkit::{Beacon, PROVIDER_KEY, Stack, items, text};

use super::processes;
use super::rows::Column::{DroppedStream, Images, Steer, ToolArguments};
use super::rows::{NOT_RETRIED, Row};

const MCP_KEY: &str = "mcp-key-that-no-agent-may-see";
const BROKER_TOKEN_PREFIX: &str = "terret_pass_";
const PIRATE: &str = "Speak as a pirate.";
const JUDGE: &str = "Speak as a judge to {{name}} of $HOME, and ask @support or @/x.";
const SKILL: &str = "Stamps a letter with a seal.";
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

pub struct Tour {
    pub row: &'static Row,
    /// The session's latest response.
    pub last: Value,
    stack: Stack,
    mcp: Fixture,
    harness: Value,
    settings: Value,
}

impl Tour {
    pub async fn take(row: &'static Row) {
        let mut tour = Self::start(row).await;
        tour.claims_are_the_rows().await;
        tour.text_streams_and_a_shell_writes().await;

        tour.resumes_from_a_checkpoint().await;
        tour.a_follow_up_finds_the_same_process().await;
        tour.a_skill_is_run().await;
        tour.an_mcp_tool_is_called().await;
        tour.an_image_is_shown().await;
        tour.a_prompt_is_only_text().await;
        tour.nothing_is_open_to_other_users().await;
        tour.a_dropped_stream_is_retried().await;
        tour.a_cancel_stops_a_command().await;

        tour.the_model_changes().await;
        tour.enabled_tools_work().await;

        tour.disable_tools().await;
        tour.an_edited_system_prompt_applies().await;
        tour.disabled_tools_do_nothing().await;
        tour.a_provider_failure_is_not_an_answer().await;

        tour.a_lost_conversation_is_rebuilt().await;
        assert_eq!(tour.stack.files_holding(PROVIDER_KEY), "");
    }

    async fn start(row: &'static Row) -> Self {
        let builder = Stack::builder().real_cli(row.base).set("allow-addresses", "127.0.0.1");
        let stack = builder.set("idle-process-seconds", 0).set("idle-workspace-seconds", 1).start().await;
        let mcp = Fixture::start(Some(MCP_KEY)).unwrap();
        let files = json!([
            { "path": "SKILL.md", "content": format!("---\nname: stamp\ndescription: {SKILL}\n---\nRun stamp.sh.\n") },
            { "path": "stamp.sh", "content": "#!/bin/sh\necho sealed $((6 * 7))\n" },
        ]);
        let settings = json!({
            "base": row.base,
            "system_prompt": PIRATE,
            "skills": [{ "name": "stamp", "files": files }],
            "mcp_servers": [{ "name": "fixture", "url": mcp.http_url(), "auth": MCP_KEY }],
        });
        let harness = stack.api.post("/v1/harnesses", settings.clone()).await.ok()["id"].take();
        Self { row, last: Value::Null, stack, mcp, harness, settings }
    }

    pub async fn edit_harness(&mut self, changes: Value) {
        self.settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let path = format!("/v1/harnesses/{}", self.harness.as_str().unwrap());
        self.stack.api.put(&path, self.settings.clone()).await.ok();
    }

    fn task(&self, input: impl Into<Value>) -> Value {
        json!({
            "input": input.into(),
            "model": self.last["model"],
            "previous_response_id": self.last["id"],
            "metadata": { "harness_id": self.harness },
        })
    }

    pub async fn complete(&mut self, input: impl Into<Value>) -> Value {
        self.complete_task(self.task(input)).await
    }

    /// Every task's usage is that of the calls that the provider got for it.
    async fn complete_task(&mut self, task: Value) -> Value {
        let earlier = self.stack.model.calls().len();
        self.last = self.stack.api.complete(task).await;
        self.assert_usage_of((self.stack.model.calls().len() - earlier) as u64);
        self.last.clone()
    }

    #[track_caller]
    fn assert_usage_of(&self, calls: u64) {
        let usage =
            ["input_tokens", "cache_read_tokens", "output_tokens"].map(|field| &self.last["usage"][field]);
        assert_eq!(
            json!(usage),
            json!([INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS].map(|each| each * calls))
        );
    }

    /// The latest that the model got.
    pub fn request(&self) -> Call {
        self.stack.model.calls().pop().unwrap()
    }

    pub fn directory(&self) -> PathBuf {
        fs::read_dir(self.stack.data_dir.join("sessions")).unwrap().next().unwrap().unwrap().path()
    }

    #[track_caller]
    fn assert_remembers(&self, words: &[&str]) {
        assert!(words.iter().all(|word| text(&self.last).contains(word)), "{:#}", self.last);
        assert!(!self.last["metadata"].to_string().contains("conversation_rebuilt"));
    }

    /// The only call's name and arguments, and its output.
    fn tool_use(&self) -> (&Value, Value, &str) {
        let (calls, outputs) =
            (items(&self.last, "function_call"), items(&self.last, "function_call_output"));
        assert_eq!((calls.len(), outputs.len()), (1, 1), "{:#}", self.last);
        assert_ne!(outputs[0]["is_error"], true, "{:#}", self.last);
        let arguments = serde_json::from_str(calls[0]["arguments"].as_str().unwrap()).unwrap();
        (&calls[0]["name"], arguments, outputs[0]["output"].as_str().unwrap())
    }

    async fn claims_are_the_rows(&self) {
        let bases = self.stack.api.get("/v1/bases").await.ok();
        let base =
            bases["bases"].as_array().unwrap().iter().find(|base| base["id"] == self.row.base).unwrap();
        let tools: Vec<&str> = self.row.tools.iter().map(|(tool, _)| *tool).collect();
        let expected = json!({
            "images": self.row.can(Images), "skills": true, "mcp": true, "resume": true, "blockable_tools": tools,
            "steer": self.row.can(Steer), "approvable_tools": self.row.approvable(),
        });
        assert_eq!((&base["status"], &base["capabilities"]), (&json!("installed"), &expected), "{base}");
    }

    async fn text_streams_and_a_shell_writes(&mut self) {
        let command = "printf in%s side | tee read.txt";
        let script = format!(
            "alpha [[think:Let me see.]][[say:Writing it ]][[gate:g]][[say:now.]][[sh:{command}]][[say:Done.]]"
        );
        let mut stream = self.stack.api.stream(self.task(script)).await;
        // The model is held at the gate, so this delta cannot have waited for the rest.
        stream.until("response.output_text.delta").await;
        self.stack.model.open_gate("g");
        self.last = stream.finish().await;

        let output = self.last["output"].as_array().unwrap();
        let kinds: Vec<&Value> = output.iter().map(|item| &item["type"]).collect();
        assert_eq!(
            kinds,
            ["reasoning", "message", "function_call", "function_call_output", "message"],
            "{:#}",
            self.last
        );
        assert_eq!(
            (&self.last["status"], self.last["metadata"].get("warnings")),
            (&json!("completed"), None)
        );
        assert_eq!(output[0]["summary"][0]["text"].as_str().unwrap().trim(), "Let me see.");
        assert_eq!([stream.deltas().concat(), text(&self.last)], ["Writing it now.Done."; 2]);
        let (name, arguments, printed) = self.tool_use();
        assert!(
            name == "shell" && arguments["command"].as_str().is_some_and(|ran| ran.contains(command)),
            "{name} {arguments}"
        );
        assert!(printed.contains("inside"), "{printed}");
        let cited = output[4]["content"][0]["annotations"].as_array().unwrap();
        assert_eq!(cited.iter().map(|file| &file["filename"]).collect::<Vec<_>>(), ["read.txt"]);
        assert_eq!(self.stack.model.calls().len(), 2);
        self.assert_usage_of(2);
        assert!(self.request().system.contains(PIRATE));
    }

    async fn resumes_from_a_checkpoint(&mut self) {
        self.stack.logged("the workspace was removed").await;
        self.stack.stop().await;
        assert_eq!(self.stack.files_holding(BROKER_TOKEN_PREFIX), "");
        self.stack.set_variable("TERRET_IDLE_PROCESS_SECONDS", "600");
        self.stack.set_variable("TERRET_IDLE_WORKSPACE_SECONDS", "600");
        self.stack.start_again().await;
        self.complete("beta [[recall]][[sh:cat read.txt]]").await;
        self.stack.logged("the workspace was restored").await;
        self.assert_remembers(&["alpha", "inside"]);
        assert!(self.request().body.to_string().matches("Done.").count() > 1, "its own answer is forgotten");
    }

    async fn a_follow_up_finds_the_same_process(&mut self) {
        let before = processes::beneath(&self.directory());
        self.complete("[[recall]]").await;
        self.assert_remembers(&["alpha", "beta"]);
        self.assert_usage_of(1);
        assert!(!before.is_disjoint(&processes::beneath(&self.directory())));
    }

    async fn a_skill_is_run(&mut self) {
        assert!(self.request().body.to_string().contains(SKILL));
        self.complete("[[sh:$(find ~ -name stamp.sh)]]").await;
        assert!(self.tool_use().2.contains("sealed 42"), "{:#}", self.last);
    }

    async fn an_mcp_tool_is_called(&mut self) {
        self.complete(r#"[[mcp:uhp_echo:{"text":"abc"}]]"#).await;
        let (name, arguments, output) = self.tool_use();
        assert_eq!(name, "mcp__fixture__uhp_echo");
        assert!(arguments.to_string().contains("abc"), "{arguments}");
        assert_eq!(arguments["text"] == "abc", self.row.can(ToolArguments));
        assert!(output.contains("UHP-FIXTURE:cba"), "{output}");
        assert_eq!(self.mcp.calls(), [("uhp_echo".to_owned(), json!({ "text": "abc" }))]);
        let processes = processes::beneath(&self.directory());
        assert!(
            !["environ", "cmdline"].iter().any(|file| processes::joined(&processes, file).contains(MCP_KEY))
        );
        assert_eq!(self.stack.files_holding(MCP_KEY), "");
    }

    async fn an_image_is_shown(&mut self) {
        let image = json!({ "type": "input_image", "image_url": format!("data:image/png;base64,{PNG}") });
        let content = json!([{ "type": "input_text", "text": "[[images]]" }, image]);
        let answer = text(&self.complete(json!([{ "role": "user", "content": content }])).await);
        assert_eq!(answer.contains("image/"), self.row.can(Images), "{answer}");
    }

    async fn a_prompt_is_only_text(&mut self) {
        for prompt in ["/help", "/compact", "\n/model x", "- fix it", "!ls", "$help"] {
            assert_eq!(text(&self.complete(prompt).await), "ok", "{prompt}");
            let received = self.request().prompt;
            assert_eq!(
                received.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}').trim(),
                prompt.trim()
            );
        }
    }

    async fn a_dropped_stream_is_retried(&mut self) {
        self.last = self.stack.api.run(self.task("[[say:Hello there]][[drop]]")).await;
        let fails = self.row.cannot.contains(&(DroppedStream, NOT_RETRIED));
        let ending = json!([self.last["status"], self.last["error"]["code"]]);
        assert_eq!(
            ending,
            if fails { json!(["failed", "provider_error"]) } else { json!(["completed", null]) }
        );
        assert_eq!(text(&self.last) == "Hello there", self.row.can(DroppedStream), "{:#}", self.last);
    }

    async fn nothing_is_open_to_other_users(&self) {
        let processes = processes::beneath(&self.directory());
        let arguments = processes::joined(&processes, "cmdline");
        assert!(processes::joined(&processes, "environ").contains(BROKER_TOKEN_PREFIX));
        assert!(!arguments.contains(BROKER_TOKEN_PREFIX) && !arguments.contains(PIRATE), "{arguments}");
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        for port in processes::listening_ports(&processes) {
            let answer = client.get(format!("http://127.0.0.1:{port}/session")).send().await.unwrap();
            assert_eq!(answer.status(), 401, "port {port}");
        }
    }

    async fn a_cancel_stops_a_command(&mut self) {
        let beacon = Beacon::new().await;
        let mut stream = self.stack.api.stream(self.task(format!("[[sh:{}]]", beacon.command()))).await;
        let accepted = stream.created().await;
        let command = beacon.called().await;
        self.stack.api.cancel(&accepted).await;
        self.last = stream.finish().await;
        assert!(command.is_dead());
        assert_eq!(self.last["status"], "cancelled");
        self.assert_usage_of(1);
    }

    async fn the_model_changes(&mut self) {
        let other = &json!(self.row.other_model);
        assert_ne!(other, &self.last["model"]);
        let mut task = self.task("gamma [[recall]]");
        task["model"] = other.clone();
        self.complete_task(task).await;
        self.assert_remembers(&["alpha", "beta"]);
        assert_eq!((&self.last["model"], &json!(self.request().model)), (other, other));
    }

    async fn an_edited_system_prompt_applies(&mut self) {
        self.edit_harness(json!({ "system_prompt": JUDGE })).await;
        self.complete("[[recall]]").await;
        self.assert_remembers(&["alpha", "gamma"]);
        // A CLI that keeps the old instructions in its history has the new ones after them.
        let system = self.request().system;
        assert!(system.rfind(JUDGE) > system.rfind(PIRATE));
    }

    async fn a_provider_failure_is_not_an_answer(&mut self) {
        self.last = self.stack.api.run(self.task("[[http:401]]")).await;
        let error = &self.last["error"];
        assert_eq!(
            (&error["code"], &error["detail"]["provider_status"]),
            (&json!("provider_error"), &json!(401))
        );
        assert!(error["message"].as_str().unwrap().contains("scripted failure"), "{error}");
        assert_eq!(
            (&self.last["status"], &self.last["output"], &self.last["usage"]),
            (&json!("failed"), &json!([]), &Value::Null)
        );
    }

    async fn a_lost_conversation_is_rebuilt(&mut self) {
        for entry in fs::read_dir(self.directory().join("home")).unwrap() {
            let path = entry.unwrap().path();
            fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path)).unwrap();
        }
        self.complete("[[recall]]").await;
        assert!(text(&self.last).contains("alpha"), "{:#}", self.last);
        assert!(self.last["metadata"]["warnings"].to_string().contains("conversation_rebuilt"));
    }
}
