//! The load generator behind `cargo xtask bench`. It runs the `terret` and the stand-in agent that are beside it.

mod floors;
mod http;
mod load;
mod measures;
mod processes;
mod report;
mod server;
mod statistics;
mod task;

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit};

use crate::measures::Measure;
use crate::report::Row;

/// A measure that takes this much longer than a soak has hung.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Parser)]
#[command(about)]
struct Options {
    /// What to measure [default: all but soak; with --postgres, those that the database decides]
    measures: Vec<Measure>,
    /// Use tiny sizes, which show that a measure works and nothing more
    #[arg(long)]
    quick: bool,
    /// Use PostgreSQL and Redis in place of SQLite
    #[arg(long)]
    postgres: bool,
    /// How long the soak lasts
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    minutes: u16,
}

impl Options {
    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    fn soak(&self) -> Duration {
        Duration::from_secs(self.size(u64::from(self.minutes) * 60, 20))
    }
}

fn beside(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    ensure!(rustix::process::geteuid().is_root(), "run as root, so that sessions are isolated");
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    // Before any thread exists, so that all of them share the network.
    terret_testkit::isolate_network();
    sqlx::any::install_default_drivers();
    File::create(beside(server::LOG)?)?;

    // One thread, since the server needs the cores.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        tokio::select! {
            code = run(&options) => code,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    })
}

async fn run(options: &Options) -> Result<ExitCode> {
    let setting = report::setting(options)?;
    let (mut rows, mut failed) = (Vec::new(), false);
    for measure in Measure::chosen(options) {
        let start = Instant::now();
        let patience = if measure == Measure::Soak { PATIENCE + options.soak() } else { PATIENCE };
        match tokio::time::timeout(patience, measure.run(options)).await.context("it hung").flatten() {
            Ok(measured) => {
                eprintln!("{measure:?} took {:.0?}", start.elapsed());
                failed |= measure == Measure::Soak && measured.iter().any(Row::is_missed);
                rows.extend(measured);
            }
            Err(error) => {
                eprintln!(
                    "{measure:?} failed: {error:#}\nTerret's log is {}",
                    beside(server::LOG)?.display()
                );
                failed = true;
                rows.push(Row::failed(format!("{measure:?}")));
            }
        }
    }
    println!("{}\n{setting}", report::table(&rows));
    Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
