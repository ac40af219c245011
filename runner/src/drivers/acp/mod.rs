//! The Agent Client Protocol, version 1.

mod permission;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value, json};
use terret_protocol::fact::Channel;
use terret_protocol::response::Budget;

use super::rpc::{self, Incoming, Rpc};
use super::speech::Speech;
use super::{
    Driver, McpEndpoint, Opening, Prompt, Step, Steps, TurnEnd, blocks_as_text, text, tool_call, tool_result,
};

const UPDATE: &str = "session/update";
/// Tool calls that may be open at once; an agent that opens more is flooding.
const MAX_OPEN_CALLS: usize = 256;

/// How an agent departs from the protocol.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quirks {
    /// Text comes by this notification, and what `session/update` has of it is a repeat.
    text_from: Option<String>,
    /// A call's id begins with the tool's name and `__`, and its title stands in for its arguments.
    name_in_call_id: bool,
    /// What it puts before a trimmed piece of reasoning that has no heading.
    empty_thought_heading: Option<String>,
    /// How a thought begins that only says that a reply is being asked for again.
    retry_notice: Option<String>,
}

pub struct Acp {
    quirks: Quirks,
    rpc: Rpc<Purpose>,
    workspace: String,
    mcp_servers: Value,
    takes_images: bool,
    session: Option<String>,
    /// Updates outside a turn are history that `session/load` replays.
    in_turn: bool,
    speech: Speech,
    calls: HashMap<String, OpenCall>,
    asks_permission: bool,
    /// The ids of the permission requests that await a decision.
    undecided: Vec<Value>,
}

/// Each update of a call gives only the fields that changed.
#[derive(Default)]
struct OpenCall {
    name: String,
    title: String,
    input: Value,
    announced: bool,
    output: String,
}

enum Purpose {
    Initialize,
    New,
    Load,
    Prompt,
    Steer(String),
}

impl Acp {
    pub fn new(opening: &Opening) -> Self {
        let headers = json!([{ "name": "Authorization", "value": format!("Bearer {}", opening.token) }]);
        let server = |McpEndpoint { name, url }: &_| json!({ "type": "http", "name": name, "url": url, "headers": headers });
        Self {
            mcp_servers: opening.mcp.iter().map(server).collect(),
            quirks: opening.acp.clone(),
            takes_images: false,
            rpc: Rpc::default(),
            workspace: opening.workspace.to_owned(),
            session: opening.conversation.map(str::to_owned),
            in_turn: false,
            speech: Speech::default(),
            calls: HashMap::new(),
            asks_permission: opening.asks_permission,
            undecided: Vec::new(),
        }
    }

    fn reply(&mut self, purpose: Purpose, result: Result<&Value, String>, steps: &mut Steps) {
        match (purpose, result) {
            (Purpose::Initialize, Ok(result)) => self.open_session(&result["agentCapabilities"], steps),
            (Purpose::New, Ok(result)) => {
                let session = self.session.insert(text(&result["sessionId"]).to_owned());
                steps.push(Step::Opened(session.clone()));
            }
            (Purpose::Load, Ok(_)) => steps.push(Step::Opened(self.session.clone().unwrap_or_default())),
            (Purpose::Load, Err(_)) => steps.push(Step::ConversationLost),
            (Purpose::Prompt, result) => {
                (self.in_turn, self.speech) = (false, Speech::default());
                self.calls.clear();
                self.cancel_undecided(steps);
                steps.push(Step::TurnEnded(
                    result.map_or_else(TurnEnd::Failed, |result| turn_end(text(&result["stopReason"]))),
                ));
            }
            (Purpose::Steer(id), result) => {
                steps.push(Step::Steered { id, landed: result.is_ok_and(|result| result["landed"] == true) })
            }
            (_, Err(reason)) => steps.fail(&reason),
        }
    }

