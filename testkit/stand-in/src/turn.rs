//! Plays the directives of one prompt.

use std::str::FromStr;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, process, thread};

use serde_json::{Value, json};

use crate::session::{self, AGENT, Session, USER};
use crate::steer::Steer;
use crate::wire::{self, Error};
use crate::{mcp, shell, syntax};

const PERMISSION_OPTIONS: [&str; 4] = ["allow_once", "allow_always", "reject_once", "reject_always"];

pub struct Prompt {
    blocks: Vec<String>,
    directives: Vec<(String, String)>,
}

impl Prompt {
    pub fn new(content: &Value) -> Self {
        let blocks = content.as_array().into_iter().flatten();
        let blocks: Vec<String> = blocks.filter_map(|block| Some(block["text"].as_str()?.into())).collect();
        let (live, _) = syntax::split_quote(&blocks.join("\n"));
        let directives = syntax::directives(&live).into_iter();
        Self {
            blocks,
            directives: directives.map(|(verb, argument)| (verb.into(), argument.into())).collect(),
        }
    }

    pub fn hangs(&self) -> bool {
        self.directives.iter().any(|(verb, _)| verb == "hang")
    }
}

pub struct Tools {
    /// Whether shell and MCP calls wait for permission.
    pub ask_first: bool,
    pub mcp_servers: Value,
}

pub enum Signal {
    Cancel,
    Steer(Steer),
    Answer(Value),
    CommandFinished(io::Result<shell::Finished>),
}

/// What ends a turn before its script does.
enum Halt {
    Stop(String),
    Fail(Error),
}

impl Halt {
    fn cancelled() -> Self {
        Self::Stop("cancelled".into())
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Fail(error.into())
    }
}

pub struct Turn {
    session: Session,
    tools: Tools,
    signals: Receiver<Signal>,
    sender: Sender<Signal>,
    /// The text for the history, which leaves out what the fault directives send.
    answer: String,
    /// What is said at the end, unless a later directive speaks.
    closing: Option<String>,
    response_length: Option<usize>,
    /// The texts that were taken during a call, to be repeated at the end.
    steers: Vec<String>,
}

impl Turn {
    pub fn start(
        session: Session,
        tools: Tools,
        request_id: Value,
        prompt: Prompt,
    ) -> io::Result<Sender<Signal>> {
        let (sender, signals) = mpsc::channel();
        let turn = Self {
            session,
            tools,
            signals,
            sender: sender.clone(),
            answer: String::new(),
            closing: Some("ok".into()),
            response_length: None,
            steers: Vec::new(),
        };
        thread::Builder::new().spawn(move || turn.run(&request_id, &prompt))?;
        Ok(sender)
    }

    fn run(mut self, request_id: &Value, prompt: &Prompt) {
        let played = self.play(prompt);
        let recorded = if self.answer.is_empty() { Ok(()) } else { self.session.record(AGENT, &self.answer) };
        let reason = match played.and(recorded.map_err(Halt::from)) {
            Ok(()) => "end_turn".into(),
            Err(Halt::Stop(reason)) => reason,
            Err(Halt::Fail(error)) => return wire::send(wire::response(request_id, Err(error))),
        };
        match self.response_length {
            None => wire::send(wire::response(request_id, Ok(json!({"stopReason": reason})))),
            Some(length) => wire::send(wire::padded(length, |padding| {
                wire::response(request_id, Ok(json!({"stopReason": reason, "_meta": {"padding": padding}})))
            })),
        }
    }

    fn play(&mut self, prompt: &Prompt) -> Result<(), Halt> {
        self.session.record(USER, &prompt.blocks.join("\n"))?;
        for (verb, argument) in &prompt.directives {
            self.pause(Duration::ZERO)?;
            self.perform(verb, argument, prompt)?;
        }
        if let Some(closing) = self.closing.take() {
            self.say(&closing);
        }
        for text in std::mem::take(&mut self.steers) {
            self.say(&format!("steered: {text}"));
        }
        Ok(())
    }

