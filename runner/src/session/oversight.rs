//! What people have to do with a running turn: their messages, and the tool calls that wait for them.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;
use terret_protocol::approval::{Action, ApprovalStatus, Decision, HeldCall, Policy};
use terret_protocol::fact::Fact;
use terret_protocol::id::{ApprovalId, SteerId};
use terret_protocol::link::Intervention;
use terret_protocol::response::SteerOutcome;
use terret_protocol::{now_ms, question};
use tokio::time::{Instant, sleep_until};

use super::paths;
use crate::agent::{Agent, Permission};
use crate::spool::Reporter;

const MAX_HELD_CALLS: usize = 32;

pub struct Oversight<'a> {
    reporter: &'a Reporter,
    policy: Option<&'a Policy>,
    workspace: PathBuf,

    /// Oldest first.
    held: Vec<Held>,
    steers: Vec<(SteerId, String)>,
}

struct Held {
    id: ApprovalId,
    handle: Value,
    expires: Instant,
}

impl Held {
    fn cancelled(self) -> Fact {
        Fact::Released(Decision { approval: self.id, status: ApprovalStatus::Cancelled, reason: None })
    }
}

impl<'a> Oversight<'a> {
    pub fn new(reporter: &'a Reporter, policy: Option<&'a Policy>, workspace: PathBuf) -> Self {
        Self { reporter, policy, workspace, held: Vec::new(), steers: Vec::new() }
    }

    pub fn holds_a_call(&self) -> bool {
        !self.held.is_empty()
    }

    /// A person's next word, or the expiry that stands in for it. Safe to cancel.
    pub async fn next(&mut self) -> Intervention {
        let expiry = async {
            let Some(Held { id, expires, .. }) = self.held.first() else {
                return std::future::pending().await;
            };
            sleep_until(*expires).await;
            Decision { approval: id.clone(), status: ApprovalStatus::Expired, reason: None }
        };
        tokio::select! {
            biased;
            intervention = self.reporter.next_intervention() => intervention,
            decision = expiry => Intervention::Decide(decision),
        }
    }

    pub fn pass_on(&mut self, intervention: Intervention, agent: &mut Agent) -> Option<Fact> {
        let decision = match intervention {
            Intervention::Decide(decision) => decision,
            Intervention::Steer { id, text } => {
                agent.steer(id.to_string(), text.clone());
                self.steers.push((id, text));
                return None;
            }
        };
        let held = self.held.remove(self.held.iter().position(|held| held.id == decision.approval)?);
        let refusal = match (decision.status, &decision.reason) {
            (ApprovalStatus::Approved, _) => None,
            (ApprovalStatus::Expired, _) => Some("Nobody approved this call in time.".to_owned()),
            (_, None) => Some("The user denied this call.".to_owned()),
            (_, Some(reason)) => Some(format!("The user denied this call: {reason}")),
        };
        agent.decide(&held.handle, refusal.as_deref().map_or(Ok(()), Err));
        Some(Fact::Released(decision))
    }

    pub fn steered(&mut self, id: &str, landed: bool) -> Option<Fact> {
        let (id, text) = self.steers.remove(self.steers.iter().position(|(sent, _)| sent.as_str() == id)?);
        Some(Fact::Steered {
            id,
            text,
            outcome: if landed { SteerOutcome::Landed } else { SteerOutcome::Missed },
        })
    }

    /// Answers the CLI at once, unless a person has to.
    pub fn consider(&mut self, permission: Permission, agent: &mut Agent) -> Option<Fact> {
        // The worst patterns take seconds on a long command, which other sessions must not wait for.
        let judge = |policy| tokio::task::block_in_place(|| self.judge(policy, &permission));
        let verdict = match self.policy.map(|policy| (judge(policy), policy.expires_in_seconds)) {
            None | Some((Action::Allow, _)) => Ok(()),
            Some((Action::Deny, _)) => Err("This harness's policy denies this call."),
            Some(_) if self.held.len() == MAX_HELD_CALLS => Err("Too many calls are waiting for approval."),
            Some((Action::Ask, seconds)) => {
                let (id, Permission { handle, call_id, name, arguments, .. }) =
                    (ApprovalId::generate(), permission);
                let expires = Instant::now() + Duration::from_secs(seconds.into());
                self.held.push(Held { id: id.clone(), handle, expires });
                let expires_at = now_ms() / 1000 + i64::from(seconds);
                return Some(Fact::Held(HeldCall { id, call_id, name, arguments, expires_at }));
            }
        };
        agent.decide(&permission.handle, verdict);
        None
    }

    fn judge(&self, policy: &Policy, Permission { tool, arguments, subjects, .. }: &Permission) -> Action {
        match tool.as_str() {
            "edit" | "read" => policy.judge(tool, &paths::subjects(&self.workspace, subjects)),
            _ if *tool == format!("mcp__{}__{}", question::SERVER, question::TOOL) => Action::Allow,
            _ if tool.starts_with("mcp__") => policy.judge(tool, std::slice::from_ref(arguments)),
            _ => policy.judge(tool, subjects),
        }
    }

    pub fn withdrawn(&mut self, handle: &Value) -> Option<Fact> {
        Some(self.held.remove(self.held.iter().position(|held| held.handle == *handle)?).cancelled())
    }

    /// Accounts for what was still open when the turn ended.
    pub fn conclude(&mut self) -> Vec<Fact> {
        let unanswered = |(id, text)| Fact::Steered { id, text, outcome: SteerOutcome::Unknown };
        self.held.drain(..).map(Held::cancelled).chain(self.steers.drain(..).map(unanswered)).collect()
    }
}
