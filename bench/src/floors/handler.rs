use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::serve::ListenerExt;
use terret_testkit::API_KEY;
use tokio::runtime::Runtime;

use crate::http::Http;

/// An axum server on threads of its own, which gives every request the same answer.
pub struct Handler {
    pub http: Http,
    runtime: Option<Runtime>,
}

impl Handler {
    pub fn start(answer: Bytes) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let http = Http::new(&format!("http://{}", listener.local_addr()?), API_KEY);
        let router = Router::new().fallback(move || std::future::ready(answer.clone()));
        let runtime = Runtime::new()?;
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), router).await
        });
        Ok(Self { http, runtime: Some(runtime) })
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // Dropping a runtime blocks, which is not allowed inside another.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
