//! One client of a terminal, by way of whichever gateway answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use terret_protocol::id::ResponseId;
use terret_protocol::terminal::{Attach, FromShell, HEARTBEAT, ROUTE, SILENCE, ToShell};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::sync::CancellationToken;

use super::{Shell, Viewer, control};
use crate::Runner;
use crate::gateway_api::Socket;

const MAX_UNSENT_FRAMES: usize = 16;
/// For reading what a client sent just before it hung up.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub async fn view(runner: Arc<Runner>, Attach { task, attempt, viewer }: Attach) {
    let route = format!("{}?viewer={viewer}", ROUTE.replace("{id}", &format!("{task}.{attempt}")));
    let (sink, stream) =
        match timeout(SILENCE, runner.gateway.dial(&route)).await.map_err(Into::into).flatten() {
            Ok(socket) => socket.split(),
            Err(error) => return tracing::debug!(%task, "cannot reach a terminal's client: {error:#}"),
        };
    let (frames, unsent) = mpsc::channel(MAX_UNSENT_FRAMES);
    tokio::select! {
        _ = listen(&runner, &task, stream, frames) => {}
        () = async { talk(sink, unsent).await; sleep(LAST_WORDS).await } => {}
    }
}

async fn talk(mut sink: SplitSink<Socket, Message>, mut unsent: mpsc::Receiver<Message>) {
    let mut beats = interval(HEARTBEAT);
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let frame = tokio::select! {
            Some(frame) = unsent.recv() => frame,
            _ = beats.tick() => Message::binary(Vec::new()),
        };
        if !matches!(timeout(SILENCE, sink.send(frame)).await, Ok(Ok(()))) {
            return;
        }
    }
}

/// Returns when the gateway hangs up.
async fn listen(
    runner: &Runner,
    task: &ResponseId,
    mut stream: SplitStream<Socket>,
    frames: mpsc::Sender<Message>,
) -> Option<()> {
    // An order may come late, and a client that has left must not displace another.
    receive(&mut stream).await.filter(Message::is_binary)?;
    let (came, replaced) = (Instant::now(), CancellationToken::new());
    let shell = runner.terminals.until_open(task).await?;
    shell.admit(Viewer { came, frames: frames.clone(), replaced: replaced.clone() });
    let last = tokio::select! {
        biased;
        () = replaced.cancelled() => FromShell::Replaced,
        () = shell.ended.cancelled() => FromShell::Ended { exit_code: shell.exit_code.get().copied() },
        _ = obey(&shell, &mut stream) => return None,
    };
    frames.send(control(&last)).await.ok()?;
    loop {
        receive(&mut stream).await?;
    }
}

async fn obey(shell: &Shell, stream: &mut SplitStream<Socket>) -> Option<()> {
    loop {
        // Writing fails only once the shell is gone, and the client is then told.
        match receive(stream).await? {
            Message::Binary(input) => _ = shell.pty.write_all(&input).await,
            Message::Text(text) => match serde_json::from_str(&text).ok()? {
                ToShell::Resize(size) => _ = shell.pty.resize(size.cols.get(), size.rows.get()),
                ToShell::Close => shell.closing.cancel(),
            },
            _ => {}
        }
    }
}

async fn receive(stream: &mut SplitStream<Socket>) -> Option<Message> {
    timeout(SILENCE, stream.next()).await.ok()??.ok()
}
