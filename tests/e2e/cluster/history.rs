//! What a client saw of one task, and the rules that it must obey whatever was broken meanwhile.

use std::collections::HashMap;

use serde_json::Value;
use terret_testkit::{items, text};

use super::client::is_terminal;

#[derive(Clone, Default)]
pub struct History {
    /// The agent writes it to the ledger first, and with `.done` last. It appends it to a file of the
    /// session too, and prints that.
    pub name: String,
    /// What the agent says if it gets to the end.
    pub answer: String,
    /// The tasks of its session that had completed before it.
    pub predecessors: Vec<String>,
    pub kills_its_cli: bool,
    /// The status that a cancel was answered with.
    pub cancel: Option<String>,
    pub events: Vec<Value>,
    pub breaks: usize,
    /// These three are read when all is over.
    pub replay: Vec<Value>,
    pub stored: Value,
    pub attempts: Vec<Value>,
}

#[derive(Debug, PartialEq)]
pub enum Violation {
    NotOneEnding,
    GapOrRepeat,
    ReplayDiffers,
    StoredResponseDiffers,
    RanTwice,
    FalselyCompleted,
    LostSavedWork,
    CancelIgnored,
    UnexplainedEnding,
    AttemptLeftRunning,
}

impl History {
    pub fn response(&self) -> &Value {
        &self.events.last().unwrap()["response"]
    }

    pub fn status(&self) -> &str {
        self.response()["status"].as_str().unwrap_or_default()
    }

    fn violations(&self, ledger: &HashMap<&str, usize>) -> Vec<Violation> {
        let (response, completed) = (self.response(), self.status() == "completed");
        let count = |marker: &str| ledger.get(marker).copied().unwrap_or(0);
        let markers = [count(&self.name), count(&format!("{}.done", self.name))];
        let outputs = items_of(response, "function_call_output");
        let in_workspace = |name: &String| {
            let lines = outputs.iter().flat_map(|item| item["output"].as_str().unwrap().lines());
            lines.filter(|line| line == name).count()
        };
        let is_explained = match self.status() {
            "completed" => true,
            "cancelled" => self.cancel.is_some(),
            _ => response["error"]["detail"]["reason"] == "interrupted",
        };
        let endings = self.events.iter().filter(|event| is_terminal(event)).count();
        let rules = [
            (Violation::NotOneEnding, endings == 1 && self.events.last().is_some_and(is_terminal)),
            (Violation::GapOrRepeat, self.events.iter().zip(0..).all(|(it, at)| it["sequence_number"] == at)),
            (Violation::ReplayDiffers, self.replay == self.events),
            (Violation::StoredResponseDiffers, self.stored == *response),
            (Violation::RanTwice, markers.iter().all(|&count| count <= 1)),
            (
                Violation::FalselyCompleted,
                !completed || (!markers.contains(&0) && !self.kills_its_cli && text(response) == self.answer),
            ),
            (
                Violation::LostSavedWork,
                !completed || self.predecessors.iter().all(|name| in_workspace(name) == 1),
            ),
            (
                Violation::CancelIgnored,
                self.cancel.as_deref().is_none_or(|answered| match answered {
                    "queued" | "in_progress" => self.status() == "cancelled",
                    ended => self.status() == ended,
                }),
            ),
            (Violation::UnexplainedEnding, is_explained),
            (
                Violation::AttemptLeftRunning,
                self.attempts.iter().all(|attempt| attempt["state"] != "running"),
            ),
        ];
        rules.into_iter().filter(|(_, holds)| !holds).map(|(violation, _)| violation).collect()
    }
}

fn items_of<'a>(response: &'a Value, kind: &str) -> Vec<&'a Value> {
    if response.is_null() { Vec::new() } else { items(response, kind) }
}

fn violations<'a>(histories: &'a [History], markers: &[String]) -> Vec<(&'a History, Violation)> {
    let mut ledger = HashMap::new();
    markers.iter().for_each(|marker| *ledger.entry(marker.as_str()).or_default() += 1);
    let of = |history: &'a History| history.violations(&ledger).into_iter().map(move |it| (history, it));
    histories.iter().flat_map(of).collect()
}