    fn perform(&mut self, verb: &str, argument: &str, prompt: &Prompt) -> Result<(), Halt> {
        let malformed =
            || Halt::Fail(Error::new(wire::INVALID_PARAMS, format!("bad argument in [[{verb}:{argument}]]")));
        match verb {
            "say" => {
                self.closing = None;
                syntax::words(argument).for_each(|word| self.say(word));
            }
            "think" => syntax::words(argument)
                .for_each(|word| self.session.update(wire::chunk("agent_thought_chunk", word))),
            "stream" | "stamps" => {
                let (count, gap) = syntax::count_and_gap(argument).ok_or_else(malformed)?;
                for index in 0..count {
                    self.pause(if index == 0 { Duration::ZERO } else { gap })?;
                    self.say(&if verb == "stamps" { syntax::stamp() } else { syntax::numbered(index) });
                }
            }
            "recall" => self.recall(prompt)?,
            "echo" => prompt.blocks.iter().for_each(|block| self.say(block)),
            "sh" => self.shell(argument)?,
            "mcp" => {
                let (suffix, arguments) = argument.split_once(':').unwrap_or((argument, "{}"));
                self.mcp(suffix, serde_json::from_str(arguments).map_err(|_| malformed())?)?
            }
            "ask" => {
                let call = json!({"toolCallId": session::new_id("call"), "title": "ask", "kind": "other"});
                let (chosen, _) = self.ask(call)?;
                self.say(chosen);
            }
            "wait" | "hang" => loop {
                self.next_signal()?;
            },
            "exit" => {
                let code = number(argument).ok_or_else(malformed)?;
                eprintln!("stand-in: exiting with status {code}");
                process::exit(code);
            }
            "fail" => return Err(Halt::Fail(Error::new(wire::INTERNAL_ERROR, argument))),
            "stop" => return Err(Halt::Stop(argument.into())),
            "big" => self.big(number(argument).ok_or_else(malformed)?),
            "bigend" => self.response_length = Some(number(argument).ok_or_else(malformed)?),
            "flood" => {
                let (count, bytes) = argument.split_once(':').ok_or_else(malformed)?;
                let line = self.text_line(&"x".repeat(number(bytes).ok_or_else(malformed)?));
                for _ in 0..number::<u64>(count).ok_or_else(malformed)? {
                    self.pause(Duration::ZERO)?;
                    wire::send(&line);
                }
            }
            // No Rust string can hold half a surrogate pair, so the escape goes in after encoding.
            "half-emoji" => wire::send(self.text_line("a\u{fffd}b").replace('\u{fffd}', r"\ud83d")),
            "nul" => self.say("a\0b"),
            "garbage" => wire::send("this line is not JSON"),
            _ => {}
        }
        Ok(())
    }

    fn text_line(&mut self, text: &str) -> String {
        self.closing = None;
        wire::update(&self.session.id, wire::chunk(AGENT, text)).to_string()
    }

    fn say(&mut self, text: &str) {
        self.answer.push_str(text);
        wire::send(self.text_line(text));
    }

    fn pause(&self, duration: Duration) -> Result<(), Halt> {
        match self.signals.recv_timeout(duration) {
            Ok(Signal::Cancel) => Err(Halt::cancelled()),
            _ => Ok(()),
        }
    }

    fn next_signal(&self) -> Result<Signal, Halt> {
        self.signals
            .recv()
            .ok()
            .filter(|signal| !matches!(signal, Signal::Cancel))
            .ok_or_else(Halt::cancelled)
    }

    /// Steers land only here, while a call is held or runs.
    fn next_signal_in_call(&mut self) -> Result<Signal, Halt> {
        loop {
            match self.next_signal()? {
                Signal::Steer(steer) => {
                    let text = steer.take();
                    self.session.record(USER, &text)?;
                    self.steers.push(text);
                }
                signal => return Ok(signal),
            }
        }
    }

    fn recall(&mut self, prompt: &Prompt) -> io::Result<()> {
        let (history, latest) = (self.session.history()?, prompt.blocks.join("\n"));
        let before_latest = history.iter().take(history.len().saturating_sub(1));
        let earlier = before_latest
            .filter(|update| update["sessionUpdate"] == USER)
            .filter_map(|update| update["content"]["text"].as_str());
        self.say(&syntax::recall(earlier.chain(syntax::split_quote(&latest).1)));
        Ok(())
    }

