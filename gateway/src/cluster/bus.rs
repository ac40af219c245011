//! Signals between gateways, on one Redis channel.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::Context;
use futures_util::StreamExt;
use parking_lot::Mutex;
use redis::aio::{MultiplexedConnection, PubSub};
use redis::{AsyncCommands, Client};
use terret_protocol::id::RequestId;
use terret_protocol::secret::Secret;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::Signal;

/// A gateway sends at least this often, so not hearing itself means that the subscription is dead.
const ECHO_INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(250);

pub struct Bus {
    client: Client,
    /// The channel, and the start of every key.
    pub prefix: String,
    /// Marks this gateway's own messages.
    sender: RequestId,
    pub state: watch::Sender<Option<MultiplexedConnection>>,
    /// What gathers while one message is on its way goes in the next, each signal once.
    unsent: Mutex<HashSet<Signal>>,
    has_unsent: Notify,
}

impl Bus {
    pub fn new(url: &Secret, name: &str) -> anyhow::Result<Self> {
        // The library's message may quote the password.
        let client = Client::open(url.expose())
            .ok()
            .context("TERRET_REDIS_URL must be a redis:// or rediss:// URL")?;
        let (state, unsent, has_unsent) = Default::default();
        Ok(Self {
            client,
            prefix: format!("terret:{name}"),
            sender: RequestId::generate(),
            state,
            unsent,
            has_unsent,
        })
    }

    pub fn connection(&self) -> Option<MultiplexedConnection> {
        self.state.borrow().clone()
    }

    pub fn send(&self, signal: Signal) {
        if self.state.borrow().is_some() {
            self.unsent.lock().insert(signal);
            self.has_unsent.notify_one();
        }
    }

    pub async fn run(&self, deliver: impl Fn(&Signal)) {
        let mut first = true;
        loop {
            let Err(error) = self.exchange(&deliver).await;
            if self.state.send_if_modified(|connection| connection.take().is_some())
                | std::mem::take(&mut first)
            {
                tracing::warn!(
                    "Redis is out of reach, so news of other gateways comes from the database: {error:#}"
                );
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn exchange(&self, deliver: impl Fn(&Signal)) -> anyhow::Result<Infallible> {
        let (mut publisher, mut subscriber) =
            timeout(PATIENCE, self.connect()).await.context("it did not answer")??;
        self.state.send_replace(Some(publisher.clone()));
        tracing::info!("connected to Redis");
        let listening = async {
            let mut messages = subscriber.on_message();
            loop {
                let message = timeout(PATIENCE, messages.next())
                    .await
                    .context("it went silent")?
                    .context("it hung up")?;
                // A newer gateway may send what this one cannot read. The watchdog makes up for that.
                if let Ok((sender, signals)) =
                    serde_json::from_slice::<(RequestId, Vec<Signal>)>(message.get_payload_bytes())
                    && sender != self.sender
                {
                    signals.iter().for_each(&deliver);
                }
            }
        };
        let sending = async {
            loop {
                _ = timeout(ECHO_INTERVAL, self.has_unsent.notified()).await;
                let message =
                    serde_json::to_string(&(&self.sender, std::mem::take(&mut *self.unsent.lock())))?;
                publisher.publish::<_, _, ()>(&self.prefix, message).await?;
            }
        };
        tokio::select! {
            ended = listening => ended,
            ended = sending => ended,
        }
    }

    async fn connect(&self) -> redis::RedisResult<(MultiplexedConnection, PubSub)> {
        let mut subscriber = self.client.get_async_pubsub().await?;
        subscriber.subscribe(&self.prefix).await?;
        Ok((self.client.get_multiplexed_async_connection().await?, subscriber))
    }
}
