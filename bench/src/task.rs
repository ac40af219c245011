//! A streamed task, checked as it is read.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::http::Method;
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use sse_stream::SseStream;
use terret_scripted_model::monotonic_time;

use crate::http::Http;
use crate::load::ms_since;

pub const STAND_IN: &str = "stand-in";
/// The stand-in agent and the scripted model both answer a prompt without directives with `ok`.
pub const TRIVIAL: &str = "Reply with exactly: ok";

/// One turn as its reader saw it, with or without Terret in between.
#[derive(Default)]
pub struct Turn {
    pub text: String,
    /// When each delta came, and how long the text then was.
    pub deltas: Vec<(Duration, usize)>,
    pub first_text_ms: f64,
    pub end_ms: f64,
    /// The latest that the stream gave.
    pub response: Value,
}

impl Turn {
    pub fn hear(&mut self, delta: &str, start: Instant) {
        if self.text.is_empty() {
            self.first_text_ms = ms_since(start);
        }
        self.text.push_str(delta);
        self.deltas.push((monotonic_time(), self.text.len()));
    }

    pub fn saying(self, expected: &str) -> Result<Self> {
        ensure!(self.text.trim() == expected, "the answer was {:.200}, not {expected:.200}", self.text);
        Ok(self)
    }

    /// When each of the `count` deltas of `[[stamps]]` was sent, and when it came.
    pub fn stamps(&self, count: usize) -> Result<Vec<(Duration, Duration)>> {
        let (mut stamps, mut end) = (Vec::new(), 0);
        for stamp in self.text.split_inclusive(';') {
            end += stamp.len();
            let sent = stamp.strip_prefix('@').and_then(|stamp| stamp.strip_suffix(';')?.parse().ok());
            let (came, _) = self.deltas[self.deltas.partition_point(|&(_, length)| length < end)];
            stamps.push((Duration::from_nanos(sent.with_context(|| format!("{stamp} is no stamp"))?), came));
        }
        ensure!(stamps.len() == count, "{} of {count} deltas came", stamps.len());
        ensure!(stamps.is_sorted(), "the deltas came out of order");
        Ok(stamps)
    }

    pub fn id(&self) -> &str {
        self.response["id"].as_str().unwrap_or_default()
    }

    pub fn session(&self) -> &str {
        self.response["metadata"]["session_id"].as_str().unwrap_or_default()
    }
}

#[derive(Deserialize)]
pub struct Event {
    #[serde(rename = "type")]
    pub kind: String,
    sequence_number: u64,
    delta: Option<String>,
    response: Option<Value>,
    pub item: Option<Value>,
}

pub struct Task {
    events: SseStream<Body>,
    next_sequence: u64,
    start: Instant,
    pub turn: Turn,
}

impl Task {
    /// In a new session.
    pub async fn start(http: &Http, base: &str, input: &str) -> Result<Self> {
        Self::post(http, json!({ "input": input, "stream": true, "metadata": { "harness_id": base } })).await
    }

    pub async fn after(http: &Http, previous: &Turn, input: &str) -> Result<Self> {
        Self::post(http, json!({ "input": input, "stream": true, "previous_response_id": previous.id() }))
            .await
    }

    async fn post(http: &Http, request: Value) -> Result<Self> {
        let start = Instant::now();
        let events = SseStream::new(http.send(Method::POST, "/v1/responses", request.to_string()).await?);
        let mut task = Self { events, next_sequence: 0, start, turn: Turn::default() };
        task.until(|event| event.kind == "response.created").await?;
        Ok(task)
    }

    pub async fn next(&mut self) -> Result<Option<Event>> {
        let data = loop {
            let Some(frame) = self.events.next().await else { return Ok(None) };
            if let Some(data) = frame?.data {
                break data;
            }
        };
        let mut event: Event = serde_json::from_str(&data)?;
        ensure!(event.sequence_number == self.next_sequence, "event {} is missing", self.next_sequence);
        self.next_sequence += 1;
        if let Some(delta) = event.delta.as_ref().filter(|_| event.kind == "response.output_text.delta") {
            self.turn.hear(delta, self.start);
        }
        if let Some(response) = event.response.take() {
            (self.turn.response, self.turn.end_ms) = (response, ms_since(self.start));
        }
        Ok(Some(event))
    }

    pub async fn until(&mut self, wanted: impl Fn(&Event) -> bool) -> Result<Event> {
        loop {
            let event = self.next().await?;
            let event = event.with_context(|| format!("the task ended early: {}", self.turn.response))?;
            if wanted(&event) {
                return Ok(event);
            }
        }
    }

    pub async fn complete(self) -> Result<Turn> {
        self.end_as("completed").await
    }

    /// Returns the time from the request to the terminal event.
    pub async fn cancel(mut self, http: &Http) -> Result<f64> {
        let path = format!("/v1/responses/{}/cancel", self.turn.id());
        self.start = Instant::now();
        Ok(tokio::try_join!(http.call(Method::POST, &path, ()), self.end_as("cancelled"))?.1.end_ms)
    }

    async fn end_as(mut self, status: &str) -> Result<Turn> {
        while self.next().await?.is_some() {}
        let response = &self.turn.response;
        ensure!(response["status"] == status, "a task is {}: {}", response["status"], response["error"]);
        let warnings = &response["metadata"]["warnings"];
        ensure!(warnings[0].is_null(), "a task has warnings: {warnings}");
        Ok(self.turn)
    }
}

/// Equal prompts would make equal transcripts, which are stored only once.
fn unique_prompt() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    format!("{}. {TRIVIAL}", COUNT.fetch_add(1, Ordering::Relaxed))
}

/// A trivial task in a new session.
pub async fn first_turn(http: &Http, base: &str) -> Result<Turn> {
    Task::start(http, base, &unique_prompt()).await?.complete().await?.saying("ok")
}

/// Replaces `turn` with a trivial one that follows it.
pub async fn follow_up(http: &Http, turn: &mut Turn) -> Result<()> {
    *turn = Task::after(http, turn, TRIVIAL).await?.complete().await?.saying("ok")?;
    Ok(())
}

/// A task of the stand-in agent, which has begun and will not end by itself.
pub async fn busy(http: &Http) -> Result<Task> {
    let mut task = Task::start(http, STAND_IN, "[[say:busy]][[wait]]").await?;
    task.until(|event| event.delta.is_some()).await?;
    Ok(task)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_comes_with_the_delta_that_ends_it() {
        let at = Duration::from_nanos;
        let deltas = vec![(at(10), 4), (at(20), 9)];
        let turn = Turn { text: "@1;@2;@3;".into(), deltas, ..Turn::default() };
        assert_eq!(turn.stamps(3).unwrap(), [(at(1), at(10)), (at(2), at(20)), (at(3), at(20))]);
        assert!(turn.stamps(4).is_err());
        assert!(Turn { text: "@2;@1;@3;".into(), ..turn }.stamps(3).is_err());
    }
}