    fn open_session(&mut self, capabilities: &Value, steps: &mut Steps) {
        self.takes_images = capabilities["promptCapabilities"]["image"] == true;
        let mut params = json!({ "cwd": self.workspace, "mcpServers": self.mcp_servers });
        let Some(session) = &self.session else {
            return self.rpc.request(Purpose::New, "session/new", params, steps);
        };
        params["sessionId"] = json!(session);
        // Resuming spares the replay of the whole history.
        if capabilities["sessionCapabilities"]["resume"].is_object() {
            self.rpc.request(Purpose::Load, "session/resume", params, steps);
        } else if capabilities["loadSession"] == true {
            self.rpc.request(Purpose::Load, "session/load", params, steps);
        } else {
            steps.push(Step::ConversationLost);
        }
    }

    fn notification(&mut self, method: &str, params: &Value, steps: &mut Steps) {
        // Subagents have sessions of their own.
        if !self.in_turn || params["sessionId"].as_str() != self.session.as_deref() {
            return;
        }
        let has_text = method == self.quirks.text_from.as_deref().unwrap_or(UPDATE);
        let update = &params["update"];
        let delta = text(&update["content"]["text"]);
        let is_retry = update["_meta"]["retry"] == true
            || self.quirks.retry_notice.as_ref().is_some_and(|notice| delta.starts_with(notice));
        match text(&update["sessionUpdate"]) {
            "agent_message_chunk" if has_text => self.speech.say(Channel::Answer, delta, steps),
            "agent_thought_chunk" if has_text && is_retry => self.speech.retract(steps),
            "agent_thought_chunk" if has_text => self.think(delta, steps),
            "tool_call" | "tool_call_update" if method == UPDATE => self.tool_update(update, steps),
            _ => {}
        }
    }

    fn think(&mut self, delta: &str, steps: &mut Steps) {
        let trimmed =
            self.quirks.empty_thought_heading.as_ref().and_then(|heading| delta.strip_prefix(heading));
        let space = if trimmed.is_some() && self.speech.is_on(Channel::Reasoning) { " " } else { "" };
        self.speech.say(Channel::Reasoning, &format!("{space}{}", trimmed.unwrap_or(delta)), steps);
    }

    /// The protocol has no field for it. Most agents begin a call's first title with it.
    fn tool_name<'a>(&self, update: &'a Value) -> &'a str {
        let (source, end) = match self.quirks.name_in_call_id {
            true => (text(&update["toolCallId"]), "__"),
            false => (text(&update["title"]), ": "),
        };
        update["_meta"]["toolName"]
            .as_str()
            .unwrap_or(source.split_once(end).map_or(source, |(name, _)| name))
    }

    fn tool_update(&mut self, update: &Value, steps: &mut Steps) {
        let (id, input, status) = (&update["toolCallId"], &update["rawInput"], text(&update["status"]));
        let mut call = self.calls.remove(text(id)).unwrap_or_default();
        if call.name.is_empty() {
            self.tool_name(update).clone_into(&mut call.name);
        }
        if let Some(title) = update["title"].as_str() {
            title.clone_into(&mut call.title);
        }
        if let Some(content) = update["content"].as_array() {
            call.output = blocks_as_text(content.iter().map(|item| item.get("content").unwrap_or(item)));
        } else if call.output.is_empty() {
            call.output = raw_text(&update["rawOutput"]);
        }
        // Some agents name a call when all that they know of it is its directory.
        let has_arguments = input.as_object().is_some_and(|input| input.keys().any(|key| key != "cwd"));
        if has_arguments {
            call.input.clone_from(input);
        }
        let ended = matches!(status, "completed" | "failed");
        if !call.announced && (has_arguments || ended || status == "in_progress") {
            call.announced = true;
            self.speech.end(steps);
            let summary = self.quirks.name_in_call_id.then(|| json!({ "title": call.title }));
            steps.report(tool_call(
                id,
                &call.name,
                summary.as_ref().filter(|_| input.is_null()).unwrap_or(input),
            ));
        }
        if ended {
            steps.report(tool_result(id, call.output, status == "failed"));
        } else if self.calls.len() < MAX_OPEN_CALLS {
            call.output
                .truncate(call.output.floor_char_boundary(super::MAX_TOOL_OUTPUT_BYTES + char::MAX_LEN_UTF8));
            self.calls.insert(text(id).to_owned(), call);
        }
    }

    fn ask(&mut self, id: &Value, request: &Value, steps: &mut Steps) {
        let update = &request["toolCall"];
        let known = self.calls.get(text(&update["toolCallId"]));
        let name = known.map_or_else(|| self.tool_name(update), |call| &call.name).to_owned();
        let input = match (&update["rawInput"], known) {
            (Value::Null, Some(call)) => call.input.clone(),
            (input, _) => input.clone(),
        };
        // Some agents give a call's arguments only here.
        if known.is_some() {
            self.tool_update(&json!({ "toolCallId": update["toolCallId"], "rawInput": input }), steps);
        }
        self.undecided.push(id.clone());
        steps.ask(permission::handle(id, request), &update["toolCallId"], &name, &input);
    }

    fn cancel_undecided(&mut self, steps: &mut Steps) {
        self.undecided.drain(..).for_each(|id| permission::cancel(&id, steps));
    }
}

