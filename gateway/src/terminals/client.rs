//! The WebSocket of a terminal's client.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use terret_protocol::error::ErrorCode;
use terret_protocol::response::Status;
use terret_protocol::terminal::{FromShell, HEARTBEAT, SILENCE, Size, ToShell};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::pipe::Pipe;
use crate::Gateway;
use crate::error::{Error, Result};
use crate::store::tasks::Task;

/// How long a client gets to answer the closing handshake.
const PARTING: Duration = Duration::from_secs(5);

/// The last control that a client gets, and the code that its socket is closed with. None if it is gone.
type Farewell = Option<(Value, u16)>;

impl Gateway {
    /// `size` is the client's, if it gave one. `refusal` resolves when the caller loses its access.
    pub(crate) async fn serve_terminal(
        &self,
        task: &Task,
        size: Option<Size>,
        socket: WebSocket,
        refusal: impl Future<Output = Error>,
    ) {
        let ((mut sink, mut stream), (Pipe { sender, receiver }, far)) = (socket.split(), Pipe::pair());
        // The runner takes a client on at its first heartbeat.
        for frame in [heartbeat()].into_iter().chain(size.map(|size| control(&ToShell::Resize(size)))) {
            _ = sender.try_send(frame);
        }
        let conversation = async {
            let farewell = tokio::select! {
                shown = self.show(task, receiver, &mut sink) => shown.unwrap_or_else(|error| failed(error, close_code::AGAIN)),
                farewell = listen(&mut stream, sender) => farewell,
                error = refusal => failed(error, close_code::POLICY),
                () = self.draining.cancelled() => lost(),
            };
            let parting = async {
                if let Some((last, code)) = farewell {
                    _ = sink.send(Message::text(last.to_string())).await;
                    _ = sink.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await;
                }
                while let Some(Ok(_)) = stream.next().await {}
            };
            _ = timeout(PARTING, parting).await;
            drop((sink, stream));
        };
        if let ((), Err(error)) = tokio::join!(conversation, self.reach_runner(task, far)) {
            tracing::warn!(task = %task.id, cause = error.into_parts().cause, "a terminal lost its runner");
        }
    }

    async fn show(
        &self,
        task: &Task,
        mut frames: mpsc::Receiver<Message>,
        sink: &mut SplitSink<WebSocket, Message>,
    ) -> Result<Farewell> {
        let (mut pings, finished) = (interval(HEARTBEAT), self.until_finished(task));
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        tokio::pin!(finished);
        let (mut is_ready, mut ended) = (false, None);
        loop {
            let frame = tokio::select! {
                _ = pings.tick() => Message::Ping(Bytes::new()),
                // Output that is on its way goes before the end.
                finished = &mut finished, if !is_ready || ended.is_some() => break finished?,
                frame = frames.recv(), if ended.is_none() => match frame {
                    Some(Message::Text(text)) => match serde_json::from_str(&text)? {
                        FromShell::Ready { .. } => {
                            is_ready = true;
                            Message::Text(text)
                        }
                        FromShell::Replaced => return Ok(Some((json!(FromShell::Replaced), close_code::NORMAL))),
                        FromShell::Ended { exit_code } => {
                            ended = Some(exit_code);
                            continue;
                        }
                    },
                    Some(Message::Binary(output)) if !output.is_empty() => Message::Binary(output),
                    Some(_) => continue,
                    None => match self.store.task(&task.tenant, &task.id).await? {
                        Some(task) if task.finished_at_ms.is_none() => return Ok(lost()),
                        _ => break,
                    },
                },
            };
            if !matches!(timeout(SILENCE, sink.send(frame)).await, Ok(Ok(()))) {
                return Ok(None);
            }
        }
        Ok(Some((self.closed(task, ended.flatten()).await?, close_code::NORMAL)))
    }

    async fn closed(&self, task: &Task, exit_code: Option<i32>) -> Result<Value> {
        let response = self.store.response(task).await?;
        let reason = match response.as_ref().map(|response| response.status) {
            Some(Status::Completed) if exit_code.is_some() => "exited",
            Some(Status::Completed) => "closed",
            Some(Status::Incomplete) => "timeout",
            Some(Status::Failed) => "failed",
            // There is no response once the session has been deleted.
            _ => "cancelled",
        };
        let (error, warnings) = response.map(|it| (it.error, it.metadata.warnings)).unwrap_or_default();
        Ok(
            json!({ "type": "closed", "reason": reason, "exit_code": exit_code, "error": error, "warnings": warnings }),
        )
    }
}

async fn listen(stream: &mut SplitStream<WebSocket>, runner: mpsc::Sender<Message>) -> Farewell {
    let invalid = |message| failed(Error::new(ErrorCode::InvalidInput, message), close_code::POLICY);
    loop {
        let frame = match timeout(SILENCE, stream.next()).await.ok()?? {
            Ok(Message::Binary(input)) => Message::Binary(input),
            Ok(Message::Text(text)) => match serde_json::from_str(&text) {
                Ok(asked) => control(&asked),
                Err(_) => {
                    return invalid(
                        "A text frame is JSON of the type 'close', or 'resize' with 'cols' and 'rows' from 1 to 65535. \
                         Input goes in binary frames.",
                    );
                }
            },
            // While the terminal is queued nobody reads these, and waiting would hide a hang-up.
            Ok(Message::Ping(_) | Message::Pong(_)) => {
                _ = runner.try_send(heartbeat());
                continue;
            }
            Ok(Message::Close(_)) => return None,
            Err(_) => return invalid("A frame was malformed, or larger than the limit of 1 MiB."),
        };
        // If the runner is gone, `show` says why.
        _ = runner.send(frame).await;
    }
}

fn heartbeat() -> Message {
    Message::Binary(Bytes::new())
}

fn control(control: &ToShell) -> Message {
    Message::text(json!(control).to_string())
}

fn failed(error: Error, code: u16) -> Farewell {
    Some((json!({ "type": "error", "error": error.into_parts().body }), code))
}

fn lost() -> Farewell {
    let message = "The connection to the terminal was lost. Connect again.";
    failed(Error::new(ErrorCode::HarnessUnavailable, message), close_code::AGAIN)
}
