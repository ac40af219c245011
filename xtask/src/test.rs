//! `cargo xtask test`.

use std::collections::HashMap;
use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result};

use crate::plan::{self, Test};
use crate::report::{Counts, Outcome, Report};
use crate::suites::{ALL_HARNESSES, SUITES, Setup};
use crate::workspace::{self, TestBinary, Workspace};

pub fn run(filter: &str, all_harnesses: bool) -> Result<ExitCode> {
    let workspace = Workspace::locate()?;
    let binaries = workspace.build_tests()?;
    let modules: Vec<_> = SUITES.iter().map(|suite| suite.module).collect();
    let mut plan = plan::plan(list(&binaries)?, &modules, filter);
    plan.groups.retain(|needs, _| all_harnesses || !needs.contains(&ALL_HARNESSES));

    let mut rows = Vec::new();
    let mut setups = HashMap::new();
    for (needs, tests) in &plan.groups {
        let name = if needs.is_empty() { "plain".into() } else { needs.join(" + ") };
        println!("\n== {name}");
        let outcome = run_group(needs, tests, &binaries, &workspace, &mut setups);
        rows.push((name, outcome.unwrap_or_else(|error| Outcome::Broken(format!("{error:#}")))));
    }
    drop(setups);
    if workspace.has_doc_tests {
        let counts = run_doc_tests(filter)?;
        rows.extend((counts != Counts::default()).then(|| ("doc".into(), Outcome::Ran(counts))));
    }

    for Test { binary, name, .. } in &plan.strays {
        let reason = format!("{name} in {} is ignored", binaries[*binary].source.display());
        rows.push(("no suite".into(), Outcome::Broken(reason)));
    }
    if filter.is_empty() {
        let empty = |suite| Outcome::Broken(format!("no ignored test is in a module named {suite}"));
        rows.extend(plan.empty_suites.iter().map(|suite| (suite.to_string(), empty(suite))));
    } else if rows.is_empty() {
        rows.push(("filter".into(), Outcome::Broken(format!("no test's name contains {filter}"))));
    }

    let report = Report { rows, strict: env::var_os("CI").is_some_and(|value| value == "true") };
    println!("\n{report}");
    Ok(if report.total().failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn list(binaries: &[TestBinary]) -> Result<Vec<Test>> {
    let mut tests = Vec::new();
    for (index, binary) in binaries.iter().enumerate() {
        let ignored = binary.list(&["--ignored"])?;
        let test = |name| Test { binary: index, ignored: ignored.contains(&name), name };
        tests.extend(binary.list(&[])?.into_iter().map(test));
    }
    Ok(tests)
}

/// `setups` keeps each suite that has been prepared, for the groups that follow.
fn run_group(
    needs: &[&str],
    tests: &[Test],
    binaries: &[TestBinary],
    workspace: &Workspace,
    setups: &mut HashMap<&str, Result<Setup>>,
) -> Result<Outcome> {
    let suites = SUITES.iter().filter(|suite| needs.contains(&suite.module));
    let remedies: Vec<_> =
        suites.clone().filter(|suite| !(suite.available)()).map(|suite| suite.remedy).collect();
    if !remedies.is_empty() {
        return Ok(Outcome::NotRun { tests: tests.len(), remedy: remedies.join("; ") });
    }
    let mut variables = Vec::new();
    for suite in suites {
        match setups.entry(suite.module).or_insert_with(|| (suite.prepare)(workspace)) {
            Ok(setup) => variables.extend(setup.variables.clone()),
            Err(error) => return Ok(Outcome::Broken(format!("cannot prepare {}: {error:#}", suite.module))),
        }
    }

    let mut counts = Vec::new();
    for tests in tests.chunk_by(|a, b| a.binary == b.binary) {
        let binary = &binaries[tests[0].binary];
        println!("\n-- {}", binary.source.display());
        let mut command = binary.command();
        command.args(["--include-ignored", "--exact"]).args(tests.iter().map(|test| &test.name));
        let (results, succeeded) = relay(command.envs(variables.clone()))?;
        // Earlier results are those of tests that ran the binary again. One that crashed vouches for nothing.
        let result = results.last().filter(|result| succeeded || result.failed > 0);
        let passed = result.map_or(0, |result| result.passed.min(tests.len()));
        counts.push(Counts { passed, failed: tests.len() - passed });
    }
    Ok(Outcome::Ran(counts.into_iter().sum()))
}

fn run_doc_tests(filter: &str) -> Result<Counts> {
    let arguments = ["test", "--workspace", "--doc", "--no-fail-fast", filter];
    let (results, succeeded) = relay(workspace::cargo().args(arguments))?;
    let Counts { passed, failed } = results.into_iter().sum();
    Ok(Counts { passed, failed: failed.max(usize::from(!succeeded)) })
}

/// Shows a command's output as it comes. Returns the results in it, and whether the command succeeded.
fn relay(command: &mut Command) -> Result<(Vec<Counts>, bool)> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut results = Vec::new();
    for line in BufReader::new(child.stdout.take().context("no stdout")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        writeln!(io::stdout(), "{line}")?;
        results.extend(Counts::parse(&line));
    }
    let status = child.wait()?;
    if !status.success() {
        eprintln!("{} failed ({status})", command.get_program().display());
    }
    Ok((results, status.success()))
}
