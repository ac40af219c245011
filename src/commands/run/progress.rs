//! A task as a person follows it: the answer on standard output, and all else on standard error.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use serde_json::Value;
use terret_protocol::text::one_line;

use crate::commands::remote::terminal::{note, print};
use crate::commands::remote::{items, text};

const LINE_CHARS: usize = 160;
const WARNING_CHARS: usize = 1000;
const TOOL_OUTPUT_LINES: usize = 5;
const FILES_NAMED: usize = 10;

#[derive(Default)]
pub struct Progress {
    json: bool,
    interactive: bool,
    /// The answer so far, without the breaks between its messages.
    said: String,
    /// The id of the message that is being printed.
    message: Option<String>,
    is_mid_line: bool,
    /// Reasoning whose line has not ended.
    thought: String,
    warned: HashSet<String>,
    has_reconnected: bool,
    write_error: Option<io::Error>,
}

impl Progress {
    pub fn new(json: bool, interactive: bool) -> Self {
        Self { json, interactive, ..Self::default() }
    }

    pub fn begin(&mut self, response: &Value) {
        self.note(&format!("Session {}, on {}", session_of(response), text(&response["model"])));
        self.warn_of(&response["metadata"]);
    }

    pub fn show(&mut self, event: &Value) {
        match text(&event["type"]) {
            "response.output_text.delta" => self.say(text(&event["item_id"]), text(&event["delta"])),
            "response.output_text.done" => self.end_message(),
            "response.reasoning_summary_text.delta" => self.think(text(&event["delta"])),
            "response.reasoning_summary_part.done" => self.think("\n"),
            "response.output_item.done" => self.show_item(&event["item"]),
            "error" => self.warn(text(&event["message"])),
            _ => {}
        }
    }

    fn show_item(&mut self, item: &Value) {
        match text(&item["type"]) {
            "reasoning" => self.think("\n"),
            "function_call" => {
                let call = format!("{} {}", text(&item["name"]), text(&item["arguments"]));
                self.note(&format!("> {}", one_line(&call, LINE_CHARS)));
            }
            "steer" => self.note(&format!(
                "Steer {}: {}",
                text(&item["outcome"]),
                one_line(text(&item["text"]), LINE_CHARS)
            )),
            "approval_request" if !self.interactive => {
                self.note(&held(item));
                self.note(&format!(
                    "Decide with: terret approval approve|deny {}",
                    shell_word(text(&item["id"]))
                ));
            }
            "approval_response" => self.note(&format!("The call is {}.", text(&item["outcome"]))),
            "function_call_output" => {
                let mark = if item["is_error"] == true { '!' } else { '|' };
                let mut lines = text(&item["output"]).lines();
                for line in lines.by_ref().take(TOOL_OUTPUT_LINES) {
                    self.note(&format!("  {mark} {}", one_line(line, LINE_CHARS)));
                }
                if let more @ 1.. = lines.count() {
                    self.note(&format!("  {mark} … and {more} more"));
                }
            }
            _ => {}
        }
    }

    pub fn reconnecting(&mut self, error: &terret_client::Error) {
        self.has_reconnected = true;
        self.note(&format!("Reconnecting: {error}"));
    }

    /// Prints what the stream did not bring, and tells whether standard output took everything.
    pub fn finish(&mut self, response: &Value) -> bool {
        self.think("\n");
        let whole: String = parts(response).map(|part| text(&part["text"])).collect();
        // A server may stream other text than it keeps. Then only a gap is worth repeating the answer for.
        let mut printed = match whole.starts_with(&self.said) {
            true => self.said.len(),
            false if self.has_reconnected => 0,
            false => whole.len(),
        };
        for part in parts(response).map(|part| text(&part["text"])) {
            if printed < part.len() {
                if printed == 0 {
                    self.end_message();
                }
                self.say(&self.message.clone().unwrap_or_default(), &part[printed..]);
            }
            printed = printed.saturating_sub(part.len());
        }
        self.end_message();
        if self.json {
            self.write_error = print(&format!("{response:#}\n")).err();
        }
        self.warn_of(&response["metadata"]);
        self.write_error.iter().for_each(|error| note(&format!("terret: cannot write the answer: {error}")));
        self.write_error.is_none()
    }

    fn say(&mut self, message: &str, words: &str) {
        if self.json || words.is_empty() {
            return;
        }
        if self.message.as_deref() != Some(message) {
            self.end_message();
            self.write(if self.said.is_empty() { "" } else { "\n" });
            self.message = Some(message.to_owned());
        }
        self.said.push_str(words);
        self.write(words);
    }

    fn end_message(&mut self) {
        self.message = None;
        self.write(if self.is_mid_line { "\n" } else { "" });
    }

    fn write(&mut self, words: &str) {
        if !words.is_empty() && self.write_error.is_none() {
            self.is_mid_line = !words.ends_with('\n');
            self.write_error = print(words).err();
        }
    }

