//! Answers the client's messages. Each prompt is played on its own thread, so that a cancel is heard.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::thread;

use serde_json::{Value, json};

use crate::session::Session;
use crate::steer::Steer;
use crate::turn::{Prompt, Signal, Tools, Turn};
use crate::wire::{self, Error};

#[derive(Default)]
pub struct Agent {
    sessions: HashMap<String, Session>,
    /// The latest turn of each session.
    turns: HashMap<String, Sender<Signal>>,
    hanging: bool,
    asks_permission: bool,
    mcp_servers: Value,
}

impl Agent {
    pub fn new(asks_permission: bool) -> Self {
        Self { asks_permission, ..Self::default() }
    }

    pub fn receive(&mut self, line: &str) {
        let message: Value = match serde_json::from_str(line) {
            Ok(message) => message,
            Err(error) => {
                let error = Error::new(wire::PARSE_ERROR, error.to_string());
                return wire::send(wire::response(&Value::Null, Err(error)));
            }
        };
        let params = &message["params"];
        match (message["method"].as_str(), message.get("id")) {
            (Some("session/prompt"), Some(id)) => {
                if let Err(error) = self.start_turn(id, params) {
                    wire::send(wire::response(id, Err(error)));
                }
            }
            (Some("_terret/steer"), Some(id)) => {
                let steer = Steer::new(id.clone(), params["text"].as_str().unwrap_or_default().into());
                self.signal(&params["sessionId"], Signal::Steer(steer));
            }
            (Some(method), Some(id)) => wire::send(wire::response(id, self.answer(method, params))),
            (Some("session/cancel"), None) => self.signal(&params["sessionId"], Signal::Cancel),
            // A permission request has its session's id as its own.
            (None, Some(id)) => self.signal(id, Signal::Answer(message["result"].clone())),
            _ => {}
        }
    }

    /// Called at the end of input.
    pub fn finish(self) {
        if self.hanging {
            loop {
                thread::park();
            }
        }
    }

    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, Error> {
        if let Some(servers) = params.get("mcpServers") {
            self.mcp_servers = servers.clone();
        }
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": 1,
                "agentCapabilities": {"loadSession": true},
                "agentInfo": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")},
                "authMethods": [],
            })),
            "session/new" => {
                let session = Session::create(PathBuf::from(text(params, "cwd")?))?;
                let result = json!({"sessionId": session.id});
                self.sessions.insert(session.id.clone(), session);
                Ok(result)
            }
            "session/load" => {
                let session = Session::load(text(params, "sessionId")?, PathBuf::from(text(params, "cwd")?))?;
                for update in session.history()? {
                    session.update(update);
                }
                self.sessions.insert(session.id.clone(), session);
                Ok(json!({}))
            }
            _ => Err(Error::new(wire::METHOD_NOT_FOUND, format!("no method {method}"))),
        }
    }

    fn start_turn(&mut self, request_id: &Value, params: &Value) -> Result<(), Error> {
        let id = text(params, "sessionId")?;
        let unknown = || Error::new(wire::RESOURCE_NOT_FOUND, format!("no session {id}"));
        let session = self.sessions.get(id).ok_or_else(unknown)?;
        let prompt = Prompt::new(&params["prompt"]);
        // Decided before the turn starts, so that no cancel or end of input can get in ahead of it.
        self.hanging |= prompt.hangs();
        let tools = Tools { ask_first: self.asks_permission, mcp_servers: self.mcp_servers.clone() };
        self.turns.insert(id.into(), Turn::start(session.clone(), tools, request_id.clone(), prompt)?);
        Ok(())
    }

    fn signal(&self, session_id: &Value, signal: Signal) {
        let ignored = self.hanging && matches!(signal, Signal::Cancel);
        if !ignored && let Some(turn) = session_id.as_str().and_then(|id| self.turns.get(id)) {
            // The turn may be over.
            _ = turn.send(signal);
        }
    }
}

fn text<'a>(params: &'a Value, name: &str) -> Result<&'a str, Error> {
    params[name].as_str().ok_or_else(|| Error::new(wire::INVALID_PARAMS, format!("{name} is required")))
}
