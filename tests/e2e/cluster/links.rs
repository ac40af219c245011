//! A runner that is out of touch for less than its lease.

use rustix::process::Signal;
use terret_testkit::{Api, Cut};

use super::job::Job;
use super::patient;

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_task_completes_though_its_link_is_cut_during_a_tool_call() {
    let cluster = patient().cluster(2, 1).await;
    let (api, runner) = (&cluster.api, &cluster.runners[0]);
    for how in [Cut::Reset, Cut::Silence] {
        let mut job = Job::start(api).await;
        assert!(runner.link.cut(how).await > 0);
        job.let_finish_on(&cluster, 0).await;
        job.assert_unfinished(api).await;
        runner.link.heal();

        let response = job.assert_completes_once(api).await;
        let attempt = &api.attempts(&response).await[0];
        assert_eq!((attempt["number"].as_u64(), attempt["runner_id"].as_str()), (Some(1), Some(&*runner.id)));
        assert!(attempt["started_at_ms"].as_i64().unwrap() <= attempt["ended_at_ms"].as_i64().unwrap());
    }
    runner.process.logged("no link to the gateway").await;
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn the_true_result_arrives_though_its_gateway_died_before_delivering_it() {
    let mut cluster = patient().cluster(2, 1).await;
    let (doomed, survivor) = (cluster.gateways[0].api.clone(), cluster.gateways[1].api.clone());
    cluster.runners[0].link.redirect(cluster.gateways[0].port).await;
    let mut job = Job::start(&doomed).await;

    cluster.gateways[0].process.signal(Signal::STOP);
    job.let_finish_on(&cluster, 0).await;
    job.assert_unfinished(&survivor).await;
    cluster.gateways[0].process.kill().await;
    while job.stream.next().await.is_some() {}
    assert!(job.stream.seen.iter().all(|event| event["type"] != "response.completed"));

    cluster.runners[0].link.redirect(cluster.nginx.port).await;
    job.resume_stream(&survivor).await;
    job.assert_completes_once(&survivor).await;
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_cancel_holds_when_the_runner_returns() {
    let cluster = patient().cluster(2, 1).await;
    let api = &cluster.api;
    let (mut working, mut finishing) = (Job::start(api).await, Job::start(api).await);
    assert!(cluster.runners[0].link.cut(Cut::Reset).await > 0);
    for job in [&working, &finishing] {
        assert_eq!(api.cancel(&job.accepted).await["status"], "in_progress");
        assert_eq!(api.get(&Api::path(&job.accepted, "/trace")).await.ok()["cancel_requested"], true);
    }
    finishing.let_finish_on(&cluster, 0).await;
    cluster.runners[0].link.heal();

    assert_eq!(working.outcome(api).await["status"], "cancelled");
    assert!(working.command().is_dead());
    assert_eq!(working.ledger.markers(), ["began"]);
    assert_eq!(finishing.outcome(api).await["status"], "cancelled");
}
