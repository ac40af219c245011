//! Clients that each hold one conversation after another, with scripts that a seed chooses.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Method;
use serde_json::{Value, json};
use terret_testkit::{Api, Ledger};
use tokio::sync::Semaphore;

use super::client::{Client, Following};
use super::history::History;

const CLIENTS: usize = 8;
const MEAN_TURNS: f64 = 6.0;

pub struct Load {
    pub ledger: Ledger,
    /// Each task takes one for good. Closing it ends the load.
    pub tickets: Semaphore,
    client: Client,
    seed: u64,
    /// The share of tasks that are cancelled, and also of those that kill their CLI.
    mishaps: f64,
    begun: Cell<u64>,
    histories: RefCell<Vec<History>>,
}

impl Load {
    pub fn new(api: &Api, seed: u64, mishaps: f64) -> Self {
        let (ledger, tickets, client) = (Ledger::default(), Semaphore::new(0), Client::new(api));
        Self { ledger, tickets, client, seed, mishaps, begun: Cell::new(0), histories: RefCell::default() }
    }

    pub async fn run(&self) {
        join_all((0..CLIENTS).map(|_| self.converse())).await;
    }

    pub fn ended(&self) -> usize {
        self.histories.borrow().len()
    }

    /// How many tasks have reached their agent, and not yet ended.
    pub fn at_work(&self) -> usize {
        let (markers, histories) = (self.ledger.markers(), self.histories.borrow());
        let ended: std::collections::HashSet<_> = histories.iter().map(|history| &history.name).collect();
        markers.iter().filter(|marker| !marker.ends_with(".done") && !ended.contains(marker)).count()
    }

    /// Starts a task in a session of its own, which runs `command` half way.
    pub async fn start(&self, command: &str) -> (History, Following) {
        let (history, mut random) = self.next_task();
        self.submit(history, &Value::Null, command, &mut random).await
    }

    pub fn record(&self, history: History, followed: Following) -> History {
        let history = History { events: followed.events, breaks: followed.breaks, ..history };
        self.histories.borrow_mut().push(history.clone());
        history
    }

    /// Adds to each history what the cluster now says of the task.
    pub async fn histories(&self) -> Vec<History> {
        let complete = |mut history: History| async move {
            let (client, accepted) = (&self.client, &history.events[0]["response"]);
            history.replay = client.replay(accepted).await;
            history.stored = client.call(Method::GET, accepted, &[]).await;
            let trace = client.call(Method::GET, accepted, &["trace"]).await;
            history.attempts = trace["attempts"].as_array().unwrap().clone();
            history
        };
        stream::iter(self.histories.take()).map(complete).buffered(CLIENTS).collect().await
    }

    fn next_task(&self) -> (History, StdRng) {
        let number = self.begun.replace(self.begun.get() + 1);
        let history = History { name: format!("task-{number}"), ..History::default() };
        (history, StdRng::seed_from_u64(self.seed.rotate_left(32) ^ number))
    }

    async fn submit(
        &self,
        history: History,
        previous: &Value,
        command: &str,
        random: &mut StdRng,
    ) -> (History, Following) {
        let (name, deltas) = (&history.name, random.random_range(1..30));
        let (began, done) = (self.ledger.append(name), self.ledger.append(&format!("{name}.done")));
        let input = format!(
            "[[sh:{began}; echo {name} >> marker]][[stream:{deltas}:3]][[sh:{command}]][[sh:cat marker; {done}]][[say:{name}]]"
        );
        let answer = (0..deltas).map(|index| format!("d{index} ")).collect::<String>() + name;
        let following =
            self.client.submit(json!({ "input": input, "previous_response_id": previous["id"] })).await;
        (History { answer, ..history }, following)
    }

    async fn converse(&self) {
        let (mut previous, mut predecessors) = (Value::Null, Vec::new());
        while let Ok(ticket) = self.tickets.acquire().await {
            ticket.forget();
            let (history, mut random) = self.next_task();
            if random.random_bool(1.0 / MEAN_TURNS) {
                (previous, predecessors) = Default::default();
            }
            let kills_its_cli = random.random_bool(self.mishaps);
            let pause = format!("sleep 0.{:02}", random.random_range(0..20));
            let command = if kills_its_cli { "kill -KILL $PPID" } else { &pause };
            let history = History { kills_its_cli, predecessors: predecessors.clone(), ..history };
            let (mut history, mut following) = self.submit(history, &previous, command, &mut random).await;

            if random.random_bool(self.mishaps) {
                following.read(random.random_range(1..30)).await;
                let answer = self.client.call(Method::POST, following.accepted(), &["cancel"]).await;
                history.cancel = answer["status"].as_str().map(str::to_owned);
            }
            previous = following.accepted().clone();
            let history = self.record(history, following.finish().await);
            predecessors.extend((history.status() == "completed").then_some(history.name));
        }
    }
}
