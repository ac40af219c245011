//! Questions by `ask_user`, and their answers.

use serde_json::{Value, json};
use terret_testkit::{items, text};

use super::Session;
use crate::support::{answer_to, turns};

impl Session {
    /// Returns the task that gives this answer, with a script after it.
    async fn ask(&mut self, question: Value, answer: &str, script: &str) -> Value {
        let directives = format!("[[mcp:ask_user:{question}]][[say:Never said.]]");
        self.last = self.stack.api.run(self.task(directives)).await;
        assert_eq!(self.last["incomplete_details"]["reason"], "input_required", "{:#}", self.last);
        assert_eq!(items(&self.last, "input_request")[0]["prompt"], question["prompt"]);
        assert!(!text(&self.last).contains("Never said."));
        self.task(json!([answer_to(&self.last, answer)["input"][0], { "role": "user", "content": script }]))
    }

    pub async fn a_question_is_answered(&mut self) {
        let task = self
            .ask(json!({ "kind": "text", "prompt": "Which colour?" }), "Vermilion", "[[say:Red it is.]]")
            .await;
        self.last = self.stack.api.complete(task).await;
        assert_eq!((text(&self.last).as_str(), self.last["metadata"].get("warnings")), ("Red it is.", None));
        // The last is from the session's first task.
        assert!(["Vermilion", "Which colour?", "Went on."].iter().all(|words| self.model_was_told(words)));
    }

    pub async fn a_secret_is_only_a_file(&mut self) {
        const SECRET: &str = "hunter2-and-more";
        let question = json!({ "kind": "secret", "prompt": "The token?" });
        let task = self.ask(question, SECRET, "[[sh:cat ../tmp/secrets/*]]").await;
        let (api, earlier) = (&self.stack.api, self.stack.model.calls().len());
        let mut stream = api.stream(task).await;
        self.last = stream.finish().await;
        // The model learns it only from the command.
        assert!(
            !self.stack.model.calls()[earlier].body.to_string().contains(SECRET)
                && self.model_was_told(SECRET)
        );
        assert!(text(&self.last).contains("[redacted]"), "{:#}", self.last);
        let everything = json!([stream.seen, turns(api, &self.last).await, self.stack.logs()]).to_string();
        assert!(!everything.contains("hunter2"), "{everything}");
    }
}
