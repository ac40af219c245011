//! `cargo xtask chaos`: the `cluster` suite's chaos test, at full length.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::suites::CLUSTER;
use crate::workspace::Workspace;

const SOURCE: &str = "tests/e2e/main.rs";
const TEST: &str = "cluster::chaos::every_history_holds_under_random_faults";

pub fn run(tasks: u32, seed: u64) -> Result<ExitCode> {
    ensure!((CLUSTER.available)(), "{}", CLUSTER.remedy);
    let workspace = Workspace::locate()?;
    let binaries = workspace.build_tests()?;
    let binary =
        binaries.iter().find(|binary| binary.source.as_os_str() == SOURCE).context("no e2e tests")?;
    // A test program succeeds when no test has the name.
    ensure!(binary.list(&["--exact", TEST])? == [TEST], "{SOURCE} has no test named {TEST}");

    let mut test = binary.command();
    test.args(["--include-ignored", "--nocapture", "--exact", TEST]);
    test.envs((CLUSTER.prepare)(&workspace)?.variables);
    test.env("TERRET_TEST_CHAOS_TASKS", tasks.to_string()).env("TERRET_TEST_CHAOS_SEED", seed.to_string());
    Ok(if test.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
