//! What an agent asks a person, which ends its turn.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::id::InputRequestId;

/// The broker's own MCP server, and its one tool.
pub const SERVER: &str = "terret";
pub const TOOL: &str = "ask_user";
const MAX_PROMPT_CHARS: usize = 4000;
const MAX_OPTIONS: usize = 32;
const MAX_OPTION_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Question {
    pub id: InputRequestId,
    pub kind: QuestionKind,
    pub prompt: String,
    /// A `confirm` without them takes `yes` or `no`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<QuestionOption>,
    /// Unix seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QuestionKind {
    Choice,
    Confirm,
    FreeText,
    Secret,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct QuestionOption {
    pub id: String,
    pub label: String,
}

#[derive(Deserialize)]
struct Arguments {
    kind: QuestionKind,
    prompt: String,
    options: Option<Vec<QuestionOption>>,
    expires_in_seconds: Option<u32>,
}

/// As MCP lists it.
pub fn tool() -> Value {
    let text = json!({ "type": "string" });
    let option =
        json!({ "type": "object", "properties": { "id": text, "label": text }, "required": ["id", "label"] });
    json!({
        "name": TOOL,
        "description": "Ask the user one question, when you cannot go on without the answer. This ends your turn, and the \
                        answer comes as the next message. Ask for passwords and tokens as a secret, never in prose.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "kind": { "type": "string", "enum": ["choice", "confirm", "free_text", "secret"] },
                "prompt": { "type": "string", "description": "The question." },
                "options": { "type": "array", "items": option, "description": "Two or more, for a choice." },
                "expires_in_seconds": { "type": "integer", "description": "Only if a late answer would be of no use." },
            },
            "required": ["kind", "prompt"],
        },
    })
}

/// Where the answer to a secret question is, in the session's directory. No checkpoint holds `tmp`.
pub fn secret_path(question: &InputRequestId) -> String {
    format!("tmp/secrets/{question}")
}

impl Question {
    /// From the tool's arguments. An error is for the model to read.
    pub fn asked(arguments: &Value, now: i64) -> Result<Self, String> {
        let Arguments { kind, prompt, options, expires_in_seconds } =
            Arguments::deserialize(arguments).map_err(|error| error.to_string())?;
        let cut = |text: &str, chars| text.trim().chars().take(chars).collect::<String>();
        let options = options.filter(|_| matches!(kind, QuestionKind::Choice | QuestionKind::Confirm));
        let shorten = |QuestionOption { id, label }| QuestionOption {
            id: cut(&id, MAX_OPTION_CHARS),
            label: cut(&label, MAX_OPTION_CHARS),
        };
        let options: Vec<_> = options.into_iter().flatten().map(shorten).collect();
        let ids: HashSet<&str> = options.iter().map(|option| option.id.as_str()).collect();
        let problem = match options.len() {
            _ if prompt.trim().is_empty() => "the prompt is empty".into(),
            0 | 1 if kind == QuestionKind::Choice => "a choice needs at least two options".into(),
            count if count > MAX_OPTIONS => format!("a question may have {MAX_OPTIONS} options"),
            count if ids.len() < count || ids.contains("") => "each option needs an id of its own".into(),
            _ => {
                // Models fill in optional numbers with 0.
                let expires_at =
                    expires_in_seconds.filter(|&seconds| seconds > 0).map(|seconds| now + i64::from(seconds));
                let (id, prompt) = (InputRequestId::generate(), cut(&prompt, MAX_PROMPT_CHARS));
                return Ok(Self { id, kind, prompt, options, expires_at });
            }
        };
        Err(problem)
    }

    /// The only answers that fit, or None if any text does.
    pub fn allowed_answers(&self) -> Option<Vec<&str>> {
        match self.kind {
            QuestionKind::FreeText | QuestionKind::Secret => None,
            _ if self.options.is_empty() => Some(vec!["yes", "no"]),
            _ => Some(self.options.iter().map(|option| option.id.as_str()).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_cut_to_size_or_refused_with_the_reason() {
        let option = |id| json!({ "id": id, "label": id });
        for (arguments, reason) in [
            (json!({ "kind": "riddle", "prompt": "?" }), "free_text"),
            (json!({ "kind": "confirm", "prompt": " " }), "empty"),
            (json!({ "kind": "choice", "prompt": "?", "options": [option("a")] }), "two options"),
            (
                json!({ "kind": "choice", "prompt": "?", "options": [option("a"), option("a ")] }),
                "of its own",
            ),
            (json!({ "kind": "choice", "prompt": "?", "options": vec![option("a"); 33] }), "32 options"),
        ] {
            assert!(Question::asked(&arguments, 0).unwrap_err().contains(reason), "{arguments}");
        }
        let long = json!({ "kind": "secret", "prompt": "界".repeat(5000), "options": [option("a")], "expires_in_seconds": 5 });
        let Question { prompt, options, expires_at, .. } = Question::asked(&long, 10).unwrap();
        assert_eq!((prompt.chars().count(), options, expires_at), (MAX_PROMPT_CHARS, vec![], Some(15)));
    }
}
