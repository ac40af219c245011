//! Rotating the master key, and starting with the wrong one.

use std::fs;

use serde_json::json;
use terret_mcp_fixture::Fixture;
use terret_testkit::{Api, Builder, RUNNER_TOKEN, Stack};

use crate::backup::{Printed, Variables, terret};

const TOKEN: &str = "a-token-under-the-master-key";

fn allowing_loopback() -> Builder {
    Stack::builder().set("allow-addresses", "127.0.0.1")
}

async fn store_secret(api: &Api, name: &str) {
    api.put(&format!("/v1/secrets/{name}"), json!({ "value": TOKEN })).await.ok();
}

async fn assert_opens(api: &Api, fixture: &Fixture, name: &str) {
    let server = json!({ "name": "a", "url": fixture.http_url(), "auth": format!("secret:{name}") });
    api.post("/v1/mcp/probe", json!({ "server": server })).await.ok();
}

async fn start_gateway(data_dir: &std::path::Path, variables: Variables<'_>) -> Printed {
    let variables = [variables, &[("TERRET_RUNNER_TOKEN", RUNNER_TOKEN.into())]].concat();
    terret(data_dir, &["gateway", "--listen=127.0.0.1:0"], &variables).await
}

#[tokio::test]
async fn a_key_in_the_data_directory_is_rotated_while_terret_runs() {
    let mut stack = allowing_loopback().start().await;
    let (api, fixture) = (stack.api.clone(), Fixture::start(Some(TOKEN)).unwrap());
    // More than a page.
    for number in 0..101 {
        store_secret(&api, &format!("s{number}")).await;
    }
    let servers = json!([{ "name": "a", "url": fixture.http_url(), "auth": TOKEN }]);
    let harness = crate::harnesses::create(&api, json!({ "mcp_servers": servers })).await;
    let connection = json!({
        "name": "own", "provider": "compatible", "api": "openai-responses", "models": ["first"],
        "base_url": format!("{}/v1", stack.model.origin()), "api_key": terret_testkit::PROVIDER_KEY,
    });
    let connection = api.post("/v1/connections", connection).await.ok();
    let share = Api::session_path(&api.complete("x").await, "/share");
    let link = api.post(&share, json!({})).await.ok()["id"].take();
    let assert_all_open = async |api: &Api| {
        assert_opens(api, &fixture, "s99").await;
        let harness = api.get(&harness).await.ok();
        let probe = json!({ "server": harness["mcpServers"][0], "harness_id": harness["id"] });
        api.post("/v1/mcp/probe", probe).await.ok();
        let test = format!("/v1/connections/{}/test", connection["id"].as_str().unwrap());
        assert_eq!(api.post(&test, json!({})).await.ok()["ok"], true);
        assert_eq!(api.get(&share).await.ok()["id"], link);
    };

    let state = stack.data_dir.join("state");
    let old_key = fs::read_to_string(state.join("master.key")).unwrap();
    let report = terret(&stack.data_dir, &["master-key", "rotate"], &[]).await.ok();
    assert!(report.contains("104 records"), "{report}");
    assert_all_open(&api).await;
    store_secret(&api, "later").await;
    stack.stop().await;

    assert_eq!(fs::read_to_string(state.join("other-master.keys")).unwrap(), old_key);
    fs::remove_file(state.join("other-master.keys")).unwrap();
    stack.start_again().await;
    assert_all_open(&stack.api).await;
    assert_opens(&stack.api, &fixture, "later").await;
}

#[tokio::test]
async fn terret_does_not_start_without_its_key_until_that_is_forgotten() {
    let mut stack = Stack::start().await;
    store_secret(&stack.api, "a").await;
    let before = stack.api.complete("x").await;
    stack.stop().await;
    let (data_dir, other) = (stack.data_dir.clone(), [("TERRET_MASTER_KEY", "11".repeat(32))]);
    fs::remove_file(data_dir.join("state/master.key")).unwrap();

    start_gateway(&data_dir, &[]).await.refused("needs the master key");
    start_gateway(&data_dir, &[("TERRET_MASTER_KEY", "short".into())]).await.refused("64 hexadecimal digits");
    terret(&data_dir, &["master-key", "rotate"], &other).await.refused("needs the master key");
    let refusal = start_gateway(&data_dir, &other).await.refused("needs the master key");
    let fingerprint = &refusal.split("fingerprint ").nth(1).unwrap()[..16];
    terret(&data_dir, &["master-key", "forget", "0123"], &[]).await.refused("needs no master key");
    terret(&data_dir, &["master-key", "forget", fingerprint], &[]).await.ok();
    stack.start_again().await;
    stack.api.follow_up(&before, "y").await;
}

mod cluster {
    use super::*;

    #[tokio::test]
    #[ignore = "needs the cluster's servers"]
    async fn gateways_change_keys_one_at_a_time_and_each_opens_what_any_has_sealed() {
        let mut cluster = allowing_loopback().cluster(2, 0).await;
        let (fixture, directory) = (Fixture::start(Some(TOKEN)).unwrap(), terret_testkit::scratch_dir());
        let (old, new, data_dir) = ("7e".repeat(32), "11".repeat(32), directory.path().join("data"));
        let with = |current: &str, others: &str| {
            let keys =
                vec![("TERRET_MASTER_KEY", current.into()), ("TERRET_OTHER_MASTER_KEYS", others.into())];
            [cluster.postgres.variables(), cluster.redis.variables(), cluster.s3.variables(), keys].concat()
        };
        let rotate = async || terret(&data_dir, &["master-key", "rotate"], &with(&new, &old)).await;
        start_gateway(&data_dir, &with(&new, "")).await.refused("needs the master key");
        rotate().await.refused("no gateway has started with this");

        let checks =
            terret(&data_dir, &["doctor", "--base-url", &cluster.nginx.url()], &with(&old, "")).await.text;
        assert!(checks.contains("The bucket can be listed.") && checks.contains("It answers."), "{checks}");

        let mut names = Vec::new();
        for (current, others) in [(&old, &*new), (&new, &old), (&new, "")] {
            if others.is_empty() {
                start_gateway(&data_dir, &with(&new, "")).await.refused("needs the master key");
                rotate().await.ok();
            }
            for index in 0..2 {
                let gateway = &mut cluster.gateways[index];
                gateway.process.kill().await;
                with(current, others)
                    .iter()
                    .for_each(|(name, value)| gateway.process.set_variable(name, value));
                gateway.start_again().await;
                names.push(format!("s{}", names.len()));
                store_secret(&gateway.api, names.last().unwrap()).await;
                for (gateway, name) in
                    cluster.gateways.iter().flat_map(|it| names.iter().map(move |name| (it, name)))
                {
                    assert_opens(&gateway.api, &fixture, name).await;
                }
            }
        }
        start_gateway(&data_dir, &with(&old, "")).await.refused("needs the master key");
    }
}
