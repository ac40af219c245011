//! A session's secret answers: each is a private file, and is masked in all that the agent says.

use std::sync::Arc;

use terret_protocol::approval::HeldCall;
use terret_protocol::fact::{Channel, Fact, Outcome};
use terret_protocol::id::InputRequestId;
use terret_protocol::question::secret_path;
use terret_protocol::secret::Secret;
use terret_sandbox::Cell;

use super::ending::blocking;

const MASK: &str = "[redacted]";
/// This much of a secret's start is masked without the rest, which also keeps the search linear.
const TELLING_BYTES: usize = 32;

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
        spellings.sort();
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
            let shared =
                |secret: &String| rest.bytes().zip(secret.bytes()).take_while(|(a, b)| a == b).count();
            let (mut length, mut is_open) = (0, false);
            for (shared, whole) in self.spellings.iter().map(|secret| (shared(secret), secret.len())) {
                is_open |= may_go_on && shared == rest.len() && shared < whole;
                length = length.max(if shared >= whole.min(TELLING_BYTES) { shared } else { 0 });
            }
            match rest.floor_char_boundary(length) {
                _ if is_open => break,
                0 => (rest, ()) = (&rest[next.len_utf8()..], text.push(next)),
                length => (rest, ()) = (&rest[length..], text.push_str(MASK)),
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
            Fact::Steered { text, .. } => self.apply(text),
            // Some CLIs put a command in a call's name or id.
            Fact::ToolCall { call_id, name, arguments }
            | Fact::Held(HeldCall { call_id, name, arguments, .. }) => {
                [call_id, name, arguments].into_iter().for_each(|text| self.apply(text))
            }
            Fact::ToolResult { call_id, output, .. } => {
                [call_id, output].into_iter().for_each(|text| self.apply(text))
            }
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

    #[test]
    fn a_long_secret_that_was_cut_short_is_masked() {
        let mut text = format!("{}!", "k".repeat(40));
        Mask::new([&"k".repeat(50).into(), &"k".into()]).apply(&mut text);
        assert_eq!(text, "[redacted]!");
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
