//! Messages sent into a running turn.

use serde_json::{Value, json};
use terret_testkit::{Answer, Api, items};

use super::Session;
use crate::real_cli::support::rows::Column::Steer;
use crate::support::decide;

impl Session {
    async fn steer(&self, running: &Value, input: &str) -> Answer {
        self.stack
            .api
            .post(&Api::path(running, "/steer"), json!({ "input": input, "background": true }))
            .await
    }

    fn landed(&self) -> Vec<bool> {
        items(&self.last, "steer").iter().map(|steer| steer["outcome"] == "landed").collect()
    }

    /// The runner gets a task's steers and decisions in order, so these come before the command has run.
    pub async fn a_steer_lands_or_is_refused(&mut self) {
        let (stream, running, held) = self.until_held("[[sh:ls]]").await;
        let texts = ["/help me use tabs 界", "And be brief."];
        for text in texts {
            match self.steer(&running, text).await {
                answer if self.row.can(Steer) => answer.ok(),
                answer => answer.refused(422, "terret_unsupported_feature"),
            };
        }
        decide(&self.stack.api, &held, json!({ "decision": "approve" })).await.ok();
        self.finish(stream).await;
        let can = self.row.can(Steer);
        assert_eq!(self.landed(), if can { &[true, true][..] } else { &[] }, "{:#}", self.last);
        assert_eq!(texts.map(|text| self.model_was_told(text)), [can; 2]);
    }

    /// During the last reply, where a CLI may take it, start another turn with it or leave it.
    pub async fn a_late_steer_is_told_truly(&mut self) {
        const LATE: &str = "One more thing.";
        if !self.row.can(Steer) {
            return;
        }
        let mut stream = self.stack.api.stream(self.task("[[say:Nearly ]][[gate:late]][[say:done.]]")).await;
        let running = stream.created().await;
        stream.until("response.output_text.delta").await;
        self.steer(&running, LATE).await.ok();
        self.stack.model.open_gate("late");
        self.finish(stream).await;
        let landed = self.landed() == [true];
        assert_eq!(self.model_was_told(LATE), landed, "{:#}", self.last);

        self.last = self.stack.api.complete(self.task("[[say:Next.]]")).await;
        assert_eq!((terret_testkit::text(&self.last).as_str(), self.model_was_told(LATE)), ("Next.", landed));
    }
}
