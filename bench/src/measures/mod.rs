//! The measures. Each starts a Terret of its own, so that none inherits another's data or memory.

mod broker;
mod idle;
mod listing;
mod reads;
mod real_cli;
mod scaling;
mod soak;
mod streams;
mod tasks;
mod workspace;

use anyhow::Result;
use clap::ValueEnum;

use crate::Options;
use crate::report::Row;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Measure {
    /// A follow-up on Claude Code, against a bare live process
    FollowUp,
    /// First turns on Claude Code and Codex, against bare cold starts
    FirstTurn,
    /// The delay of a delta from the agent to the client
    Delay,
    /// The delay that the broker adds to a large model call
    Broker,
    /// One task alone, against the bare agent and bare commits
    Task,
    /// New-session tasks a second, and the CPU of each
    Throughput,
    /// Events a second on one stream
    Events,
    /// From a cancel to the terminal event
    Cancel,
    /// What a large workspace adds to a follow-up
    Workspace,
    /// Memory at rest, and the time to start
    Idle,
    /// Reads of a response a second
    Reads,
    /// The memory and CPU of open streams on which nothing happens
    SilentStreams,
    /// Listing sessions among a million
    Listing,
    /// The cost of ten times the events, turns and files
    Scaling,
    /// Mixed work for a long time. It fails if memory, descriptors or processes trend upward
    Soak,
}

impl Measure {
    pub fn chosen(options: &Options) -> Vec<Self> {
        match options.measures[..] {
            [] if options.postgres => {
                vec![Self::Delay, Self::Task, Self::Throughput, Self::Events, Self::Reads]
            }
            [] => Self::value_variants().iter().copied().filter(|measure| *measure != Self::Soak).collect(),
            _ => options.measures.clone(),
        }
    }

    pub async fn run(self, options: &Options) -> Result<Vec<Row>> {
        match self {
            Self::FollowUp => real_cli::follow_up(options).await,
            Self::FirstTurn => real_cli::first_turns(options).await,
            Self::Delay => streams::delay(options).await,
            Self::Broker => broker::delay(options).await,
            Self::Task => tasks::alone(options).await,
            Self::Throughput => tasks::throughput(options).await,
            Self::Events => streams::events(options).await,
            Self::Cancel => tasks::cancel(options).await,
            Self::Workspace => workspace::follow_up(options).await,
            Self::Idle => idle::measure(options).await,
            Self::Reads => reads::measure(options).await,
            Self::SilentStreams => streams::silent(options).await,
            Self::Listing => listing::measure(options).await,
            Self::Scaling => scaling::measure(options).await,
            Self::Soak => soak::measure(options).await,
        }
    }
}
