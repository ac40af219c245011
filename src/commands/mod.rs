//! One file for each subcommand, beside `cli`, which parses them, and `supervisor`, which runs some as roles.

mod admin;
mod apply;
mod approval;
mod backup;
pub mod cli;
mod completions;
mod console;
mod demo;
mod doctor;
mod eval;
mod gateway;
mod harness;
mod harness_config;
mod master_key;
mod remote;
mod run;
mod runner;
mod serve;
mod session;
mod supervisor;
mod task;

use std::process::ExitCode;

use self::cli::Invocation;

#[derive(clap::Subcommand)]
#[allow(clippy::large_enum_variant, reason = "only one is ever made")]
pub enum Subcommand {
    /// Run everything on this machine
    Serve(serve::Serve),
    /// Try Terret with no key: real Codex against a scripted model
    Demo(demo::Demo),
    /// Run a task on any UHP server
    Run(run::Run),
    /// List, read, download, share and delete a server's sessions
    Session(session::Session),
    /// Steer a server's running task, or read the evidence of one
    Task(task::Task),
    /// List, approve and deny the tool calls that a server holds
    Approval(approval::Approval),
    /// Create or replace evals, routes, schedules and workflows from YAML files
    Apply(apply::Apply),
    /// Run a server's eval, and fail if a pair has got worse than in its baseline
    Eval(eval::Eval),
    /// Install the agent CLIs here, and configure a server's harnesses
    #[command(subcommand)]
    Harness(harness::Harness),
    /// Create tenants
    #[command(subcommand)]
    Tenant(admin::Tenant),
    /// Create API keys
    #[command(subcommand)]
    Key(admin::Key),
    /// Write the database and the stored files to one file, also while Terret runs
    Backup(backup::Backup),
    /// Fill an empty database and blob store from a backup
    Restore(backup::Restore),
    /// Rotate the key that encrypts stored secrets
    #[command(subcommand)]
    MasterKey(master_key::MasterKey),
    /// Find what would keep tasks from running
    Doctor(doctor::Doctor),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Check any UHP server against the specification
    #[command(next_help_heading = crate::settings::PER_CALL)]
    Conformance(terret_conformance::Options),
    /// Run only the gateway: the API and the store
    Gateway(gateway::Gateway),
    /// Run only a runner: the agents and their sandboxes
    Runner(runner::Runner),
    /// Run only the console: the port that clients use
    Console(console::Console),
}

pub fn run(Invocation { cli, settings, file }: Invocation) -> anyhow::Result<ExitCode> {
    cli.logging.start(match &cli.command {
        Subcommand::Gateway(gateway) => Some(&gateway.traces),
        Subcommand::Runner(runner) => Some(&runner.traces),
        _ => None,
    });
    match cli.command {
        Subcommand::Serve(serve) => serve.run(&settings, file),
        Subcommand::Demo(demo) => demo.run(&settings, file),
        Subcommand::Run(run) => return run.run(),
        Subcommand::Session(session) => session.run(),
        Subcommand::Task(task) => task.run(),
        Subcommand::Approval(approval) => approval.run(),
        Subcommand::Apply(apply) => apply.run(),
        Subcommand::Eval(eval) => return eval.run(),
        Subcommand::Harness(harness) => harness.run(),
        Subcommand::Tenant(tenant) => tenant.run(),
        Subcommand::Key(key) => key.run(),
        Subcommand::Backup(backup) => backup.run(),
        Subcommand::Restore(restore) => restore.run(),
        Subcommand::MasterKey(master_key) => master_key.run(),
        Subcommand::Doctor(doctor) => return doctor.run(),
        Subcommand::Completions(completions) => completions.run(),
        Subcommand::Conformance(options) => return crate::role::block_on(terret_conformance::run(options)),
        Subcommand::Gateway(gateway) => gateway.run(),
        Subcommand::Runner(runner) => runner.run(file),
        Subcommand::Console(console) => console.run(),
    }?;
    Ok(ExitCode::SUCCESS)
}
