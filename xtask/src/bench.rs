//! `cargo xtask bench`: builds for release, and runs the load generator in `bench/`.

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};

use crate::workspace::{self, Workspace};
use crate::{process, suites};

const PACKAGES: [&str; 3] = ["terret", "terret-stand-in", "terret-bench"];

pub fn run(arguments: &[String]) -> Result<ExitCode> {
    // The generator would say so too, but only after a long build.
    ensure!(rustix::process::geteuid().is_root(), "run as root, so that sessions are isolated");
    let wants_postgres = arguments.iter().any(|argument| argument == "--postgres");
    let databases = if wants_postgres { suites::find_databases()? } else { Default::default() };

    let release = Workspace::locate()?.target.join("release");
    let packages = PACKAGES.map(|package| format!("--package={package}"));
    process::run(workspace::cargo().args(["build", "--release"]).args(packages))?;
    let tools = suites::install_clis(&release.join("terret"))?;

    let mut generator = Command::new(release.join("terret-bench"));
    generator.args(arguments).envs(databases.variables).envs(tools.variables);
    Ok(if generator.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
