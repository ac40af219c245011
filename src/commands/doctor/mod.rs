//! `terret doctor`: what would keep tasks from running, and what to do about it. It changes nothing.

mod machine;
mod server;
mod storage;

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::harness::Places;
use super::remote::Remote;
use super::remote::terminal::table;
use crate::providers::ProviderSettings;
use crate::role;

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    providers: ProviderSettings,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    stores: storage::Stores,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Tasks can run, but something is missing or could not be checked.
    Warning,
    Broken,
}

#[derive(Serialize)]
struct Finding {
    check: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    fn ok(check: impl ToString, detail: impl ToString) -> Self {
        Self { check: check.to_string(), status: Status::Ok, detail: detail.to_string(), remedy: None }
    }

    fn warning(check: impl ToString, detail: impl ToString, remedy: impl ToString) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.to_string()), ..Self::ok(check, detail) }
    }

    fn broken(check: impl ToString, detail: impl ToString, remedy: impl ToString) -> Self {
        Self::warning(check, detail, remedy).needed(true)
    }

    /// Makes a warning a failure if tasks cannot do without.
    fn needed(self, is_needed: bool) -> Self {
        if is_needed && self.status == Status::Warning {
            Self { status: Status::Broken, ..self }
        } else {
            self
        }
    }
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let findings = role::block_on(async {
            let mut findings = machine::examine(&self.places).await?;
            findings.extend(self.stores.examine(&self.places.data_dir).await);
            let has_state = self.places.data_dir.path()?.join("state").exists();
            findings.extend(server::examine(&self.remote, &self.providers, has_state).await);
            Ok(findings)
        })?;
        let is_ok = findings.iter().all(|finding| finding.status != Status::Broken);
        self.remote.show(&json!({ "ok": is_ok, "checks": findings }), |_| report(&findings))?;
        Ok(if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn report(findings: &[Finding]) -> String {
    table(findings.iter().flat_map(|Finding { check, status, detail, remedy }| {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Broken => "BROKEN",
        };
        let remedy = remedy.as_ref().map(|remedy| [String::new(), String::new(), format!("-> {remedy}")]);
        [[status.into(), check.clone(), detail.clone()]].into_iter().chain(remedy)
    }))
}
