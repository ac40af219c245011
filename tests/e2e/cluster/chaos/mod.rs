//! Tasks under seeded random kills and cuts. `cargo xtask chaos` runs this at full length.

mod faults;
mod leaks;

use std::collections::BTreeMap;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use terret_testkit::{Beacon, Cluster};

use self::faults::Fault;
use super::history::{History, assert_sound};
use super::impatient;
use super::load::Load;
use crate::support::until;

const TASKS_PER_FAULT: usize = 20;
/// Enough for each fault to strike once.
const FEWEST_TASKS: usize = TASKS_PER_FAULT * Fault::ALL.len();
const MISHAPS: f64 = 0.02;

fn setting<T: std::str::FromStr<Err: std::fmt::Debug>>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn every_history_holds_under_random_faults() {
    let (tasks, seed) =
        (setting("TERRET_TEST_CHAOS_TASKS", FEWEST_TASKS), setting("TERRET_TEST_CHAOS_SEED", 1));
    assert!(tasks >= FEWEST_TASKS, "it takes {FEWEST_TASKS} tasks for every fault to strike");
    println!("chaos: {tasks} tasks, seed {seed}");
    let mut cluster = impatient().set("idle-process-seconds", 2).cluster(2, 2).await;
    let (load, start) = (Load::new(&cluster.api, seed, MISHAPS), Instant::now());
    let ((), strikes) = tokio::join!(load.run(), wreak(&mut cluster, &load, tasks, seed));

    let histories = load.histories().await;
    let endings = tally(histories.iter().map(History::status));
    let attempts = histories.iter().flat_map(|history| &history.attempts);
    let attempts = tally(attempts.map(|attempt| attempt["state"].as_str().unwrap()));
    let hits: usize = strikes.iter().map(|(_, hit)| hit).sum();
    let breaks: usize = histories.iter().map(|history| history.breaks).sum();
    println!("{} tasks in {:.0?}: {endings:?}", histories.len(), start.elapsed());
    println!("faults: {:?}", tally(strikes.iter().map(|(fault, _)| fault)));
    println!("tasks at work when one struck: {hits}");
    println!("attempts: {attempts:?}\nstreams that broke and were resumed: {breaks}");

    assert_sound(&histories, &load.ledger.markers());
    assert!(histories.len() >= tasks && endings["completed"] * 4 >= histories.len() * 3, "too few completed");
    assert!(hits > strikes.len() && breaks > 0, "the faults hit only the tasks that were held for them");

    leaks::assert_none(&cluster).await;
    cluster.gateways.iter_mut().for_each(|gateway| gateway.process.assert_running());
    cluster.runners.iter_mut().for_each(|runner| runner.process.assert_running());
}

fn tally<T: Ord>(things: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    things.for_each(|thing| *counts.entry(thing).or_default() += 1);
    counts
}

/// Lets the load through in rounds, with a fault in each. Returns each, with the tasks at work when it struck.
async fn wreak(cluster: &mut Cluster, load: &Load, tasks: usize, seed: u64) -> Vec<(Fault, usize)> {
    let (mut random, mut deck, mut strikes) = (StdRng::seed_from_u64(seed), Vec::new(), Vec::new());
    load.tickets.add_permits(tasks % TASKS_PER_FAULT);
    for _ in 0..tasks / TASKS_PER_FAULT {
        if deck.is_empty() {
            deck = Fault::ALL.to_vec();
            deck.shuffle(&mut random);
        }
        // The last is for the task that the fault is aimed at.
        load.tickets.add_permits(TASKS_PER_FAULT - 1);
        let left = random.random_range(4..TASKS_PER_FAULT - 4);
        until("the round to be under way", || load.tickets.available_permits() <= left).await;
        let fault = deck.pop().unwrap();
        strikes.push((fault, strike(cluster, load, fault, &mut random).await));
    }
    until("the last task to start", || load.tickets.available_permits() == 0).await;
    load.tickets.close();
    strikes
}

/// Holds one task in a command so that the fault cannot miss. The others are wherever they happen to be.
async fn strike(cluster: &mut Cluster, load: &Load, fault: Fault, random: &mut StdRng) -> usize {
    loop {
        let beacon = Beacon::new().await;
        let (history, following) = load.start(&beacon.command()).await;
        let accepted = following.accepted().clone();
        let mut following = Box::pin(following.finish());
        let command = tokio::select! {
            command = beacon.called() => command,
            // The fault before can still claim it.
            followed = &mut following => {
                load.record(history, followed);
                continue;
            }
        };
        let (runner, hit) = (cluster.runner_of(&accepted).await, load.at_work());
        let (_, followed) = tokio::join!(fault.inflict(cluster, runner, command, random), following);
        let target = load.record(history, followed);
        if matches!(fault, Fault::KillRunner | Fault::OutlastLease) {
            assert_eq!(target.response()["error"]["detail"]["reason"], "interrupted", "{fault:?} missed");
        }
        return hit;
    }
}
