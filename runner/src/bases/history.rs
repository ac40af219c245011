//! How a CLI's own record of a conversation, one JSON object a line, shows that a turn has finished.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

/// Each pattern is an object, and matches a line that has at least its fields.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HistoryFormat {
    /// Beneath the session's home. It holds, at any depth, a file whose name ends in the conversation's id.
    pub directory: PathBuf,
    /// A prompt or a tool's result, after which the model has more to say.
    input: Vec<Value>,
    reply: Value,
    /// A JSON pointer to a reply's list of blocks, of which those with a `text` count.
    content: String,
    /// The line that ends a turn that went well. It may be a reply too.
    finished: Value,
}

impl HistoryFormat {
    /// The closing messages, if what was written since a prompt was given ends with its turn finished.
    pub fn answer(&self, written: &[u8]) -> Option<Vec<String>> {
        // None before the prompt, since the turn before may have been written down late.
        let (mut messages, mut finished) = (None::<Vec<String>>, false);
        for line in written.strip_suffix(b"\n")?.split(|&byte| byte == b'\n') {
            let Ok(line) = serde_json::from_slice::<Value>(line) else {
                messages = None;
                continue;
            };
            if self.input.iter().any(|pattern| matches(pattern, &line)) {
                (messages, finished) = (Some(Vec::new()), false);
            } else if let Some(messages) = messages.as_mut().filter(|_| matches(&self.reply, &line)) {
                finished = false;
                let blocks = line.pointer(&self.content).and_then(Value::as_array).into_iter().flatten();
                messages.extend(blocks.filter_map(|block| block["text"].as_str()).map(str::to_owned));
            }
            finished |= matches(&self.finished, &line);
        }
        messages.filter(|messages| finished && messages.iter().any(|message| !message.is_empty()))
    }
}

fn matches(pattern: &Value, value: &Value) -> bool {
    match pattern {
        Value::Object(fields) => fields.iter().all(|(name, field)| matches(field, &value[name])),
        _ => pattern == value,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const FORMAT: &str = "directory = 'd'\ninput = [{ by = 'user' }]\nreply = { by = 'model' }
        content = '/blocks'\nfinished.stop.why = 'end'";
    const PROMPT: &str = r#"{"by":"user"}"#;
    const CALL: &str = r#"{"by":"model","blocks":[{"text":"Working."}],"stop":{"why":"tool"}}"#;
    const ANSWER: &str =
        r#"{"by":"model","blocks":[{"thinking":"hm"},{"text":"Done."}],"stop":{"why":"end"}}"#;
    const ASIDE: &str = r#"["title"]"#;

    fn answer(written: &str) -> Option<Vec<String>> {
        toml::from_str::<HistoryFormat>(FORMAT).unwrap().answer(written.as_bytes())
    }

    #[test]
    fn only_a_whole_turn_has_an_answer() {
        let turn = format!("{ANSWER}\n{PROMPT}\n{CALL}\n{PROMPT}\n{ANSWER}\n");
        assert_eq!(answer(&turn), Some(vec!["Done.".into()]));
        assert!((0..turn.len()).all(|written| answer(&turn[..written]).is_none()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_answer_is_the_last_thing_said_and_follows_an_input_with_no_damage_between(
            lines in prop::collection::vec(prop::sample::select(vec![PROMPT, CALL, ANSWER, ASIDE, "{\"by\":"]), 1..8),
        ) {
            let since_input = lines.iter().rposition(|line| *line == PROMPT).map(|at| &lines[at..]);
            let finished = since_input.is_some_and(|lines| {
                !lines.contains(&"{\"by\":") && lines.iter().rfind(|line| **line != ASIDE) == Some(&ANSWER)
            });
            prop_assert_eq!(answer(&(lines.join("\n") + "\n")).is_some(), finished);
        }
    }
}
