//! A blob store that is out of reach, and volumes that are full.

use serde_json::json;
use terret_testkit::{Answer, Api, Beacon, Stack, Volume, eventually, reserve_port, scratch_dir, text};

use crate::support::*;

#[track_caller]
fn assert_unavailable(answer: &Answer, storage: &str, words: &str) {
    let error = answer.refused(503, "terret_storage_unavailable");
    assert!(error["detail"]["storage"] == storage && error.to_string().contains(words), "{error}");
}

#[tokio::test]
async fn only_the_gateway_gets_a_buckets_keys_and_says_when_it_is_out_of_reach() {
    const SECRET: &str = "dummy-secret-of-a-bucket";
    let stack = Stack::builder()
        .set("blob-url", "s3://bucket/prefix")
        .variable("AWS_ENDPOINT_URL", Some(&format!("http://127.0.0.1:{}", reserve_port())))
        .variable("AWS_ALLOW_HTTP", Some("true"))
        .variable("AWS_ACCESS_KEY_ID", Some("dummy"))
        .variable("AWS_SECRET_ACCESS_KEY", Some(SECRET))
        .start()
        .await;
    assert_unavailable(&try_upload(&stack.api, "a", "content").await, "blobs", "cannot be reached");
    assert_eq!(stack.api.get("/v1/files").await.ok()["data"], json!([]));
    assert!(!json!(stack.logs()).to_string().contains(SECRET));
    // Only root may read the environment of Terret's processes.
    if rustix::process::geteuid().is_root() {
        let environment =
            |role| std::fs::read_to_string(format!("/proc/{}/environ", stack.pid(role))).unwrap();
        let has_keys = ["gateway", "runner", "console"].map(|role| environment(role).contains(SECRET));
        assert_eq!(has_keys, [true, false, false]);
    }
}

mod as_root {
    use super::*;

    const ALL: u64 = u64::MAX;

    async fn until_logged(stack: &Stack, earlier: usize, words: &str) {
        until(words, || json!(stack.logs()[earlier..]).to_string().contains(words)).await;
    }

    #[tokio::test]
    #[ignore = "needs root"]
    async fn a_full_blob_volume_refuses_uploads_and_delays_a_tasks_files() {
        let directory = scratch_dir();
        let (volume, url) =
            (Volume::mount(directory.path(), 32), format!("file://{}/blobs", directory.path().display()));
        let stack = Stack::builder().set("blob-url", url).start().await;
        let (api, beacon) = (&stack.api, Beacon::new().await);
        let first = api.complete("[[sh:printf before > a]]").await;
        let mut running = api.stream(format!("[[sh:{}; printf during > b]]", beacon.command())).await;
        let caller = beacon.called().await;

        volume.fill();
        assert_unavailable(&try_upload(api, "small", "content").await, "blobs", "out of space");
        assert_eq!(download(api, &first, "a").await, "before");
        // What a refused upload had written must not keep the next one out.
        volume.make_room(7 << 20);
        assert_unavailable(&try_upload(api, "large", vec![1; 11 << 20]).await, "blobs", "out of space");
        upload(api, "fits", vec![2; 6 << 20]).await;

        volume.fill();
        let earlier = stack.logs().len();
        caller.release().await;
        until_logged(&stack, earlier, "out of space").await;
        volume.make_room(ALL);
        let response = running.finish().await;
        assert_eq!((download(api, &response, "b").await, warnings(&response)), ("during".into(), vec![]));
        assert_eq!(column(&api.get("/v1/files").await.ok()["data"], "filename"), ["fits"]);
        assert_eq!(blobs(&stack).len(), 0);
    }

    #[tokio::test]
    #[ignore = "needs root"]
    async fn a_full_state_volume_refuses_new_work_and_loses_nothing_of_a_running_task() {
        let directory = scratch_dir();
        let volume = Volume::mount(&directory.path().join("state"), 32);
        let mut stack = Stack::builder().set("data-dir", directory.path().display()).start().await;
        let (api, beacon, gateway) = (stack.api.clone(), Beacon::new().await, stack.pid("gateway"));
        let first = api.complete("[[sh:printf before > a]]").await;
        let prompt = format!("[[sh:{}; printf once >> marker]][[flood:100:20000]]", beacon.command());
        let mut running = api.stream(prompt).await;
        let caller = beacon.called().await;

        volume.fill();
        // SQLite may still have room inside its files.
        let mut accepted = 0;
        let refusal = eventually("a write to be refused", async || {
            let answer =
                api.put(&format!("/v1/secrets/s{accepted}"), json!({ "value": "v".repeat(16 << 10) })).await;
            accepted += usize::from(answer.status == 200);
            (answer.status != 200).then_some(answer)
        })
        .await;
        assert_unavailable(&refusal, "database", "out of space");
        assert_unavailable(&api.try_run("x".repeat(200_000)).await, "database", "out of space");
        assert_eq!(download(&api, &first, "a").await, "before");
        let earlier = stack.logs().len();
        caller.release().await;
        until_logged(&stack, earlier, "disk is full").await;

        volume.make_room(ALL);
        let response = running.finish().await;
        assert_eq!((&response["status"], text(&response).len()), (&json!("completed"), 2_000_000));
        api.follow_up(&first, "y").await;
        assert_eq!(stack.pid("gateway"), gateway);

        stack.crash().await;
        stack.start_again().await;
        let api: &Api = &stack.api;
        assert!(api.outcome(&response).await == response);
        assert_eq!(download(api, &response, "marker").await, "once");
        assert_eq!(column(&api.get("/v1/secrets").await.ok()["secrets"], "name").len(), accepted);
        assert_eq!(column(&api.get("/v1/sessions").await.ok()["sessions"], "id").len(), 2);
    }
}
