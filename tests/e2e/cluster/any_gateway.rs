//! Requests to the gateway that does not hold the runner's link.

use futures_util::StreamExt;
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use terret_testkit::{Api, Cluster, within_patience};

use super::job::Job;
use super::patient;
use crate::support::{printed, stored, task_with, until, upload};

const RATE_LIMIT: usize = 20;

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn serves_every_request() {
    let cluster = patient().cluster(2, 1).await;
    let [holder, other] = [0, 1].map(|index| &cluster.gateways[index].api);
    cluster.runners[0].link.redirect(cluster.gateways[0].port).await;

    deletes_a_session(&cluster, holder, other).await;
    streams_and_cancels(holder, other).await;
    resumes_a_stream(holder, other).await;
    feeds(holder, other).await;
    takes_files(holder, other).await;
    revokes_a_key(holder, other).await;
    revokes_a_key(other, holder).await;
}

pub async fn streams_and_cancels(holder: &Api, other: &Api) {
    Job::start(other).await.complete_on(other).await;

    let mut job = Job::start(holder).await;
    other.cancel(&job.accepted).await;
    assert_eq!(job.outcome(other).await["status"], "cancelled");
    assert!(job.command().is_dead());
}

async fn resumes_a_stream(holder: &Api, other: &Api) {
    let mut job = Job::start(holder).await;
    job.resume_stream(other).await;
    job.complete_on(holder).await;
}

pub async fn feeds(holder: &Api, other: &Api) {
    let request = other.request(Method::GET, "/v1/harnesses/stand-in/events");
    let feed = terret_client::events::<Value>(request).await.unwrap();
    let mut stream = holder.stream("[[stream:20:1]]").await;
    stream.finish().await;
    let fed = feed.take(stream.seen.len()).map(|frame| frame.unwrap()["event"].take());
    assert_eq!(within_patience("the feed", fed.collect::<Vec<_>>()).await, stream.seen);
}

async fn takes_files(holder: &Api, other: &Api) {
    let file = upload(other, "given.txt", "content").await;
    let response = holder.complete(task_with(&Value::Null, "[[sh:cat given.txt]]", &[stored(&file)])).await;
    assert_eq!(printed(&response), "content");
}

async fn revokes_a_key(used: &Api, revoking: &Api) {
    let (api, key) = used.new_key(&["read", "run"]).await;
    let mut job = Job::start(&api).await;
    revoking.delete(&format!("/v1/keys/{}", key["id"].as_str().unwrap())).await.ok();
    while job.stream.next().await.is_some() {}
    api.get("/v1/harnesses").await.refused(401, "invalid_credential");
    job.resume_stream(used).await;
    job.complete_on(used).await;
}

async fn deletes_a_session(cluster: &Cluster, holder: &Api, other: &Api) {
    let directories = || std::fs::read_dir(cluster.runners[0].data_dir.join("sessions")).unwrap().count();
    let mut job = Job::start(holder).await;
    assert_eq!(directories(), 1);
    other.delete(&Api::session_path(&job.accepted, "")).await.ok();
    holder.get(&Api::path(&job.accepted, "")).await.refused(404, "response_not_found");
    job.command().until_dead().await;
    while job.stream.next().await.is_some() {}
    until("the workspace to be removed", || directories() == 0).await;
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn counts_a_tenants_running_tasks_with_the_others() {
    let cluster = patient().set("max-running-tasks-per-tenant", 1).cluster(2, 2).await;
    for (runner, gateway) in cluster.runners.iter().zip(&cluster.gateways) {
        runner.link.redirect(gateway.port).await;
    }
    let (api, ledger) = (&cluster.api, terret_testkit::Ledger::default());
    let mut running = Job::start(api).await;
    let script = format!("[[sh:{}; sleep 0.05; {}]]", ledger.append("in"), ledger.append("out"));
    let enqueue =
        |index: usize| cluster.gateways[index % 2].api.run(json!({ "input": script, "background": true }));
    let held = join_all((0..6).map(enqueue)).await;

    // Each runner passes over them to take a later task of another tenant.
    let neighbour = api.with_key(&api.new_tenant_key("neighbour").await);
    for runner in 0..2 {
        cluster.set_draining(1 - runner, true).await;
        let attempts = neighbour.attempts(&neighbour.complete("x").await).await;
        assert_eq!(attempts[0]["runner_id"], cluster.runners[runner].id);
        cluster.set_draining(1 - runner, false).await;
    }
    assert_eq!(ledger.markers(), [""; 0]);

    running.complete_on(api).await;
    for task in &held {
        assert_eq!(api.outcome(task).await["status"], "completed");
    }
    assert_eq!(ledger.markers(), ["in", "out"].repeat(held.len()));
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn shares_rate_limits_while_redis_is_up() {
    let mut cluster = patient().set("rate-limit-per-minute", RATE_LIMIT).cluster(2, 0).await;
    assert!(is_limit_shared(&cluster).await);

    cluster.redis.stop().await;
    assert!(!is_limit_shared(&cluster).await);

    cluster.start_redis_again().await;
    assert!(is_limit_shared(&cluster).await);
}

/// Uses up a new key's requests at one gateway, and then tries the other.
async fn is_limit_shared(cluster: &Cluster) -> bool {
    let (_, key) = cluster.api.new_key(&["read"]).await;
    let served = async |gateway: usize| {
        let api = cluster.gateways[gateway].api.with_key(key["secret"].as_str().unwrap());
        for served in 0..2 * RATE_LIMIT {
            let answer = api.get("/v1/sessions").await;
            if answer.status != 200 {
                answer.refused(429, "rate_limited");
                return served;
            }
        }
        panic!("the key has no limit");
    };
    assert!(served(0).await >= RATE_LIMIT);
    served(1).await < RATE_LIMIT
}
