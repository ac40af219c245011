//! A terminal whose client and runner are on different gateways.

use std::process::Command;

use serde_json::{Value, json};
use terret_testkit::{Cluster, Stack};

use super::screen::Screen;
use crate::support::zipped;

/// How many of the runner's sockets for terminals that gateway has taken.
fn dialled(cluster: &Cluster, gateway: usize) -> usize {
    let logs = cluster.gateways[gateway].process.logs();
    let is_dial = |path: &str| path.starts_with("/internal/") && path.ends_with("/terminal");
    logs.iter().filter(|line| line["path"].as_str().is_some_and(is_dial)).count()
}

/// Connects until the runner has dialled the gateway that the client has not.
async fn across_gateways(cluster: &Cluster, response: &Value) -> Screen {
    for gateway in [0, 0, 1, 1].into_iter().cycle().take(40) {
        let before = dialled(cluster, 1 - gateway);
        let mut screen = Screen::open(&cluster.gateways[gateway].api, response, "?cols=91&rows=17").await;
        assert_eq!(screen.run("stty size").await, "17 91");
        if dialled(cluster, 1 - gateway) > before {
            return screen;
        }
    }
    panic!("the runner always dialled the client's gateway");
}

#[tokio::test]
#[ignore = "needs the cluster's servers"]
async fn it_works_from_any_gateway_with_or_without_redis_and_stores_no_keystroke() {
    let mut cluster = Stack::builder().set("lease-seconds", 600).cluster(2, 1).await;
    let first = cluster.api.complete("x").await;
    // The runner is linked to one of them.
    for (gateway, seen) in cluster.gateways.iter().zip(["x", "xx"]) {
        assert_eq!(Screen::open(&gateway.api, &first, "").await.run("seen=x$seen; echo $seen").await, seen);
    }

    let mut screen = across_gateways(&cluster, &first).await;
    let flood = screen.run("seq 200000").await;
    assert!(flood.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=200_000));
    screen.press("hunter2hunter2\x15").await;
    cluster.redis.process.kill().await;
    assert_eq!(screen.run("echo $seen | tee file").await, "xx");
    screen.control(json!({ "type": "close" })).await;
    assert_eq!(screen.last().await.0["reason"], "closed");
    assert_eq!(zipped(&cluster.api, &first).await, ["file=xx\n"]);

    // The database's files and its log of changes still hold the rows that were deleted.
    let files = format!("/proc/{}/cwd/", cluster.postgres.process.pid());
    let holds =
        |text| Command::new("grep").args(["-rqsD", "skip", text]).arg(&files).status().unwrap().success();
    assert!(holds("[0-9a-f]\\{32\\} input"));
    assert!(!holds("hunter2hunter2") && !holds("aHVudGVyMmh1bnRl"));
}
