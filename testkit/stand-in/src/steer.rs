//! A message for the running turn. One that is dropped answers that it missed.

use serde_json::{Value, json};

use crate::wire;

pub struct Steer {
    request_id: Value,
    /// None once it is taken.
    text: Option<String>,
}

impl Steer {
    pub fn new(request_id: Value, text: String) -> Self {
        Self { request_id, text: Some(text) }
    }

    pub fn take(mut self) -> String {
        self.text.take().unwrap_or_default()
    }
}

impl Drop for Steer {
    fn drop(&mut self) {
        wire::send(wire::response(&self.request_id, Ok(json!({"landed": self.text.is_none()}))));
    }
}
