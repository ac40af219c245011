//! Where a task's time went.

use std::collections::HashMap;

use serde::Serialize;
use terret_protocol::fact::Fact;
use terret_protocol::id::{ResponseId, RunnerId};
use terret_protocol::now_ms;
use terret_protocol::provider::ModelCall;
use utoipa::ToSchema;

use crate::Gateway;
use crate::error::Result;
use crate::store::attempts::{AttemptState, EarlierAttempt};
use crate::store::tasks::Task;

/// Times are Unix milliseconds.
#[derive(Serialize, ToSchema)]
#[serde(tag = "object", rename = "response.trace")]
pub struct Trace {
    id: ResponseId,
    accepted_at_ms: i64,
    /// When it left the queue.
    started_at_ms: Option<i64>,
    finished_at_ms: Option<i64>,
    /// Time on a runner, so far.
    active_ms: u64,
    /// Time in the queue, so far.
    waiting_ms: u64,
    /// A cancel has been accepted, so the task can only end `cancelled`.
    cancel_requested: bool,
    /// Each time that it was given to a runner. At most one of them ran the agent.
    attempts: Vec<Attempt>,
    model_calls: Vec<ModelCall>,
    tool_calls: Vec<ToolTiming>,
}

#[derive(Serialize, ToSchema)]
struct Attempt {
    /// From 1. It is the fencing token: only the latest attempt can write.
    number: u32,
    runner_id: RunnerId,
    state: AttemptState,
    started_at_ms: i64,
    ended_at_ms: Option<i64>,
    /// While it runs: when it is given up, unless its runner is heard from before.
    lease_expires_at_ms: Option<i64>,
}

/// A tool call, timed by when the gateway heard of it and of its result.
#[derive(Serialize, ToSchema)]
struct ToolTiming {
    call_id: String,
    name: String,
    started_at_ms: i64,
    /// Null while it has no result.
    duration_ms: Option<u64>,
    is_error: bool,
}

impl Trace {
    /// Some CLIs put a command or a path in a call's name or id.
    pub fn without_agents_words(mut self) -> Self {
        for (call, number) in self.tool_calls.iter_mut().zip(1..) {
            let kind = ["shell", "mcp"].into_iter().find(|kind| call.name.starts_with(kind));
            (call.call_id, call.name) = (u32::to_string(&number), kind.unwrap_or("other").to_owned());
        }
        self
    }
}

impl Gateway {
    async fn attempts(&self, task: &Task) -> Result<Vec<Attempt>> {
        let earlier = |(attempt, number)| {
            let EarlierAttempt { runner_id, started_at_ms, ended_at_ms, state } = attempt;
            Attempt {
                number,
                runner_id,
                state,
                started_at_ms,
                ended_at_ms: Some(ended_at_ms),
                lease_expires_at_ms: None,
            }
        };
        let mut attempts: Vec<Attempt> =
            task.earlier_attempts.iter().cloned().zip(1..).map(earlier).collect();
        if let Some((runner_id, started_at_ms)) = task.runner.clone().zip(task.attempt_started_at_ms()) {
            let (state, lease_expires_at_ms) = match task.finished_at_ms {
                Some(_) => (AttemptState::Ended, None),
                None => (
                    AttemptState::Running,
                    self.store.runner(&runner_id).await?.map(|runner| runner.lease_expires_at_ms),
                ),
            };
            let (number, ended_at_ms) = (task.attempt(), task.finished_at_ms);
            attempts.push(Attempt {
                number,
                runner_id,
                state,
                started_at_ms,
                ended_at_ms,
                lease_expires_at_ms,
            });
        }
        Ok(attempts)
    }

    pub(crate) async fn trace(&self, task: Task) -> Result<Trace> {
        let (mut model_calls, mut tool_calls, mut places) =
            (Vec::new(), Vec::<ToolTiming>::new(), HashMap::new());
        let note = |fact, at_ms| match fact {
            Fact::ModelCall(call) => model_calls.push(call),
            Fact::ToolCall { call_id, name, .. } if !places.contains_key(&call_id) => {
                places.insert(call_id.clone(), tool_calls.len());
                tool_calls.push(ToolTiming {
                    call_id,
                    name,
                    started_at_ms: at_ms,
                    duration_ms: None,
                    is_error: false,
                });
            }
            Fact::ToolResult { call_id, is_error, .. } if let Some(&place) = places.get(&call_id) => {
                let call = &mut tool_calls[place];
                (call.duration_ms, call.is_error) = (Some(at_ms.abs_diff(call.started_at_ms)), is_error);
            }
            _ => {}
        };
        self.store.each_fact(&task, note).await?;
        let (active_ms, waiting_ms) = task.times_until(now_ms());
        let attempts = self.attempts(&task).await?;
        let Task {
            id, cancel_requested, created_at_ms: accepted_at_ms, started_at_ms, finished_at_ms, ..
        } = task;
        Ok(Trace {
            id,
            accepted_at_ms,
            started_at_ms,
            finished_at_ms,
            active_ms,
            waiting_ms,
            cancel_requested,
            attempts,
            model_calls,
            tool_calls,
        })
    }
}
