//! A webhook's endpoint, which holds each request until the test answers it.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use terret_testkit::within_patience;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

pub struct Receiver {
    pub url: String,
    requests: mpsc::UnboundedReceiver<Request>,
}

pub struct Request {
    pub headers: HeaderMap,
    pub body: String,
    reply: oneshot::Sender<Response>,
}

async fn hold(
    State(test): State<mpsc::UnboundedSender<Request>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let (reply, answer) = oneshot::channel();
    _ = test.send(Request { headers, body, reply });
    answer.await.unwrap_or_else(|_| StatusCode::GONE.into_response())
}

impl Receiver {
    /// Start it after the stack, whose network it has to share.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, (test, requests)) =
            (format!("http://{}/hook", listener.local_addr().unwrap()), mpsc::unbounded_channel());
        tokio::spawn(
            axum::serve(listener, axum::Router::new().fallback(hold).with_state(test)).into_future(),
        );
        Self { url, requests }
    }

    pub async fn next(&mut self) -> Request {
        within_patience("a webhook's request", self.requests.recv()).await.unwrap()
    }

    /// Answers the next request with success, and returns its event.
    pub async fn accept(&mut self) -> Value {
        self.next().await.answer(StatusCode::NO_CONTENT)
    }

    pub fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }
}

impl Request {
    pub fn event(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// Whether the gateway is still waiting for the answer.
    pub fn is_open(&self) -> bool {
        !self.reply.is_closed()
    }

    pub fn answer(self, answer: impl IntoResponse) -> Value {
        let event = self.event();
        _ = self.reply.send(answer.into_response());
        event
    }
}
