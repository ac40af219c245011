//! `terret task`: what a Terret can do with one task besides running it.

use serde_json::json;
use terret_client::Method;

use super::remote::{Remote, text};

#[derive(clap::Args)]
pub struct Task {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a message into a running task; fails unless it lands
    Steer {
        /// The response's id, or its session's
        id: String,
        message: String,
    },
    /// Print the versions, connections and hashes that a task ran with
    Provenance {
        /// The response's id, or its session's
        id: String,
    },
    /// Print a description of a task that has none of its content, for a bug report
    SupportBundle {
        /// The response's id, or its session's
        id: String,
    },
}

impl Task {
    pub fn run(self) -> anyhow::Result<()> {
        self.remote.with_client(async |client| {
            let (Action::Steer { id, .. } | Action::Provenance { id } | Action::SupportBundle { id }) =
                &self.action;
            let id = super::remote::last_response(&client, id).await?;
            let report = match &self.action {
                Action::Provenance { .. } => "provenance",
                Action::SupportBundle { .. } => "support_bundle",
                Action::Steer { message, .. } => {
                    let steer = client
                        .call_patiently(
                            Method::POST,
                            &["responses", &id, "steer"],
                            &json!({ "input": message }),
                        )
                        .await?;
                    self.remote.show(&steer, |steer| format!("{}\n", text(&steer["outcome"])))?;
                    anyhow::ensure!(
                        steer["outcome"] == "landed",
                        "the task ended before it was known to have the message"
                    );
                    return Ok(());
                }
            };
            self.remote
                .show(&client.get(&["responses", &id, report]).await?, |report| format!("{report:#}\n"))
        })
    }
}
