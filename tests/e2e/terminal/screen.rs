//! A terminal's client.

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::Value;
use terret_testkit::{Api, within_patience};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;
/// Any take the place of the key.
type Headers<'a> = &'a [(&'static str, &'a str)];

pub struct Screen {
    socket: Socket,
    pub replay: String,
}

async fn dial(api: &Api, response: &Value, query: &str, headers: Headers<'_>) -> Result<Socket, Error> {
    let plain =
        api.request(Method::GET, &Api::session_path(response, &format!("/terminal{query}"))).build().unwrap();
    let mut request = plain.url().as_str().replacen("http", "ws", 1).into_client_request()?;
    if headers.is_empty() {
        request.headers_mut().extend(plain.headers().clone());
    }
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    Ok(within_patience("a handshake", tokio_tungstenite::connect_async(request)).await?.0)
}

impl Screen {
    pub async fn open(api: &Api, response: &Value, query: &str) -> Self {
        Self::open_with(api, response, query, &[]).await
    }

    pub async fn open_with(api: &Api, response: &Value, query: &str, headers: Headers<'_>) -> Self {
        let mut screen =
            Self { socket: dial(api, response, query, headers).await.unwrap(), replay: String::new() };
        let ready: Value = serde_json::from_str(screen.next().await.to_text().unwrap()).unwrap();
        assert_eq!(ready["type"], "ready", "{ready}");
        while (screen.replay.len() as u64) < ready["replay_bytes"].as_u64().unwrap() {
            let output = screen.output().await;
            screen.replay += &output;
        }
        screen
    }

    /// The status and the error's code.
    pub async fn refusal(api: &Api, response: &Value, query: &str, headers: Headers<'_>) -> (u16, String) {
        let Err(Error::Http(answer)) = dial(api, response, query, headers).await else {
            panic!("it was not refused")
        };
        let body: Value = serde_json::from_slice(answer.body().as_ref().unwrap()).unwrap();
        (answer.status().as_u16(), body["error"]["code"].as_str().unwrap().to_owned())
    }

    async fn next(&mut self) -> Message {
        let next = async {
            loop {
                match self.socket.next().await.expect("the socket ended").unwrap() {
                    Message::Ping(_) => {}
                    frame => return frame,
                }
            }
        };
        within_patience("a frame", next).await
    }

    async fn output(&mut self) -> String {
        match self.next().await {
            Message::Binary(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            other => panic!("expected output, and got {other}"),
        }
    }

    pub async fn press(&mut self, keys: &str) {
        self.socket.send(Message::binary(keys.to_owned())).await.unwrap();
    }

    pub async fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\r")).await;
    }

    pub async fn control(&mut self, control: Value) {
        self.socket.send(Message::text(control.to_string())).await.unwrap();
    }

    /// What the command prints. The quotes keep the echo of the line from holding the markers.
    pub async fn run(&mut self, command: &str) -> String {
        self.enter(&format!("echo '<'begin; {command}; echo '<'end")).await;
        let mut shown = String::new();
        while !shown.contains("<end") {
            shown += &self.output().await;
        }
        shown.split_once("<begin").unwrap().1.split_once("<end").unwrap().0.trim().to_owned()
    }

    /// The last control, and the code that the socket closes with.
    pub async fn last(&mut self) -> (Value, u16) {
        let mut last = Value::Null;
        loop {
            match self.next().await {
                Message::Text(control) => last = serde_json::from_str(&control).unwrap(),
                Message::Close(frame) => return (last, frame.unwrap().code.into()),
                _ => assert_eq!(last, Value::Null, "output came after the last control"),
            }
        }
    }
}
