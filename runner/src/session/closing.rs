//! A turn's answer: the messages since its last tool call.

use terret_protocol::fact::{Channel, Fact};

pub const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Closing {
    finished: Vec<String>,
    open: String,
    bytes: usize,
}

impl Closing {
    pub fn hear(&mut self, fact: &Fact) {
        match fact {
            Fact::ToolCall { .. } => *self = Self::default(),
            _ if self.bytes > MAX_ANSWER_BYTES => {}
            Fact::Delta(Channel::Answer, delta) => {
                self.bytes += delta.len();
                self.open.push_str(delta);
            }
            Fact::Done(Channel::Answer, whole) => {
                let streamed = std::mem::take(&mut self.open);
                self.bytes -= streamed.len();
                let message = whole.clone().unwrap_or(streamed);
                self.bytes += message.len();
                self.finished.extend(Some(message).filter(|message| !message.is_empty()));
            }
            Fact::Retracted => self.bytes -= std::mem::take(&mut self.open).len(),
            _ => {}
        }
    }

    /// None if they are too long.
    pub fn into_messages(mut self) -> Option<Vec<String>> {
        self.hear(&Fact::Done(Channel::Answer, None));
        (self.bytes <= MAX_ANSWER_BYTES).then_some(self.finished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(facts: &[Fact]) -> Option<Vec<String>> {
        let mut closing = Closing::default();
        facts.iter().for_each(|fact| closing.hear(fact));
        closing.into_messages()
    }

    #[test]
    fn the_closing_messages_are_those_that_stand_after_the_last_call() {
        let delta = |text: &str| Fact::Delta(Channel::Answer, text.into());
        let call = Fact::ToolCall { call_id: "1".into(), name: "sh".into(), arguments: String::new() };
        let flood = delta(&"x".repeat(MAX_ANSWER_BYTES + 1));
        let done = Fact::Done(Channel::Answer, Some("One.".into()));
        let turn = [flood.clone(), call, delta("On"), done, delta("Tw"), Fact::Retracted, delta("Two.")];
        assert_eq!(messages(&turn).unwrap(), ["One.", "Two."]);
        assert_eq!(messages(&[flood, delta("x")]), None);
    }
}
