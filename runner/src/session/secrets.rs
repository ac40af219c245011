//! A session's secret answers: each is a private file, and is masked in all that the agent says.

use std::sync::Arc;

use terret_protocol::fact::{Channel, Fact, Outcome};
use terret_protocol::id::InputRequestId;
use terret_protocol::question::secret_path;
use terret_protocol::secret::Secret;
use terret_sandbox::Cell;

use super::ending::blocking;

const MASK: &str = "[redacted]";

/// On every turn, since a workspace that was restored has none.
pub async fn write_files(cell: &Arc<Cell>, secrets: &[(InputRequestId, Secret)]) -> Result<(), Outcome> {
    for (question, secret) in secrets.iter().cloned() {
        let cell = cell.clone();
        let write = move || {
            Ok(cell.write_file(secret_path(&question).as_ref(), secret.expose().as_bytes(), false)?)
        };
        blocking("write a secret answer's file", write).await?;
    }
    Ok(())
}

pub struct Mask {
    /// Longest first.
    spellings: Vec<String>,
    /// The end of each channel's text, while it may be the start of a secret.
    withheld: [String; 2],
}

impl Mask {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut spellings = Vec::new();
        for secret in
            secrets.into_iter().map(|secret| secret.expose().trim()).filter(|secret| !secret.is_empty())
        {
            let json = serde_json::Value::from(secret).to_string();
            spellings.extend([
                secret.to_owned(),
                json[1..json.len() - 1].to_owned(),
                secret.replace("\r\n", "\n"),
            ]);
        }
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
        spellings.dedup();
        Self { spellings, withheld: Default::default() }
    }

    pub fn apply(&self, text: &mut String) {
        self.mask(text, false);
    }

    pub fn apply_to_outcome(&self, outcome: &mut Outcome) {
        match outcome {
            Outcome::Failed(error) => self.apply(&mut error.message),
            Outcome::Asked(question) => {
                let options =
                    question.options.iter_mut().flat_map(|option| [&mut option.id, &mut option.label]);
                options.chain([&mut question.prompt]).for_each(|text| self.apply(text));
            }
            _ => {}
        }
    }

    /// With `may_go_on`, it takes off and returns an end that more text could make a secret.
    fn mask(&self, text: &mut String, may_go_on: bool) -> String {
        if self.spellings.is_empty() {
            return String::new();
        }
        let whole = std::mem::take(text);
        let mut rest = whole.as_str();
        while let Some(next) = rest.chars().next() {
            let could_be =
                |secret: &&String| rest.starts_with(*secret) || may_go_on && secret.starts_with(rest);
            match self.spellings.iter().find(could_be) {
                Some(secret) if secret.len() > rest.len() => break,
                Some(secret) => (rest, ()) = (&rest[secret.len()..], text.push_str(MASK)),
                None => (rest, ()) = (&rest[next.len_utf8()..], text.push(next)),
            }
        }
        rest.to_owned()
    }

    /// Returns the delta that has to go before it, if any.
    pub fn hear(&mut self, fact: &mut Fact) -> Option<Fact> {
        match fact {
            _ if self.spellings.is_empty() => {}
            Fact::Delta(channel, text) => {
                text.insert_str(0, &self.withheld[*channel as usize]);
                self.withheld[*channel as usize] = self.mask(text, true);
            }
            Fact::Done(channel, None) => return self.release(*channel),
            Fact::Done(channel, Some(text)) => {
                self.withheld[*channel as usize].clear();
                self.apply(text);
            }
            Fact::Retracted => self.withheld = Default::default(),
            Fact::ToolCall { arguments: text, .. }
            | Fact::ToolResult { output: text, .. }
            | Fact::Steered { text, .. } => self.apply(text),
            Fact::Held(call) => self.apply(&mut call.arguments),
            _ => {}
        }
        None
    }

    /// For a channel whose text is over.
    pub fn release(&mut self, channel: Channel) -> Option<Fact> {
        let mut text = std::mem::take(&mut self.withheld[channel as usize]);
        self.apply(&mut text);
        (!text.is_empty()).then_some(Fact::Delta(channel, text))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_secret_is_masked_as_json_spells_it_too() {
        let mut arguments = serde_json::json!({ "command": "echo a\"b" }).to_string();
        Mask::new([&"a\"b\r\n".into()]).apply(&mut arguments);
        assert_eq!(arguments, r#"{"command":"echo [redacted]"}"#);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(29), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deltas_are_masked_like_their_whole_however_they_are_split(secret in "[xy界]{1,4}", deltas in prop::collection::vec("[xy界 ]{0,3}", 0..12)) {
            let (mut mask, mut said) = (Mask::new([&secret.as_str().into()]), String::new());
            let facts = deltas.iter().map(|delta| Fact::Delta(Channel::Answer, delta.clone()));
            for mut fact in facts.chain([Fact::Done(Channel::Answer, None)]) {
                for fact in mask.hear(&mut fact).into_iter().chain([fact]) {
                    if let Fact::Delta(_, text) = fact {
                        said += &text;
                    }
                }
            }
            prop_assert_eq!(said, deltas.concat().replace(&secret, MASK));
        }
    }
}
