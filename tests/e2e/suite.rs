//! Runs the real `terret conformance` for the tests that need it.

use serde_json::Value;
pub use terret_scripted_model::conformance_aliases as aliases;
use terret_testkit::{API_KEY, command, scratch_dir};

pub struct Run {
    pub exit_code: i32,
    pub report: Value,
}

impl Run {
    pub async fn against(url: &str, second_key: &str, flags: &[&str]) -> Self {
        let directory = scratch_dir();
        let report = directory.path().join("report.json");
        let mut suite = tokio::process::Command::from(command());
        suite.args(["conformance", "--task-timeout=120", "--base-url", url]).args(flags);
        suite.arg("--json").arg(&report).env("UHP_API_KEY", API_KEY).env("UHP_SECOND_API_KEY", second_key);
        let output = suite.kill_on_drop(true).output().await.unwrap();
        // This is where it would name what it could not clean up.
        assert_eq!(String::from_utf8_lossy(&output.stderr), "");
        let report = serde_json::from_slice(&std::fs::read(report).unwrap()).unwrap();
        Self { exit_code: output.status.code().unwrap(), report }
    }

    pub fn checks(&self) -> &[Value] {
        self.report["checks"].as_array().unwrap()
    }

    #[track_caller]
    pub fn assert_all_passed(&self) {
        let others: Vec<_> = self.checks().iter().filter(|check| check["outcome"] != "pass").collect();
        assert!(others.is_empty(), "{:#}", serde_json::json!(others));
        assert_eq!((self.exit_code, &self.report["conformant"]), (0, &Value::Bool(true)));
    }
}
