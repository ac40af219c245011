//! Carries a terminal's frames between two gateways, which share nothing but the database and its signals.

use std::time::Duration;

use axum::extract::ws::Message;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use terret_protocol::id::{RequestId, TenantId};
use terret_protocol::secret::sha256_hex;
use terret_protocol::terminal::SILENCE;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::pipe::Pipe;
use crate::Gateway;
use crate::cluster::Signal;
use crate::error::{Error, Result};
use crate::store;
use crate::store::tasks::Task;
use crate::vault::Key;

/// Frames that are already waiting share a row, up to this size.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// How often to look when no signal comes.
const LOOK: Duration = Duration::from_secs(2);
const LOOK_WITHOUT_REDIS: Duration = Duration::from_millis(100);

/// Whose socket this gateway has.
pub enum Side {
    Client,
    Runner,
}

#[derive(Serialize, Deserialize)]
pub enum Frame {
    Base64(String),
    Text(String),
    End,
}

pub struct Mail<'a> {
    gateway: &'a Gateway,
    tenant: &'a TenantId,
    viewer: RequestId,
    inbox: String,
    outbox: String,
    key: Key,
}

impl<'a> Mail<'a> {
    pub fn new(gateway: &'a Gateway, task: &'a Task, viewer: RequestId, side: Side) -> Result<Self> {
        // Every gateway has the runner token, and the database does not.
        let key = sha256_hex(format!("terminal {viewer} {}", gateway.runner_token.expose()));
        let key = Key::new(&key.into()).map_err(Error::internal)?;
        let [input, output] = ["input", "output"].map(|direction| format!("{viewer} {direction}"));
        let (inbox, outbox) = match side {
            Side::Client => (output, input),
            Side::Runner => (input, output),
        };
        Ok(Self { gateway, tenant: &task.tenant, viewer, inbox, outbox, key })
    }

    /// Until either end stops. `taken` is what has been read already.
    pub async fn carry(&self, taken: Vec<Frame>, Pipe { sender, receiver }: Pipe) -> Result<()> {
        let carried = tokio::select! {
            ended = self.deliver(taken, sender) => ended,
            ended = self.collect(receiver) => ended,
        };
        self.gateway.store.clear_mail_of_any_tenant(&self.inbox).await?;
        carried
    }

    async fn deliver(&self, mut frames: Vec<Frame>, sender: mpsc::Sender<Message>) -> Result<()> {
        loop {
            for frame in frames {
                let message = match frame {
                    Frame::Base64(bytes) => {
                        Message::binary(BASE64_STANDARD.decode(bytes).map_err(Error::internal)?)
                    }
                    Frame::Text(text) => Message::text(text),
                    Frame::End => return Ok(()),
                };
                // The other half may have frames left to post.
                _ = sender.send(message).await;
            }
            frames = self.take().await?;
        }
    }

    async fn collect(&self, mut receiver: mpsc::Receiver<Message>) -> Result<()> {
        while let Some(first) = receiver.recv().await {
            let (mut frames, mut bytes, mut next) = (Vec::new(), 0, Some(first));
            while let Some(message) = next {
                match message {
                    Message::Text(text) => frames.push(Frame::Text(text.to_string())),
                    Message::Binary(data) => {
                        bytes += data.len();
                        frames.push(Frame::Base64(BASE64_STANDARD.encode(data)));
                    }
                    _ => {}
                }
                next = if bytes < MAX_BATCH_BYTES { receiver.try_recv().ok() } else { None };
            }
            self.post(&frames).await?;
        }
        self.post(&[Frame::End]).await
    }

    async fn post(&self, frames: &[Frame]) -> Result<()> {
        let sealed = self.key.seal(self.tenant, &serde_json::to_string(frames)?.into())?;
        let store = &self.gateway.store;
        self.persist(|| async {
            Ok(store.post_mail_of_any_tenant(&self.outbox, &sealed).await?.then_some(()))
        })
        .await
    }

    pub async fn take(&self) -> Result<Vec<Frame>> {
        let sealed = self.persist(|| self.gateway.store.take_mail_of_any_tenant(&self.inbox)).await?;
        // serde's message could quote what was typed.
        let frames =
            self.key.open(self.tenant, &sealed).and_then(|json| serde_json::from_str(json.expose()).ok());
        frames.ok_or_else(|| Error::internal("unreadable mail: do the gateways share one runner token?"))
    }

    /// Tries a change to a mailbox until it works, and then tells the other gateway.
    async fn persist<T, F: Future<Output = store::Result<Option<T>>>>(
        &self,
        change: impl Fn() -> F,
    ) -> Result<T> {
        let (cluster, deadline) = (&self.gateway.cluster, Instant::now() + SILENCE);
        let mut news = cluster.mail.subscribe(&self.viewer);
        while Instant::now() < deadline {
            if let Some(done) = change().await? {
                cluster.tell_others(Signal::Mail(self.viewer.clone()));
                return Ok(done);
            }
            let pause = if cluster.redis_is_up() == Some(true) { LOOK } else { LOOK_WITHOUT_REDIS };
            _ = timeout(pause, news.next()).await;
        }
        Err(Error::internal("the other gateway went silent"))
    }
}
