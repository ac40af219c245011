//! Clients that stop reading. Each stream is longer than the sockets on its way can hold.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use terret_testkit::{Answer, Api, Beacon, Stack, eventually, text};

use crate::hostile::Bystander;

fn gateway_memory_bytes(stack: &Stack) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", stack.pid("gateway"))).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    resident.unwrap().trim().parse::<usize>().unwrap() << 10
}

/// A stream of which only the start has been read.
async fn stalled(api: &Api, path: &str) -> reqwest::Response {
    let mut stream = api.request(Method::GET, path).send().await.unwrap();
    while !stream.chunk().await.unwrap().unwrap().starts_with(b"data: ") {}
    stream
}

#[tokio::test]
#[ignore = "needs root"]
async fn readers_that_stall_hold_up_nothing_miss_nothing_and_share_one_copy() {
    const TEXT_BYTES: usize = 400 * 30_000;
    let stack = Stack::start().await;
    let (api, bystander) = (&stack.api, Bystander::start(&stack).await);
    let mut first = api.stream("[[flood:400:30000]]").await;
    let response = api.outcome(&first.created().await).await;
    assert_eq!(text(&response).len(), TEXT_BYTES);

    // The four closing events each hold the whole text.
    let closing = Api::path(&response, "?stream=true&starting_after=403");
    let mut others = vec![stalled(api, &closing).await];
    let with_one = gateway_memory_bytes(&stack);
    others.extend(join_all((0..8).map(|_| stalled(api, &closing))).await);
    assert!(gateway_memory_bytes(&stack) < with_one + 4 * TEXT_BYTES);

    bystander.completes_whole(&stack).await;
    api.follow_up(&response, "x").await;
    assert!(first.finish().await == response);
    assert!(first.deltas().concat() == text(&response));
}

#[tokio::test]
#[ignore = "needs root"]
async fn stalled_feeds_of_many_tasks_keep_no_database_connection() {
    let stack = Stack::start().await;
    let (api, bystander, beacon) = (&stack.api, Bystander::start(&stack).await, Beacon::new().await);
    let input = format!("[[flood:40:50000]][[sh:{}]]", beacon.command());
    let (mut tasks, mut commands) = (Vec::new(), Vec::new());
    for _ in 0..8 {
        tasks.push(api.run(json!({ "input": input, "background": true })).await);
        commands.push(beacon.called().await);
    }

    // A feed reads the logs of all its tasks at once, and SQLite has four connections for reading.
    let feed = format!("/v1/harnesses/{}/events", tasks[0]["metadata"]["harness_id"].as_str().unwrap());
    let _feeds = join_all((0..4).map(|_| stalled(api, &feed))).await;
    bystander.completes_whole(&stack).await;

    commands.remove(0).release().await;
    assert_eq!(api.outcome(&tasks[0]).await["status"], "completed");
}

#[tokio::test]
#[ignore = "needs root"]
async fn unread_answers_use_up_only_their_own_tenants_share() {
    let stack = Stack::builder().set("max-unread-bytes", 1 << 20).set("keep-alive-seconds", 1).start().await;
    let (api, other) = (&stack.api, stack.tenant("other").await);
    let (long, short) = (api.complete("[[flood:800:30000]]").await, api.complete("x").await);
    let read = async |api: &Api, response| api.get(&Api::path(response, "")).await;
    let unread = api.request(Method::GET, &Api::path(&long, "")).send().await.unwrap();
    assert_eq!(unread.status(), 200);

    let refusal = read(api, &long).await.refused(429, "rate_limited");
    assert!(refusal["message"].as_str().unwrap().contains("1048576 bytes"), "{refusal}");
    api.post(&Api::path(&long, "/cancel"), json!({})).await.refused(429, "rate_limited");
    assert_eq!(read(api, &short).await.ok(), short);
    let theirs = other.complete("[[flood:40:30000]]").await;
    assert!(read(&other, &theirs).await.ok() == theirs);
    // Without a key, asking again would run the task again. With one, it would not.
    let middling = api.complete("[[flood:40:30000]]").await;
    let keyed = || Answer::to(api.task("[[flood:40:30000]]").header("idempotency-key", "once"));
    keyed().await.refused(429, "rate_limited");
    drop(unread);
    eventually("the share to be given back", async || (keyed().await.status == 200).then_some(())).await;

    // A stream waits instead, and misses nothing.
    let first = stalled(api, &Api::path(&long, "?stream=true&starting_after=803")).await;
    let closing = Api::path(&middling, "?stream=true&starting_after=43");
    let mut second = api.request(Method::GET, &closing).send().await.unwrap();
    assert_eq!(second.chunk().await.unwrap().unwrap(), ": keep-alive\n\n");
    drop(first);
    assert!(second.text().await.unwrap().contains("response.completed"));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_client_that_reads_nothing_is_hung_up_on() {
    let stack = Stack::builder().set("max-unread-bytes", 1).set("client-timeout-seconds", 5).start().await;
    let path = Api::path(&stack.api.complete("[[flood:800:30000]]").await, "");
    let unread = stack.api.request(Method::GET, &path).send().await.unwrap();
    assert_eq!(unread.status(), 200);
    let is_served = async || (stack.api.get(&path).await.status == 200).then_some(());
    eventually("the share to be given back", is_served).await;
    assert!(unread.bytes().await.is_err());
}
