//! Redis, PostgreSQL and the blob store go away and come back. No process of Terret is restarted.

use serde_json::{Value, json};
use terret_testkit::{Answer, Api, Cluster, Cut, Ledger, eventually, text};

use super::any_gateway::{feeds, streams_and_cancels};
use super::client::Client;
use super::job::{Job, replay};
use super::patient;
use crate::support::{cited_path, download, printed, stored, task_with, try_upload, upload};

#[track_caller]
fn assert_unavailable(answer: &Answer, storage: &str) {
    assert_eq!(answer.refused(503, "terret_storage_unavailable")["detail"]["storage"], storage);
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn tasks_go_on_without_redis() {
    let mut cluster = patient().cluster(2, 1).await;
    let [holder, other] = &[0, 1].map(|index| cluster.gateways[index].api.clone());
    cluster.runners[0].link.redirect(cluster.gateways[0].port).await;
    let mut before = Job::start(other).await;

    cluster.redis.stop().await;
    before.complete_on(other).await;
    streams_and_cancels(holder, other).await;
    feeds(holder, other).await;
    let mut during = Job::start(other).await;

    cluster.start_redis_again().await;
    during.complete_on(other).await;
    streams_and_cancels(holder, other).await;
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_restart_of_postgresql_loses_nothing() {
    let mut cluster = patient().set("max-running-tasks", 2).cluster(2, 1).await;
    let work = Work::begin(&cluster.api).await;
    work.interrupt(&mut cluster, async |cluster| cluster.postgres.stop().await).await;
    cluster.postgres.process.logged("received fast shutdown request").await;
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_crash_of_postgresql_loses_nothing() {
    let mut cluster = patient().set("max-running-tasks", 2).cluster(2, 1).await;
    let work = Work::begin(&cluster.api).await;
    work.interrupt(&mut cluster, async |cluster| cluster.postgres.crash().await).await;
    cluster.postgres.process.logged("automatic recovery in progress").await;
}

/// One of each thing that a client has been told is safe.
struct Work {
    file: Value,
    finished: Value,
    held: Job,
    ledger: Ledger,
}

impl Work {
    async fn begin(api: &Api) -> Self {
        let (file, finished) = (upload(api, "given.txt", "content").await, api.complete("alpha").await);
        Self { file, finished, held: Job::start(api).await, ledger: Ledger::default() }
    }

    async fn interrupt(mut self, cluster: &mut Cluster, stop: impl AsyncFnOnce(&mut Cluster)) {
        let (api, ledger) = (&cluster.api.clone(), &self.ledger);
        let talk = format!("[[sh:{}]][[stream:600:5]]", ledger.append("talked"));
        let mut talking = Client::new(api).submit(json!({ "input": talk })).await;
        let queued = json!({ "input": format!("[[sh:{}]]", ledger.append("queued")), "background": true });
        let queued = api.run(queued).await;
        // A commit that was reported before it was on disk would now be lost.
        talking.read(100).await;
        stop(cluster).await;

        self.held.release().await;
        let refused = format!("[[sh:{}]]", ledger.append("refused"));
        let (refusal, readiness) =
            tokio::join!(api.try_run(refused), api.request(reqwest::Method::GET, "/readyz").send());
        assert_unavailable(&refusal, "database");
        assert_eq!(readiness.unwrap().status(), 503);
        cluster.postgres.start_again().await;
        for gateway in &cluster.gateways {
            let answers = async || (gateway.api.get("/v1/harnesses").await.status == 200).then_some(());
            eventually("a gateway to find the database", answers).await;
        }

        let seen = talking.finish().await.events;
        let talked = &seen.last().unwrap()["response"];
        assert_eq!(text(talked), (0..600).map(|index| format!("d{index} ")).collect::<String>());
        assert_eq!((&talked["status"], &replay(api, talked).await), (&json!("completed"), &seen));
        self.held.resume_stream(api).await;
        self.held.assert_completes_once(api).await;
        assert_eq!(api.outcome(&queued).await["status"], "completed");
        let next = task_with(&self.finished, "[[recall]][[sh:cat given.txt]]", &[stored(&self.file)]);
        let next = api.complete(next).await;
        assert!(text(&next).starts_with("recall: alpha") && printed(&next) == "content", "{next:#}");
        assert_eq!(["talked", "queued", "refused"].map(|marker| ledger.count(marker)), [1, 1, 0]);
    }
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn a_task_waits_for_the_blob_store_and_a_request_is_told() {
    let cluster = patient().cluster(2, 1).await;
    let api = &cluster.api;
    let earlier = api.complete("[[sh:echo saved > kept]]").await;
    let mut job = Job::start(api).await;

    assert!(cluster.s3_link.cut(Cut::Reset).await > 0);
    job.let_finish_on(&cluster, 0).await;
    let kept = cited_path(&earlier, "kept", "/content");
    let (writing, reading) = tokio::join!(try_upload(api, "new.txt", "content"), api.get(&kept));
    assert_unavailable(&writing, "blobs");
    assert_unavailable(&reading, "blobs");
    cluster.runners[0].process.logged("did not get through").await;
    job.assert_unfinished(api).await;

    cluster.s3_link.heal();
    job.assert_completes_once(api).await;
    assert_eq!(download(api, &earlier, "kept").await, "saved\n");
    upload(api, "new.txt", "content").await;
}
