//! A tenant's large requests take turns. The log says when one waits, so no test here times anything.

use futures_util::future::{join_all, select_all};
use reqwest::Method;
use serde_json::json;
use terret_testkit::{Api, Beacon, Stack, eventually};
use tokio::net::TcpListener;

const WAITS: &str = "waits for its turn";
const OVERSTAYS: &str = "gave up its turn";

fn logged(stack: &Stack, words: &str) -> usize {
    stack.logs().iter().filter(|line| line["message"].as_str().is_some_and(|it| it.contains(words))).count()
}

fn large(text: &str) -> String {
    format!("{text}{}", " ".repeat(40_000))
}

#[tokio::test]
async fn large_bodies_and_reads_wait_only_for_their_own_tenants() {
    const HOLDERS: usize = 20;
    let stack = Stack::builder().set("allow-addresses", "127.0.0.1").start().await;
    let (api, other) = (&stack.api, stack.tenant("other").await);
    let response = api.complete("x").await;
    let link = api.post(&Api::session_path(&response, "/share"), json!({})).await.ok();
    let harness = response["metadata"]["harness_id"].as_str().unwrap();
    let mut reads = ["/v1/harnesses", "/v1/models", "/v1/usage"].map(String::from).to_vec();
    reads.push(format!("/v1/harnesses/{harness}/models"));
    reads.extend(["/turns", "/files"].map(|rest| Api::session_path(&response, rest)));
    reads.extend(
        ["/input_items", "/trace", "/provenance", "/support_bundle"].map(|it| Api::path(&response, it)),
    );

    // A probe of a server that never answers keeps its turn for as long as it may.
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server = json!({ "name": "a", "url": format!("http://{}/", silent.local_addr().unwrap()) });
    let probe = large(&json!({ "server": server }).to_string());
    let holders =
        join_all((0..HOLDERS).map(|_| api.request(Method::POST, "/v1/mcp/probe").body(probe.clone()).send()));
    let until_waiting = async |count| {
        eventually("requests to wait", async || (logged(&stack, WAITS) == count).then_some(())).await
    };
    let checks = async {
        until_waiting(HOLDERS - 2).await;
        api.complete("small").await;
        api.get(&format!("/v1/shares/{}", link["id"].as_str().unwrap())).await.ok();
        other.post("/v1/preflight", json!({ "input": large("theirs") })).await.ok();
        other.get("/v1/harnesses").await.ok();
        tokio::select! {
            (_, at, _) = select_all(reads.iter().map(|path| Box::pin(api.get(path)))) => panic!("{} did not wait", reads[at]),
            () = until_waiting(HOLDERS - 2 + reads.len()) => {}
        }
    };
    tokio::select! {
        _ = holders => panic!("the turns were not kept"),
        () = checks => {}
    }
}

#[tokio::test]
async fn a_task_or_a_steer_does_not_keep_its_turn_while_the_agent_works() {
    let (stack, beacon) = (Stack::start().await, Beacon::new().await);
    let (api, input) = (&stack.api, large(&format!("[[sh:{}]]", beacon.command())));
    let release_once_all_run = async {
        for command in join_all((0..3).map(|_| beacon.called())).await {
            command.release().await;
        }
    };
    tokio::join!(join_all((0..3).map(|_| api.complete(input.as_str()))), release_once_all_run);

    // An agent that is stopped takes no steer.
    let stop = format!("[[sh:kill -STOP $PPID; {}]]", beacon.command());
    let running = api.run(json!({ "input": stop, "background": true })).await;
    let (_command, path) = (beacon.called().await, Api::path(&running, "/steer"));
    let steers = join_all((0..3).map(|_| api.post(&path, json!({ "input": large("Stop") }))));
    let cancel_once_all_are_taken = async {
        let are_taken = async || {
            let audit = api.get("/v1/audit").await.ok().to_string();
            (audit.matches("response.steer").count() == 3).then_some(())
        };
        eventually("the steers to be taken", are_taken).await;
        api.cancel(&running).await;
    };
    tokio::join!(steers, cancel_once_all_are_taken);
    assert_eq!(logged(&stack, OVERSTAYS), 0);
}
