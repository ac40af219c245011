//! The checks that need an agent's tools or its files, against a small server that has one flaw at a time.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use super::*;

const CHECKS: &str = "T-12,T-13,T-14,B-01,B-02,B-03,B-05,B-06,B-04";

/// Each flaw, and the checks that fail with it.
const FLAWS: &[(&str, &str)] = &[
    ("", ""),
    ("overruns max_step", "T-12"),
    ("completes after asking", "T-13 T-14"),
    ("asks without a message", "T-13 T-14"),
    ("takes any answer", "T-13"),
    ("takes a second answer", "T-13"),
    ("lists the secret", "T-14"),
    ("branches from the last turn", "B-01"),
    ("marks the source", "B-02"),
    ("counts turns from 0", "B-03"),
    ("branches from a session", "B-05"),
    ("repeats branched_from", "B-06"),
    ("says session_busy", "B-04"),
];

#[derive(Default)]
struct Server {
    flaw: &'static str,
    /// A response's id is its place here, and a session's is that of its first.
    turns: Vec<Turn>,
}

#[derive(Clone, Default)]
struct Turn {
    response: Value,
    input: Value,
    files: BTreeMap<String, String>,
}

type Answer = Result<Value, (u16, &'static str)>;

impl Server {
    fn turn(&self, id: &Value) -> Option<Turn> {
        self.turns.iter().find(|turn| turn.response["id"] == *id).cloned()
    }

    fn session(&self, id: &str) -> Vec<&Turn> {
        self.turns.iter().filter(|turn| turn.response["metadata"]["session_id"] == id).collect()
    }

    fn create(&mut self, body: &Value) -> Answer {
        let (id, previous) = (self.turns.len().to_string(), &body["previous_response_id"]);
        let Turn { response: before, mut files, .. } = self.turn(previous).unwrap_or_default();
        let mut metadata = json!({"session_id": before["metadata"]["session_id"].as_str().unwrap_or(&id)});
        if body["branch"] == true && !(previous.is_null() && self.flaw == "branches from a session") {
            match before["status"].as_str() {
                None => return Err((400, "invalid_input")),
                Some("in_progress") if self.flaw == "says session_busy" => return Err((409, "session_busy")),
                Some("in_progress") => return Err((409, "branch_unavailable")),
                _ if self.flaw == "branches from the last turn" => {
                    files.clone_from(&self.turns.last().unwrap().files)
                }
                _ => {}
            }
            metadata["source"] = before["metadata"]["session_id"].clone();
            (metadata["session_id"], metadata["branched_from"]) = (json!(id), previous.clone());
        } else if self.flaw == "repeats branched_from" {
            metadata["branched_from"] = before["metadata"]["branched_from"].clone();
        }
        self.check_answer(&body["input"][0], &before)?;
        let mut response =
            json!({"id": id, "status": "completed", "previous_response_id": previous, "metadata": metadata});
        self.play(body["input"].as_str().unwrap_or_default(), &mut response, &mut files);
        self.turns.push(Turn { response: response.clone(), input: body["input"].clone(), files });
        Ok(response)
    }

    fn check_answer(&self, answer: &Value, asker: &Value) -> Result<(), (u16, &'static str)> {
        let question = &asker["output"][0];
        let is_answered = self.turns.iter().any(|turn| turn.response["previous_response_id"] == asker["id"]);
        match answer["answer"].as_str() {
            None => Ok(()),
            _ if answer["input_request_id"] != question["id"] => Err((409, "input_not_pending")),
            _ if is_answered && self.flaw != "takes a second answer" => Err((409, "input_not_pending")),
            Some("green") if self.flaw != "takes any answer" => Err((422, "input_response_invalid")),
            _ => Ok(()),
        }
    }

    fn play(&self, prompt: &str, response: &mut Value, files: &mut BTreeMap<String, String>) {
        let words: Vec<&str> = prompt.split(' ').map(|word| word.trim_matches(['.', ',', '"'])).collect();
        let (status, output) = match words[..] {
            ["Create", name, _, _, content, ..] => return drop(files.insert(name.into(), content.into())),
            ["Replace", name, _, _, content, _, _, future, ..] => {
                return files.extend([(name.into(), content.into()), (future.into(), "later".into())]);
            }
            ["Wait", ..] => ("in_progress", json!([])),
            [_, _, "uhp_steps", ..] => {
                let call = json!({"type": "function_call", "call_id": "c", "name": "fixture.uhp_steps"});
                let output = json!({"type": "function_call_output", "call_id": "c"});
                match self.flaw {
                    "overruns max_step" => ("completed", json!([call, output, call, output])),
                    _ => ("incomplete", json!([call, output])),
                }
            }
            [_, _, "ask_user", _, _, _, kind, ..] => {
                let options = json!([{"id": "red"}, {"id": "blue"}]);
                let item = json!({"type": "input_request", "id": "inreq_1", "kind": kind, "prompt": "Well?", "options": options});
                let said = if self.flaw == "asks without a message" { "" } else { "Well?" };
                response["incomplete_details"] = json!({"reason": "input_required"});
                let status = if self.flaw == "completes after asking" { "completed" } else { "incomplete" };
                (status, json!([item, {"type": "message", "content": [{"text": said}]}]))
            }
            _ => return,
        };
        (response["status"], response["output"]) = (json!(status), output);
    }

    fn read(&self, route: &[&str]) -> Value {
        match *route {
            ["uhp"] => json!({"capabilities": {"input_requests": true, "session_branching": true}}),
            ["harnesses"] => json!({"id": "new", "harnesses": [{"id": "old", "base": "b"}]}),
            ["responses", id] => self.turn(&json!(id)).unwrap().response,
            ["responses", id, "input_items"] if self.flaw == "lists the secret" => {
                self.turn(&json!(id)).unwrap().input
            }
            ["sessions", id] => {
                let (first, turn) =
                    (&self.session(id)[0].response["metadata"], u8::from(self.flaw != "counts turns from 0"));
                json!({"branched_from": {"response_id": first["branched_from"], "session_id": first["source"], "turn": turn}})
            }
            ["sessions", id, "turns"] => {
                let is_source = self.turns.iter().any(|turn| turn.response["metadata"]["source"] == id);
                json!({"turns": self.session(id).len(), "marked": is_source && self.flaw == "marks the source"})
            }
            _ => Value::Null,
        }
    }

    fn archive(&self, session: &str) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in &self.session(session).last().unwrap().files {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }
}

async fn serve(State(server): State<Arc<Mutex<Server>>>, uri: axum::http::Uri, body: String) -> Response {
    let route: Vec<&str> = uri.path().split('/').skip(3).collect();
    match route[..] {
        ["responses"] => match server.lock().create(&serde_json::from_str(&body).unwrap()) {
            Ok(response) => Json(response).into_response(),
            Err((status, code)) => {
                (StatusCode::from_u16(status).unwrap(), Json(json!({"error": {"code": code}})))
                    .into_response()
            }
        },
        ["sessions", id, "files", "archive"] => server.lock().archive(id).into_response(),
        _ => Json(server.lock().read(&route)).into_response(),
    }
}

#[tokio::test]
async fn each_flaw_fails_its_checks_and_no_others() {
    for &(flaw, failing) in FLAWS {
        let server = Arc::new(Mutex::new(Server { flaw, ..Server::default() }));
        let run = run_against(Router::new().fallback(serve).with_state(server), &["--only", CHECKS]).await;
        assert_eq!(
            ["fail", "skip", "error"].map(|outcome| run.ids(outcome)),
            [failing, "", ""],
            "{flaw}: {}",
            run.shown
        );
    }
}
