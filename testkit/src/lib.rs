//! Starts real Terret stacks for tests. Everything here panics rather than returning an error.

mod api;
pub mod archives;
mod beacon;
mod cluster;
mod contract;
mod fault_proxy;
mod ledger;
mod logs;
mod mounts;
mod network;
mod package_index;
mod postgres;
mod process;
mod relay;
pub mod services;
mod stack;
mod volume;

use std::time::Duration;

pub use api::{Answer, Api, Stream, items, text};
pub use beacon::{Beacon, Caller};
pub use cluster::{Cluster, Gateway, RUNNER_TOKEN, Runner};
pub use contract::{check_exchange, description};
pub use fault_proxy::{Fault, FaultProxy};
pub use ledger::Ledger;
pub use network::{is_listening, isolate_network, reserve_port};
pub use package_index::PackageIndex;
pub use postgres::{fresh_postgres_url, run_sql};
pub use process::Process;
pub use relay::{Cut, Relay};
pub use stack::{API_KEY, Builder, PROVIDER_KEY, Stack, command, is_alive, scratch_dir, signal, sqlite_url};
pub use volume::Volume;

/// How long a test waits for something that should happen, before it fails instead of hanging.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn within_patience<T>(what: &str, event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For a change that nothing announces: looks until `look` finds something.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    within_patience(what, async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    })
    .await
}

/// The directive that has the stand-in agent make one model call, with this prompt, and print the reply.
pub fn model_call(prompt: &str) -> String {
    let body = format!(r#"{{\"model\":\"$MODEL\",\"input\":\"{}\"}}"#, prompt.replace("]]", r"]\\u005d"));
    format!(r#"[[sh:curl -s "$BROKER/v1/responses" -H "Authorization: Bearer $TOKEN" -d "{body}"]]"#)
}

/// A variable that `cargo xtask test` sets for a suite.
pub fn suite_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this test with `cargo xtask test`"))
}
