//! A client that does little, since it takes its CPU from the server.

use anyhow::{Context, Result, bail};
use axum::body::{Body, Bytes};
use axum::http::{Method, Request, StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

#[derive(Clone)]
pub struct Http {
    client: Client<HttpConnector, Body>,
    origin: String,
    authorization: String,
}

impl Http {
    pub fn new(origin: &str, key: &str) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Self { client, origin: origin.to_owned(), authorization: format!("Bearer {key}") }
    }

    /// Any status but 200 is an error.
    pub async fn send(&self, method: Method, path: &str, body: impl Into<Body>) -> Result<Body> {
        let request = Request::builder()
            .method(&method)
            .uri(format!("{}{path}", self.origin))
            .header(header::AUTHORIZATION, &self.authorization)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into())?;
        let answer = self.client.request(request).await.with_context(|| format!("{method} {path}"))?;
        let (status, body) = (answer.status(), Body::new(answer.into_body()));
        if status != StatusCode::OK {
            bail!("{method} {path} answered {status}: {}", String::from_utf8_lossy(&whole(body).await?));
        }
        Ok(body)
    }

    pub async fn call(&self, method: Method, path: &str, body: impl Into<Body>) -> Result<Bytes> {
        whole(self.send(method, path, body).await?).await
    }

    pub async fn get(&self, path: &str) -> Result<Bytes> {
        self.call(Method::GET, path, ()).await
    }

    pub async fn json(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&self.get(path).await?)?)
    }
}

async fn whole(body: Body) -> Result<Bytes> {
    Ok(axum::body::to_bytes(body, usize::MAX).await?)
}
