//! `terret approval`: the tool calls that a Terret holds for a person.

use serde_json::json;
use terret_client::Method;

use super::remote::{NO_LIMIT, Remote, items, text};

#[derive(clap::Args)]
pub struct Approval {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the calls that wait, newest first
    List,
    /// Let a call run, once
    Approve { id: String },
    /// Refuse a call
    Deny {
        id: String,
        /// What the agent is told
        reason: Option<String>,
    },
}

impl Approval {
    pub fn run(self) -> anyhow::Result<()> {
        self.remote.with_client(async |client| {
            let (id, decision) = match &self.action {
                Action::Approve { id } => (id, json!({ "decision": "approve" })),
                Action::Deny { id, reason } => (id, json!({ "decision": "deny", "reason": reason })),
                Action::List => {
                    let pending = client.list(&["approvals"], &[("status", "pending")], NO_LIMIT).await?;
                    // Not a table, which would cut the arguments short.
                    let line = |call: &serde_json::Value| {
                        format!(
                            "{}  {} {}\n",
                            text(&call["id"]),
                            text(&call["name"]),
                            text(&call["arguments"])
                        )
                    };
                    return self
                        .remote
                        .show(&pending.into(), |pending| items(pending).iter().map(line).collect());
                }
            };
            let approval =
                client.call(Method::POST, &["approvals", id.trim(), "decision"], Some(&decision)).await?;
            self.remote.show(&approval, |approval| format!("The call is {}.\n", text(&approval["status"])))
        })
    }
}
