//! Steers on their way into a turn. Each has landed when it comes back as a user's message.

use serde_json::json;

use crate::drivers::Steps;

#[derive(Default)]
pub struct Steers {
    /// The id and text of each.
    pending: Vec<(String, String)>,
    /// Until the prompt has come back, a steer could start a run ahead of it.
    turn_began: bool,
    /// Those that were sent, and that the CLI has not yet said it has queued.
    unacknowledged: usize,
}

impl Steers {
    pub fn add(&mut self, id: String, text: String, steps: &mut Steps) {
        self.pending.push((id, text));
        if self.turn_began {
            self.send_from(self.pending.len() - 1, steps);
        }
    }

    fn send_from(&mut self, index: usize, steps: &mut Steps) {
        for (id, text) in &self.pending[index..] {
            self.unacknowledged += 1;
            steps.send(json!({ "type": "steer", "id": id, "message": text }));
        }
    }

    pub fn acknowledge(&mut self, id: &str, queued: bool, steps: &mut Steps) {
        self.unacknowledged = self.unacknowledged.saturating_sub(1);
        if !queued {
            self.pending.retain(|(pending, _)| pending != id);
            steps.steered(id.to_owned(), false);
        }
    }

    pub fn hear_user(&mut self, said: &str, steps: &mut Steps) {
        if !std::mem::replace(&mut self.turn_began, true) {
            self.send_from(0, steps);
        } else if let Some(index) = self.pending.iter().position(|(_, text)| text.trim() == said.trim()) {
            steps.steered(self.pending.remove(index).0, true);
        }
    }

    /// Whether the CLI has been sent any that it has not taken.
    pub fn are_queued(&self) -> bool {
        self.turn_began && !self.pending.is_empty()
    }

    pub fn are_acknowledged(&self) -> bool {
        self.unacknowledged == 0
    }
}
