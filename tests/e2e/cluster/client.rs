//! A client that rides out faults as the documentation says to, and keeps every event exactly as it came.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use terret_client::{Error, Events};
use terret_testkit::{Api, within_patience};

const PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Client(Api);

pub struct Following {
    client: Client,
    stream: Events<Value>,
    pub events: Vec<Value>,
    /// How often the stream ended before the task.
    pub breaks: usize,
}

pub fn is_terminal(event: &Value) -> bool {
    ["completed", "failed", "incomplete", "cancelled"]
        .iter()
        .any(|status| event["type"].as_str().unwrap().strip_prefix("response.") == Some(status))
}

/// Any other error is a fault of the server.
async fn persist<T, F: Future<Output = Result<T, Error>>>(mut request: impl FnMut() -> F) -> T {
    within_patience("the cluster to answer", async {
        loop {
            match request().await {
                Ok(answer) => return answer,
                Err(Error::Refused { status: 502 | 503, .. } | Error::Http(_)) => {}
                Err(error) => panic!("{error:?}"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    })
    .await
}

impl Client {
    pub fn new(api: &Api) -> Self {
        Self(api.clone())
    }

    /// Returns once the task is known to be accepted.
    pub async fn submit(&self, mut task: Value) -> Following {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let key = KEYS.fetch_add(1, Ordering::Relaxed);
        task["stream"] = true.into();
        loop {
            let mut stream = open(|| self.0.task(task.clone()).header("idempotency-key", key)).await;
            if let Some(Ok(created)) = stream.next().await {
                return Following { client: self.clone(), stream, events: vec![created], breaks: 0 };
            }
        }
    }

    /// `rest` follows the response's path.
    pub async fn call(&self, method: Method, response: &Value, rest: &[&str]) -> Value {
        let route = [&["responses", response["id"].as_str().unwrap()], rest].concat();
        persist(|| self.0.client().call(method.clone(), &route, None)).await
    }

    /// All of a finished task's events, from a cluster that is whole.
    pub async fn replay(&self, response: &Value) -> Vec<Value> {
        let stream = open(|| self.0.request(Method::GET, &Api::path(response, "?stream=true"))).await;
        stream.map(Result::unwrap).collect().await
    }
}

async fn open(request: impl Fn() -> RequestBuilder) -> Events<Value> {
    persist(|| terret_client::events(request())).await
}

impl Following {
    pub fn accepted(&self) -> &Value {
        &self.events[0]["response"]
    }

    /// Reads until it has `count` events, or the stream is over.
    pub async fn read(&mut self, count: usize) {
        within_patience("a task's events", async {
            while self.events.len() < count {
                match self.stream.next().await {
                    Some(Ok(event)) => self.events.push(event),
                    _ if self.events.iter().any(is_terminal) => return,
                    _ => self.reconnect().await,
                }
            }
        })
        .await;
    }

    pub async fn finish(mut self) -> Self {
        self.read(usize::MAX).await;
        self
    }

    async fn reconnect(&mut self) {
        self.breaks += 1;
        let last = &self.events.last().unwrap()["sequence_number"];
        let path = Api::path(self.accepted(), &format!("?stream=true&starting_after={last}"));
        self.stream = open(|| self.client.0.request(Method::GET, &path)).await;
    }
}