    /// Returns the call's id.
    fn begin_call(&self, title: &str, kind: &str, input: Value) -> String {
        let id = session::new_id("call");
        self.session.update(json!({
            "sessionUpdate": "tool_call", "toolCallId": id,
            "title": title, "kind": kind, "status": "in_progress", "rawInput": input,
        }));
        id
    }

    fn shell(&mut self, command: &str) -> Result<(), Halt> {
        let (line, cwd) = (command.to_owned(), self.session.cwd.clone());
        self.call("shell", "execute", json!({"command": command}), move || shell::run(&line, &cwd))
    }

    fn mcp(&mut self, suffix: &str, arguments: Value) -> Result<(), Halt> {
        let tool = mcp::Tool::find(&self.tools.mcp_servers, suffix)?;
        self.call(&tool.name.clone(), "other", arguments.clone(), move || tool.call(&arguments))
    }

    /// A cancel leaves the work running, as some real CLIs do.
    fn call(
        &mut self,
        name: &str,
        kind: &str,
        input: Value,
        work: impl FnOnce() -> io::Result<shell::Finished> + Send + 'static,
    ) -> Result<(), Halt> {
        let id = self.begin_call(name, kind, input);
        let answer = self.tools.ask_first.then(|| self.ask(json!({"toolCallId": id}))).transpose()?;
        let finished = match answer.filter(|(chosen, _)| chosen.starts_with("reject")) {
            Some((_, reason)) => shell::Finished { output: reason, succeeded: false },
            None => {
                let sender = self.sender.clone();
                thread::Builder::new().spawn(move || _ = sender.send(Signal::CommandFinished(work())))?;
                loop {
                    if let Signal::CommandFinished(finished) = self.next_signal_in_call()? {
                        break finished?;
                    }
                }
            }
        };
        let status = if finished.succeeded { "completed" } else { "failed" };
        self.session.update(call_result(&id, status, json!({"type": "text", "text": finished.output})));
        self.closing = Some(format!("tool output: {}", finished.output));
        Ok(())
    }

    fn big(&self, length: usize) {
        let id = self.begin_call("image", "read", json!({}));
        wire::send(wire::padded(length, |data| {
            let image = json!({"type": "image", "mimeType": "image/png", "data": data});
            wire::update(&self.session.id, call_result(&id, "completed", image))
        }));
    }

    /// The kind of the chosen option, and the reason given for it.
    fn ask(&mut self, call: Value) -> Result<(&'static str, String), Halt> {
        // Ids differ from kinds, so that a client which mixes them up is found out.
        let options: Vec<_> = (PERMISSION_OPTIONS.iter().enumerate())
            .map(|(index, kind)| json!({"optionId": format!("option-{index}"), "name": kind, "kind": kind}))
            .collect();
        wire::send(json!({
            "jsonrpc": "2.0", "id": self.session.id, "method": "session/request_permission",
            "params": {"sessionId": self.session.id, "toolCall": call, "options": options},
        }));
        let answer = loop {
            if let Signal::Answer(result) = self.next_signal_in_call()? {
                break result;
            }
        };
        let outcome = &answer["outcome"];
        if outcome["outcome"] == "cancelled" {
            return Err(Halt::cancelled());
        }
        let chosen = options.iter().position(|option| option["optionId"] == outcome["optionId"]);
        let unoffered = || Halt::Fail(Error::new(wire::INVALID_PARAMS, "no offered option was chosen"));
        let reason = answer["_meta"]["reason"].as_str().unwrap_or_default();
        Ok((PERMISSION_OPTIONS[chosen.ok_or_else(unoffered)?], reason.into()))
    }
}

fn number<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn call_result(id: &str, status: &str, content: Value) -> Value {
    json!({
        "sessionUpdate": "tool_call_update", "toolCallId": id,
        "status": status, "content": [{"type": "content", "content": content}],
    })
}
