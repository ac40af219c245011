//! A runner that is out of touch for longer than its lease.

use rustix::process::Signal;
use terret_testkit::{Cut, text};

use super::impatient;
use super::job::{Job, assert_interrupted, attempt_states, replay};
use crate::support::{listed, printed};

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_runner_that_returns_after_its_lease_can_write_nothing() {
    let mut cluster = impatient().cluster(2, 1).await;
    let api = &cluster.api.clone();
    let first = api.complete("alpha [[sh:echo saved > kept]]").await;
    let (mut late, mut cancelled) = (Job::after(api, &first).await, Job::start(api).await);

    // Frozen, it neither sees its lease end nor stops its agents, so it returns with a finished turn.
    cluster.runners[0].process.signal(Signal::STOP);
    late.let_finish_on(&cluster, 0).await;
    api.cancel(&cancelled.accepted).await;
    let interrupted = late.outcome(api).await;
    assert_interrupted(&interrupted, "checkpoint");
    assert_eq!(cancelled.outcome(api).await["status"], "cancelled");

    cluster.runners[0].process.signal(Signal::CONT);
    cancelled.command().until_dead().await;
    // The session runs one turn at a time, so by now the runner has done all it can about the last.
    let next = api.follow_up(&interrupted, "[[recall]][[sh:ls]]").await;
    assert!(text(&next).starts_with("recall: alpha"), "{next:#}");
    assert_eq!((printed(&next), listed(api, &next).await), ("kept\n", vec!["kept".into()]));
    for job in [&late, &cancelled] {
        assert_eq!(replay(api, &job.accepted).await, job.stream.seen);
        assert_eq!(attempt_states(api, &job.accepted).await, ["lease_expired"]);
    }
    assert_eq!(late.ledger.markers(), ["began", "finished"]);
    assert_eq!(cancelled.ledger.markers(), ["began"]);
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_runner_that_is_cut_off_stops_its_task_and_no_other_repeats_it() {
    let cluster = impatient().cluster(2, 2).await;
    let api = &cluster.api;
    let mut job = Job::start(api).await;
    let lost = cluster.runner_of(&job.accepted).await;
    assert!(cluster.runners[lost].link.cut(Cut::Silence).await > 0);

    job.command().until_dead().await;
    let interrupted = job.outcome(api).await;
    assert_interrupted(&interrupted, "lost");
    let next = api.follow_up(&interrupted, "[[sh:echo new > marker]]").await;
    assert_eq!(cluster.runner_of(&next).await, 1 - lost);

    // All that it sent meanwhile arrives now.
    cluster.runners[lost].link.heal();
    cluster.until_linked(lost).await;
    cluster.set_draining(1 - lost, true).await;
    let back = api.follow_up(&next, "[[sh:cat marker]]").await;
    assert_eq!((cluster.runner_of(&back).await, printed(&back)), (lost, "new\n"));
    assert_eq!(replay(api, &interrupted).await, job.stream.seen);
    assert_eq!(attempt_states(api, &interrupted).await, ["lease_expired"]);
    assert_eq!(job.ledger.markers(), ["began"]);
}
