//! Runs a task once, and follows it to its end over as many connections as it takes.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response};
use serde_json::Value;
use terret_protocol::secret::Secret;

use crate::outage::{Outage, repeat_while};
use crate::{Client, Error, Events, Result, read_events, read_json, send};

/// A connection that lasted this long shows that the outage before it was over.
const STEADY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub enum Update {
    /// The response when it was first seen. It comes once, unless the task had already ended.
    Accepted(Value),
    /// Any other event before the end, once.
    Event(Value),
    /// The connection failed, and is being made again.
    Reconnecting(Error),
    /// The finished response, which comes last.
    Ended(Value),
}

impl Client {
    /// Any error but [`Error::Lost`] means that no task started.
    pub fn run(&self, task: Value) -> Events<Update> {
        self.run_at(vec!["responses".into()], task)
    }

    /// Runs a Terret's task again, with `changes`.
    pub fn replay(&self, id: &str, changes: Value) -> Events<Update> {
        self.run_at(["responses", id, "replay"].map(String::from).into(), changes)
    }

    fn run_at(&self, route: Vec<String>, mut task: Value) -> Events<Update> {
        task["stream"] = true.into();
        let follower = Follower {
            client: self.clone(),
            route,
            task,
            idempotency_key: Secret::generate("").expose().to_owned(),
            may_have_started: false,
            id: None,
            last_seen: None,
            connection: None,
            outage: None,
        };
        let step = |follower: Option<Follower>| async move {
            let mut follower = follower?;
            let update = follower.next().await;
            let is_last = matches!(update, Ok(Update::Ended(_)) | Err(_));
            Some((update, (!is_last).then_some(follower)))
        };
        stream::unfold(Some(follower), step).boxed()
    }

    /// Keeps asking through an outage, since a cancel can safely be repeated.
    pub async fn cancel(&self, response_id: &str) -> Result<Value> {
        let route = ["responses", response_id, "cancel"];
        repeat_while(Error::is_transient, || self.call(Method::POST, &route, None)).await
    }
}

struct Follower {
    client: Client,
    route: Vec<String>,
    task: Value,
    idempotency_key: String,
    may_have_started: bool,
    id: Option<String>,
    last_seen: Option<u64>,
    connection: Option<(Events<Value>, Instant)>,
    outage: Option<Outage>,
}

impl Follower {
    async fn next(&mut self) -> Result<Update> {
        loop {
            let error = match self.advance().await {
                Ok(Some(update)) => return Ok(update),
                Ok(None) => continue,
                Err(error) => error,
            };
            if !self.may_have_started && error.changed_nothing() {
                return Err(error);
            }
            self.may_have_started = true;
            if self.connection.take().is_some_and(|(_, opened)| opened.elapsed() > STEADY) {
                self.outage = None;
            }
            if !error.is_transient() || self.outage.as_ref().is_some_and(|outage| !outage.is_bearable()) {
                return Err(Error::Lost(error.into()));
            }
            if self.outage.is_none() {
                self.outage = Some(Outage::begin());
                return Ok(Update::Reconnecting(error));
            }
        }
    }

    async fn advance(&mut self) -> Result<Option<Update>> {
        let Some((events, _)) = &mut self.connection else { return self.connect().await };
        match events.next().await.ok_or(Error::EndedEarly)? {
            Ok(event) => Ok(self.take_event(event)),
            // Asking again would bring the same one, and the finished response has all that it said.
            Err(Error::Json(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn connect(&mut self) -> Result<Option<Update>> {
        if let Some(outage) = &mut self.outage {
            outage.pause().await;
        }
        let answer = match self.id.clone() {
            Some(id) => match self.resume(&id).await {
                // A key may be able to run tasks and not to read them.
                Err(refusal) if refusal.status() == Some(403) => self.post().await,
                answer => answer,
            },
            None => self.post().await,
        }?;
        self.may_have_started = true;
        let media_type = answer.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        if media_type.is_some_and(|text| text.to_ascii_lowercase().starts_with("text/event-stream")) {
            self.connection = Some((read_events(answer), Instant::now()));
            return Ok(None);
        }
        // UHP lets a server not replay a stream. It gives the response so far, and is asked until the end.
        let response = read_json(answer).await?;
        if !response["id"].is_string() || !response["status"].is_string() {
            return Err(Error::Unexpected("a response"));
        }
        self.outage.get_or_insert_with(Outage::begin).renew();
        Ok(self.take_response(response))
    }

    async fn post(&mut self) -> Result<Response> {
        if self.may_have_started && self.client.get(&["uhp"]).await?["capabilities"]["idempotency"] != true {
            return Err(Error::NotIdempotent);
        }
        let route: Vec<&str> = self.route.iter().map(String::as_str).collect();
        let request = self.client.route(Method::POST, &route)?.json(&self.task);
        send(self.after_last_seen(request.header("idempotency-key", &self.idempotency_key))).await
    }

    async fn resume(&mut self, id: &str) -> Result<Response> {
        let request = self.client.route(Method::GET, &["responses", id])?;
        send(self.after_last_seen(request.query(&[("stream", true)]))).await
    }

    fn after_last_seen(&self, request: reqwest::RequestBuilder) -> reqwest::RequestBuilder {
        match self.last_seen {
            Some(number) => request.header("last-event-id", number),
            None => request,
        }
    }

    fn take_event(&mut self, mut event: Value) -> Option<Update> {
        let number = event["sequence_number"].as_u64();
        // A server may replay from the start, whatever it was asked.
        let is_new = number.is_none() || number > self.last_seen;
        if number > self.last_seen {
            (self.last_seen, self.outage) = (number, None);
        }
        match event.get_mut("response").filter(|response| response.is_object()) {
            Some(response) => self.take_response(response.take()),
            None => is_new.then_some(Update::Event(event)),
        }
    }

    fn take_response(&mut self, response: Value) -> Option<Update> {
        if matches!(response["status"].as_str(), Some("completed" | "failed" | "incomplete" | "cancelled")) {
            return Some(Update::Ended(response));
        }
        let id = response["id"].as_str().filter(|_| self.id.is_none())?;
        self.id = Some(id.to_owned());
        Some(Update::Accepted(response))
    }
}