impl Driver for Acp {
    fn open(&mut self, steps: &mut Steps) {
        self.rpc.request(
            Purpose::Initialize,
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": {} }),
            steps,
        );
    }

    fn prompt(&mut self, Prompt { text, mut images }: Prompt, steps: &mut Steps) {
        self.in_turn = true;
        // An agent that takes no images still finds them in its workspace.
        images.retain(|_| self.takes_images);
        let images = images
            .iter()
            .map(|image| json!({ "type": "image", "mimeType": image.media_type, "data": image.base64 }));
        let prompt: Value = images.chain([json!({ "type": "text", "text": text })]).collect();
        let params = json!({ "sessionId": self.session, "prompt": prompt });
        self.rpc.request(Purpose::Prompt, "session/prompt", params, steps);
    }

    /// The protocol has no way to steer, so this method is Terret's own.
    fn steer(&mut self, id: String, text: String, steps: &mut Steps) {
        let params = json!({ "sessionId": self.session, "text": text });
        self.rpc.request(Purpose::Steer(id), "_terret/steer", params, steps);
    }

    fn decide(&mut self, handle: &Value, verdict: Result<(), &str>, steps: &mut Steps) {
        self.undecided.retain(|id| *id != handle["id"]);
        permission::decide(handle, verdict, steps);
    }

    fn interrupt(&mut self, steps: &mut Steps) {
        rpc::notify("session/cancel", json!({ "sessionId": self.session }), steps);
        self.cancel_undecided(steps);
    }

    fn receive(&mut self, message: &Value, steps: &mut Steps) {
        match self.rpc.classify(message) {
            Incoming::Reply(purpose, result) => self.reply(purpose, result, steps),
            Incoming::Notification { method, params } => self.notification(method, params, steps),
            Incoming::Request { id, method: "session/request_permission", params } => {
                match self.asks_permission {
                    true => self.ask(id, params, steps),
                    false => permission::allow(id, params, steps),
                }
            }
            Incoming::Request { id, .. } => rpc::refuse(id, steps),
            Incoming::Stray => {}
        }
    }
}

/// The text of a result that has only its tool's own shape.
fn raw_text(output: &Value) -> String {
    let inner = ["content", "result", "output", "text"].into_iter().find_map(|key| output.get(key));
    match (inner, output) {
        (Some(inner), _) => raw_text(inner),
        (None, Value::Array(parts)) => parts.iter().map(raw_text).collect::<Vec<_>>().join("\n"),
        (None, Value::String(text)) => text.clone(),
        (None, Value::Null) => String::new(),
        (None, other) => other["type"].as_str().map_or_else(|| other.to_string(), |kind| format!("[{kind}]")),
    }
}

fn turn_end(stop_reason: &str) -> TurnEnd {
    match stop_reason {
        "end_turn" => TurnEnd::Done,
        "max_tokens" => TurnEnd::OutOfBudget(Budget::MaxOutputTokens),
        "max_turn_requests" => TurnEnd::OutOfBudget(Budget::MaxSteps),
        other => TurnEnd::Failed(format!("it stopped with the reason '{other}'")),
    }
}
