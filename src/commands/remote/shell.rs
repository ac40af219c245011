//! Joins this terminal to a session's. Unlike all other output, that of the shell is shown as it is.

use std::io::{self, Read, Write};

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use serde_json::{Value, json};
use terret_client::{Client, Method};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::terminal::note;
use super::{items, text};
use crate::role;

/// Holds the modes to go back to.
struct Raw(Termios);

impl Raw {
    /// None unless the input is a terminal.
    fn enter() -> Option<Self> {
        let before = tcgetattr(io::stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}

pub async fn attach(client: &Client, session: &str) -> anyhow::Result<()> {
    let path = format!("/v1/sessions/{}/terminal", utf8_percent_encode(session, NON_ALPHANUMERIC));
    let plain = client.request(Method::GET, &path).build()?;
    let mut request = plain.url().as_str().replacen("http", "ws", 1).into_client_request()?;
    request.headers_mut().extend(plain.headers().clone());
    let (socket, _) =
        tokio_tungstenite::connect_async_with_config(request, None, true).await.map_err(explain)?;
    let (mut sink, mut stream) = socket.split();

    let (raw, mut resized, mut typed) = (Raw::enter(), signal(SignalKind::window_change())?, keyboard());
    let input = async {
        let mut next = size();
        loop {
            // If the socket has closed, the output says why.
            if let Some(frame) = next {
                _ = sink.send(frame).await;
            }
            next = tokio::select! {
                Some(bytes) = typed.recv() => Some(Message::binary(bytes)),
                _ = resized.recv() => size(),
            };
        }
    };
    let output = async {
        loop {
            match stream.next().await.context("the server hung up")?? {
                Message::Binary(bytes) => {
                    io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?
                }
                Message::Text(control) => match serde_json::from_str::<Value>(&control)? {
                    last if matches!(text(&last["type"]), "closed" | "replaced" | "error") => {
                        return anyhow::Ok(last);
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    };
    let last = tokio::select! {
        last = output => last?,
        never = input => never,
        () = role::shutdown_signal()? => bail!("interrupted"),
    };
    drop(raw);
    items(&last["warnings"]).iter().for_each(|warning| note(text(&warning["message"])));
    ensure!(last["error"].is_null(), "{}", text(&last["error"]["message"]));
    ensure!(last["type"] != "replaced", "another client has taken over the terminal");
    ensure!(last["reason"] == "exited", "the terminal has closed ({})", text(&last["reason"]));
    Ok(())
}

fn size() -> Option<Message> {
    let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some(Message::text(json!({ "type": "resize", "cols": size.ws_col, "rows": size.ws_row }).to_string()))
}

/// On a thread of its own, since a read that blocks would keep the runtime from ending.
fn keyboard() -> mpsc::Receiver<Vec<u8>> {
    let (keys, typed) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer)
            && keys.blocking_send(buffer[..length].to_vec()).is_ok()
        {}
    });
    typed
}

fn explain(error: Error) -> anyhow::Error {
    let Error::Http(answer) = &error else { return anyhow!("cannot reach the terminal: {error}") };
    let body: Value =
        serde_json::from_slice(answer.body().as_deref().unwrap_or_default()).unwrap_or_default();
    anyhow!("the server answered {}. {}", answer.status(), text(&body["error"]["message"]))
}
