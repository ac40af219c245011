//! The way between a terminal's client and its runner, which dials this gateway or another.

use std::collections::HashMap;

use axum::extract::ws::{Message, WebSocket};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use terret_protocol::id::RequestId;
use terret_protocol::link::FromGateway;
use terret_protocol::terminal::{Attach, SILENCE};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::mail::{Mail, Side};
use crate::Gateway;
use crate::error::Result;
use crate::store::tasks::Task;

const MAX_WAITING_FRAMES: usize = 32;

/// The clients of this gateway whose runner has not dialled yet.
#[derive(Default)]
pub struct Viewers(Mutex<HashMap<RequestId, oneshot::Sender<WebSocket>>>);

/// One end. What was sent before an end is dropped still arrives.
pub struct Pipe {
    pub sender: mpsc::Sender<Message>,
    pub receiver: mpsc::Receiver<Message>,
}

impl Pipe {
    pub fn pair() -> (Self, Self) {
        let ((to_far, at_far), (to_near, at_near)) =
            (mpsc::channel(MAX_WAITING_FRAMES), mpsc::channel(MAX_WAITING_FRAMES));
        (Self { sender: to_far, receiver: at_near }, Self { sender: to_near, receiver: at_far })
    }

    /// Joins it to a runner's socket, until either ends.
    async fn splice(self, socket: WebSocket) {
        let (Self { sender, mut receiver }, (mut sink, mut stream)) = (self, socket.split());
        // Failing to send ends neither half, since the other may have frames left to deliver.
        let inbound = async {
            while let Ok(Some(Ok(frame))) = timeout(SILENCE, stream.next()).await {
                if matches!(frame, Message::Binary(_) | Message::Text(_)) {
                    _ = sender.send(frame).await;
                }
            }
        };
        let outbound = async {
            while let Some(frame) = receiver.recv().await {
                if timeout(SILENCE, sink.send(frame)).await.is_err() {
                    return;
                }
            }
        };
        tokio::select! {
            () = inbound => {}
            () = outbound => {}
        }
    }
}

impl Gateway {
    /// Has the task's runner dial in, and carries the pipe to it.
    pub(super) async fn reach_runner(&self, task: &Task, pipe: Pipe) -> Result<()> {
        let held = tokio::select! {
            held = self.until_held(task) => held?,
            () = pipe.sender.closed() => None,
        };
        let Some((runner, attempt)) = held.and_then(|task| Some((task.runner.clone()?, task.attempt())))
        else {
            return Ok(());
        };
        let (viewer, (arrival, socket)) = (RequestId::generate(), oneshot::channel());
        {
            let mut waiting = self.viewers.0.lock();
            waiting.retain(|_, arrival| !arrival.is_closed());
            waiting.insert(viewer.clone(), arrival);
        }
        let mail = Mail::new(self, task, viewer.clone(), Side::Client)?;
        let attach = Attach { task: task.id.clone(), attempt, viewer };
        self.dispatcher.order(&runner, FromGateway::Attach(attach)).await?;
        tokio::select! {
            Ok(socket) = socket => pipe.splice(socket).await,
            first = mail.take(), if self.store.is_shared() => mail.carry(first?, pipe).await?,
            _ = timeout(SILENCE, pipe.sender.closed()) => {}
        }
        Ok(())
    }

    /// The task once its runner has started it, or None if it has ended.
    async fn until_held(&self, task: &Task) -> Result<Option<Task>> {
        let mut commits = self.cluster.commits.subscribe(&task.id);
        loop {
            match self.store.task(&task.tenant, &task.id).await?.filter(|task| task.finished_at_ms.is_none())
            {
                Some(task) if task.runner.is_none() || task.fact_count == 0 => _ = commits.next().await,
                held => return Ok(held),
            }
        }
    }

    /// Takes a socket that a runner has dialled to its client, here or on another gateway.
    pub(crate) async fn receive_runner(
        &self,
        task: &Task,
        viewer: RequestId,
        socket: WebSocket,
    ) -> Result<()> {
        let waiting = self.viewers.0.lock().remove(&viewer);
        match waiting {
            Some(client) => _ = client.send(socket),
            None if self.store.is_shared() => {
                let (mail, (near, far)) = (Mail::new(self, task, viewer, Side::Runner)?, Pipe::pair());
                let splicing = self.draining.run_until_cancelled(near.splice(socket));
                tokio::join!(splicing, mail.carry(Vec::new(), far)).1?;
            }
            None => {}
        }
        Ok(())
    }
}
