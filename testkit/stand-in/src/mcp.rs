//! Calls the tools of the MCP servers that a session was opened with, by way of `curl`.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::shell::Finished;

pub struct Tool {
    /// As `mcp__SERVER__TOOL`.
    pub name: String,
    own_name: String,
    server: Value,
}

impl Tool {
    /// The first whose name ends like this.
    pub fn find(servers: &Value, suffix: &str) -> io::Result<Self> {
        for server in list(servers) {
            for tool in list(&request(server, "tools/list", json!({}))?["result"]["tools"]) {
                let name = format!("mcp__{}__{}", text(&server["name"]), text(&tool["name"]));
                if name.ends_with(suffix) {
                    return Ok(Self { name, own_name: text(&tool["name"]).into(), server: server.clone() });
                }
            }
        }
        Err(io::Error::other(format!("no MCP tool's name ends with {suffix}")))
    }

    pub fn call(&self, arguments: &Value) -> io::Result<Finished> {
        let reply =
            request(&self.server, "tools/call", json!({"name": self.own_name, "arguments": arguments}))?;
        let (result, error) = (&reply["result"], &reply["error"]);
        let parts = list(&result["content"]).iter().map(|part| &part["text"]).chain([&error["message"]]);
        Ok(Finished {
            output: parts.map(text).collect(),
            succeeded: error.is_null() && result["isError"] != true,
        })
    }
}

fn request(server: &Value, method: &str, params: Value) -> io::Result<Value> {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let mut curl = Command::new("curl")
        .args(["-s", text(&server["url"]), "-H", "@-", "-d", &body.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    if let Some(mut headers) = curl.stdin.take() {
        writeln!(headers, "content-type: application/json\naccept: application/json, text/event-stream")?;
        for header in list(&server["headers"]) {
            writeln!(headers, "{}: {}", text(&header["name"]), text(&header["value"]))?;
        }
    }
    let output = String::from_utf8_lossy(&curl.wait_with_output()?.stdout).into_owned();
    let last_event = output.lines().rev().find_map(|line| line.strip_prefix("data:"));
    Ok(serde_json::from_str(last_event.unwrap_or(&output))?)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