    fn think(&mut self, words: &str) {
        for piece in words.split_inclusive('\n') {
            self.thought.push_str(piece);
            if piece.ends_with('\n') {
                let line = std::mem::take(&mut self.thought);
                if !line.trim().is_empty() {
                    self.note(&format!("~ {}", line.trim_end()));
                }
            }
        }
    }

    pub fn note(&mut self, line: &str) {
        if self.is_mid_line && io::stdout().is_terminal() {
            self.write("\n");
        }
        note(line);
    }

    fn warn_of(&mut self, metadata: &Value) {
        items(&metadata["warnings"]).iter().for_each(|warning| self.warn(text(&warning["message"])));
        for field in items(&metadata["ignored_fields"]) {
            self.warn(&format!("The server ignores {}.", text(field)));
        }
        if let Some(model) =
            metadata["requested_model"].as_str().filter(|_| metadata["model_fallback"] == true)
        {
            self.warn(&format!("Another model runs in place of {model}."));
        }
    }

    fn warn(&mut self, message: &str) {
        if self.warned.insert(message.to_owned()) {
            self.note(&format!("Warning: {}", one_line(message, WARNING_CHARS)));
        }
    }
}

/// Whole, since this is what a person decides on.
pub fn held(request: &Value) -> String {
    format!("Held: {} {}", text(&request["name"]), text(&request["arguments"]))
}

fn parts(response: &Value) -> impl Iterator<Item = &Value> {
    let messages = items(&response["output"]).iter().filter(|item| item["type"] == "message");
    messages.flat_map(|message| items(&message["content"]))
}

/// The files that the task made or changed, each once.
pub fn citations(response: &Value) -> Vec<&Value> {
    let mut seen = HashSet::new();
    let annotations = parts(response).flat_map(|part| items(&part["annotations"]));
    let files = annotations.filter(|annotation| annotation["type"] == "container_file_citation");
    files.filter(|file| seen.insert((text(&file["file_id"]), text(&file["filename"])))).collect()
}

fn session_of(response: &Value) -> String {
    shell_word(response["metadata"]["session_id"].as_str().unwrap_or(text(&response["id"])))
}

/// An id is shown in commands to copy.
fn shell_word(id: &str) -> String {
    match id.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        true => id.to_owned(),
        false => format!("'{}'", one_line(id, LINE_CHARS).replace('\'', r"'\''")),
    }
}

pub fn name_files(response: &Value, files: &[&Value]) {
    let named = files.iter().take(FILES_NAMED).map(|file| one_line(text(&file["filename"]), LINE_CHARS));
    let more = (files.len() > FILES_NAMED).then(|| format!("and {} more", files.len() - FILES_NAMED));
    if !files.is_empty() {
        note(&format!("Files: {}", named.chain(more).collect::<Vec<_>>().join(", ")));
        note(&format!("Save them with: terret session download {}", session_of(response)));
    }
}

pub fn sum_up(response: &Value) {
    let (error, usage) = (&response["error"], &response["usage"]);
    let ending = match text(&response["status"]) {
        "completed" => "Completed.".into(),
        "cancelled" => "Cancelled.".into(),
        "incomplete" => {
            format!(
                "Incomplete ({}).",
                response["incomplete_details"]["reason"].as_str().unwrap_or("a budget")
            )
        }
        _ => format!("Failed ({}): {}", text(&error["code"]), text(&error["message"])),
    };
    let tokens = usage["input_tokens"].as_u64().zip(usage["output_tokens"].as_u64());
    let tokens =
        tokens.map(|(input, output)| format!(" {input} tokens in, {output} out.")).unwrap_or_default();
    let cost = usage["cost_usd"].as_f64().map(|dollars| format!(" Cost ${dollars:.4}.")).unwrap_or_default();
    note(&format!("{}{tokens}{cost}", one_line(&ending, WARNING_CHARS)));
    if let Some(question) = super::input::question(response) {
        let how = if question["kind"] == "secret" { "< FILE" } else { "ANSWER" };
        return note(&format!("Answer with: terret run --answer {} {how}", session_of(response)));
    }
    if error["detail"]["reason"] != "interrupted" {
        return note(&format!("Continue with: terret run --continue {}", session_of(response)));
    }
    match text(&error["detail"]["workspace"]) {
        "kept" => note("Its files are as it left them."),
        "checkpoint" => note("Its files are back as they were last saved."),
        "lost" => note("Its files were lost."),
        _ => {}
    }
    note(&format!("Resume with: terret run --resume {}", session_of(response)));
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_id_is_never_a_command() {
        let response = serde_json::json!({ "id": "a'; b\n$(c)" });
        assert_eq!(super::session_of(&response), r"'a'\''; b $(c)'");
    }
}
