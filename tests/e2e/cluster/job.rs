//! A task that is held in the middle of a command, for a test to break something around it.

use reqwest::Method;
use serde_json::{Value, json};
use terret_testkit::{Api, Beacon, Caller, Cluster, Ledger, Stream, text};

use crate::support::{download, until};

const ANSWER: &str = "Begun.Done.";

pub struct Job {
    pub accepted: Value,
    pub stream: Stream,
    /// Gets `began` before the command is held, and `finished` after.
    pub ledger: Ledger,
    command: Option<Caller>,
}

impl Job {
    pub async fn start(api: &Api) -> Self {
        Self::after(api, &Value::Null).await
    }

    /// On that one of two runners.
    pub async fn start_on(cluster: &Cluster, runner: usize, api: &Api) -> Self {
        cluster.set_draining(1 - runner, true).await;
        let job = Self::start(api).await;
        cluster.set_draining(1 - runner, false).await;
        assert_eq!(cluster.runner_of(&job.accepted).await, runner);
        job
    }

    /// In a new session unless `previous` is a response.
    pub async fn after(api: &Api, previous: &Value) -> Self {
        let (beacon, ledger) = (Beacon::new().await, Ledger::default());
        let (began, hold, finished) = (ledger.append("began"), beacon.command(), ledger.append("finished"));
        let input =
            format!("[[say:Begun.]][[sh:{began}; echo ran >> marker; {hold} && {finished}]][[say:Done.]]");
        let mut stream = api.stream(json!({ "input": input, "previous_response_id": previous["id"] })).await;
        let accepted = stream.created().await;
        stream.until("response.function_call_arguments.done").await;
        Self { accepted, stream, ledger, command: Some(beacon.called().await) }
    }

    pub fn command(&mut self) -> Caller {
        self.command.take().unwrap()
    }

    pub async fn release(&mut self) {
        self.command().release().await;
        self.ledger.until("finished").await;
    }

    /// Releases the command, and waits until the agent's own history has its last word.
    pub async fn let_finish_on(&mut self, cluster: &Cluster, runner: usize) {
        self.release().await;
        let ledger = self.ledger.append("began");
        until("the agent to finish", || {
            let files = walkdir::WalkDir::new(&cluster.runners[runner].data_dir).into_iter().flatten();
            files
                .filter(|file| file.path().parent().is_some_and(|parent| parent.ends_with(".stand-in")))
                .filter_map(|file| std::fs::read_to_string(file.path()).ok())
                .any(|history| history.contains(&ledger) && history.contains(ANSWER))
        })
        .await;
    }

    /// Goes on reading from `api`, after the last event that was seen.
    pub async fn resume_stream(&mut self, api: &Api) {
        let last = &self.stream.seen.last().unwrap()["sequence_number"];
        let path = Api::path(&self.accepted, &format!("?stream=true&starting_after={last}"));
        let seen = std::mem::take(&mut self.stream.seen);
        self.stream = Stream::of(api.request(Method::GET, &path)).await;
        self.stream.seen = seen;
    }

    /// Reads the stream to its end, which a replay from `api` must then repeat exactly.
    pub async fn outcome(&mut self, api: &Api) -> Value {
        let response = self.stream.finish().await;
        assert_eq!(replay(api, &response).await, self.stream.seen);
        assert_eq!(self.ledger.count("began"), 1);
        response
    }

    pub async fn assert_completes_once(&mut self, api: &Api) -> Value {
        let response = self.outcome(api).await;
        assert_eq!(response["status"], "completed", "{response:#}");
        assert_eq!(text(&response), ANSWER);
        assert_eq!(self.ledger.markers(), ["began", "finished"]);
        assert_eq!(download(api, &response, "marker").await, "ran\n");
        assert_eq!(attempt_states(api, &response).await, ["ended"]);
        response
    }

    pub async fn complete_on(&mut self, api: &Api) -> Value {
        self.release().await;
        self.assert_completes_once(api).await
    }

    pub async fn assert_unfinished(&self, api: &Api) {
        assert_eq!(api.get(&Api::path(&self.accepted, "")).await.ok()["status"], "in_progress");
    }
}

pub async fn replay(api: &Api, response: &Value) -> Vec<Value> {
    let mut stream = Stream::of(api.request(Method::GET, &Api::path(response, "?stream=true"))).await;
    stream.finish().await;
    stream.seen
}

pub async fn attempt_states(api: &Api, response: &Value) -> Vec<String> {
    api.attempts(response).await.iter().map(|attempt| attempt["state"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub fn assert_interrupted(response: &Value, workspace: &str) {
    let detail = json!({ "reason": "interrupted", "workspace": workspace, "effects_may_repeat": true });
    assert_eq!((&response["status"], &response["error"]["detail"]), (&json!("failed"), &detail));
}
