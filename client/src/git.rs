//! A session's change, on a Terret.

use std::io::Write;

use reqwest::{Method, Response};
use serde_json::Value;

use crate::{Client, Result, read_json, send};

impl Client {
    /// Of one response, or of the whole session.
    pub async fn diff(&self, session: &str, response: Option<&str>) -> Result<Value> {
        read_json(self.change("diff", session, response).await?).await
    }

    pub async fn patch(&self, session: &str, response: Option<&str>, into: &mut impl Write) -> Result<()> {
        let mut patch = self.change("patch", session, response).await?;
        while let Some(chunk) = patch.chunk().await? {
            into.write_all(&chunk)?;
        }
        Ok(into.flush()?)
    }

    pub async fn push(&self, session: &str, request: &Value) -> Result<Value> {
        // The server is silent for as long as it pushes.
        let patient = Self { http: self.uploader.clone(), ..self.clone() };
        patient.call(Method::POST, &["sessions", session, "push"], Some(request)).await
    }

    async fn change(&self, form: &str, session: &str, response: Option<&str>) -> Result<Response> {
        send(self.route(Method::GET, &["sessions", session, form])?.query(&[("response_id", response)])).await
    }
}
