//! Lines that are typed while a task runs: decisions on the calls that it holds, and steers.

use std::collections::VecDeque;

use serde_json::{Value, json};
use terret_client::{Client, Method};
use tokio::sync::mpsc;

use crate::commands::remote::terminal::note;
use crate::commands::remote::text;

pub struct Keyboard {
    lines: mpsc::Receiver<String>,
    /// The ids of the calls that are held, oldest first.
    held: VecDeque<String>,
}

impl Keyboard {
    pub fn new(is_read: bool) -> Self {
        let (sender, lines) = mpsc::channel(1);
        if is_read {
            // Not the runtime's thread, which it would wait for on its way out.
            std::thread::spawn(move || {
                std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
            });
        }
        Self { lines, held: VecDeque::new() }
    }

    /// None once there can be no more. Safe to cancel.
    pub async fn line(&mut self) -> Option<String> {
        self.lines.recv().await
    }

    pub fn see(&mut self, event: &Value) {
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("response.output_item.done", "approval_request") => {
                self.held.push_back(text(&item["id"]).to_owned())
            }
            (_, "approval_response") => self.held.retain(|id| item["approval_id"] != *id),
            _ => {}
        }
    }

    pub async fn act(&mut self, line: &str, client: &Client, task: &str) {
        let line = line.trim();
        let (word, reason) = line.split_once(' ').unwrap_or((line, ""));
        let (route, body) = match (self.held.front().map(String::as_str), word.to_lowercase().as_str()) {
            (None, "") => return,
            (None, _) => (["responses", task, "steer"], json!({ "input": line, "background": true })),
            (Some(id), "y" | "yes") => (["approvals", id, "decision"], json!({ "decision": "approve" })),
            (Some(id), "n" | "no") => {
                (["approvals", id, "decision"], json!({ "decision": "deny", "reason": reason }))
            }
            (Some(_), _) => return note("A call is held: type y, or n and any reason."),
        };
        match client.call(Method::POST, &route, Some(&body)).await {
            Ok(answer) if answer["object"] == "approval" => _ = self.held.pop_front(),
            Ok(steer) if steer["outcome"] == "missed" => note("That came too late: the task has ended."),
            Ok(_) => {}
            Err(error) => note(&format!("terret: {:#}", anyhow::Error::from(error))),
        }
    }
}