#[track_caller]
pub fn assert_sound(histories: &[History], markers: &[String]) {
    let found = violations(histories, markers);
    for (history, violation) in found.iter().take(10) {
        let History { name, cancel, attempts, .. } = history;
        eprintln!("{name}: {violation:?}\n  {}\n  cancel: {cancel:?}, {attempts:?}", history.response());
    }
    assert!(found.is_empty(), "{} violations in {} histories", found.len(), histories.len());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Violation::*;
    use super::*;

    fn ending_as(status: &str, reason: Option<&str>) -> History {
        let output = json!([
            { "type": "function_call_output", "output": "earlier\nt\n" },
            { "type": "message", "content": [{ "text": "answer" }] },
        ]);
        let stored =
            json!({ "status": status, "output": output, "error": { "detail": { "reason": reason } } });
        let events = vec![
            json!({ "type": "response.created", "sequence_number": 0 }),
            json!({ "type": "response.output_text.delta", "sequence_number": 1, "delta": "answer" }),
            json!({ "type": format!("response.{status}"), "sequence_number": 2, "response": stored }),
        ];
        History {
            name: "t".into(),
            answer: "answer".into(),
            predecessors: vec!["earlier".into()],
            replay: events.clone(),
            attempts: vec![json!({ "state": "ended" })],
            events,
            stored,
            ..History::default()
        }
    }

    fn found(history: History, markers: &[&str]) -> Vec<Violation> {
        let markers: Vec<_> = markers.iter().map(|marker| marker.to_string()).collect();
        violations(&[history], &markers).into_iter().map(|(_, violation)| violation).collect()
    }

    fn doctored(change: impl FnOnce(&mut History)) -> Vec<Violation> {
        let mut history = ending_as("completed", None);
        change(&mut history);
        found(history, &["t", "t.done"])
    }

    /// The same change to what was seen and to the replay.
    fn doctored_log(change: impl Fn(&mut Vec<Value>)) -> Vec<Violation> {
        doctored(|history| [&mut history.events, &mut history.replay].into_iter().for_each(change))
    }

    #[test]
    fn honest_histories_pass() {
        assert_eq!(doctored(|_| {}), []);
        assert_eq!(doctored(|history| history.cancel = Some("completed".into())), []);
        assert_eq!(found(ending_as("failed", Some("interrupted")), &["t"]), []);
        let cancelled = History { cancel: Some("in_progress".into()), ..ending_as("cancelled", None) };
        assert_eq!(found(cancelled, &[]), []);
    }

    #[test]
    fn a_doctored_stream_is_caught() {
        assert_eq!(doctored_log(|events| _ = events.remove(1)), [GapOrRepeat]);
        assert_eq!(doctored_log(|events| _ = events.remove(0)), [GapOrRepeat]);
        assert_eq!(doctored_log(|events| events.insert(1, events[1].clone())), [GapOrRepeat]);
        assert_eq!(doctored_log(|events| events[1]["type"] = "response.failed".into()), [NotOneEnding]);
        assert!(doctored_log(|events| _ = events.pop()).contains(&NotOneEnding));
        assert_eq!(doctored(|history| history.replay[1]["delta"] = "other".into()), [ReplayDiffers]);
        assert_eq!(doctored(|history| history.stored["status"] = "failed".into()), [StoredResponseDiffers]);
    }

    #[test]
    fn work_that_was_repeated_skipped_or_lost_is_caught() {
        assert_eq!(found(ending_as("completed", None), &["t", "t", "t.done"]), [RanTwice]);
        assert_eq!(found(ending_as("failed", Some("interrupted")), &["t", "t"]), [RanTwice]);
        assert_eq!(found(ending_as("completed", None), &["t"]), [FalselyCompleted]);
        assert_eq!(doctored(|history| history.answer += " and more"), [FalselyCompleted]);
        assert_eq!(doctored(|history| history.kills_its_cli = true), [FalselyCompleted]);
        assert_eq!(doctored(|history| history.predecessors.push("gone".into())), [LostSavedWork]);
    }

    #[test]
    fn a_wrong_ending_is_caught() {
        assert_eq!(doctored(|history| history.cancel = Some("in_progress".into())), [CancelIgnored]);
        assert_eq!(found(ending_as("cancelled", None), &["t"]), [UnexplainedEnding]);
        assert_eq!(found(ending_as("failed", Some("runner_error")), &["t"]), [UnexplainedEnding]);
        assert_eq!(doctored(|history| history.attempts[0]["state"] = "running".into()), [AttemptLeftRunning]);
    }
}
