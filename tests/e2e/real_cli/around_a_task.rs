//! What the gateway and the runner do around a real CLI's task.

use serde_json::json;
use terret_testkit::{Api, Stack, text};

use crate::support::printed;
use crate::terminal::screen::Screen;
use crate::webhooks::receiver::Receiver;

on_each_base!(@sparingly is_imported_announced_replayed_edited_and_handed_over);

async fn is_imported_announced_replayed_edited_and_handed_over(base: &'static str) {
    let stack = Stack::builder().real_cli(base).set("allow-addresses", "127.0.0.1").start().await;
    let (api, mut receiver) = (&stack.api, Receiver::start().await);
    api.post("/v1/webhooks", json!({ "url": receiver.url })).await.ok();

    let said = |role, content| json!({ "role": role, "content": content });
    let input = [
        said("user", "alpha"),
        said("assistant", "Hello"),
        said("user", "[[sh:echo agent > notes]][[recall]]"),
    ];
    let task = json!({ "input": input, "metadata": { "harness_id": base } });
    assert_eq!(api.post("/v1/preflight", task.clone()).await.ok()["ok"], true);
    let first = api.complete(task).await;
    assert!(text(&first).contains("alpha"), "{first:#}");
    let event = receiver.accept().await;
    assert_eq!((&event["type"], &event["data"]["id"]), (&json!("response.completed"), &first["id"]));

    let software = api.get(&Api::path(&first, "/provenance")).await.ok()["software"].take();
    assert!(software["base"] == base && software["cli_version"].is_string(), "{software:#}");
    let bundle = api.get(&Api::path(&first, "/support_bundle")).await.ok().to_string();
    assert!(bundle.contains(base) && !bundle.contains("alpha") && !bundle.contains("echo agent"), "{bundle}");

    let mut screen = Screen::open(api, &first, "").await;
    assert_eq!(screen.run("cat notes; echo person > notes").await, "agent");
    screen.control(json!({ "type": "close" })).await;
    screen.last().await;
    let second = api.follow_up(&first, "[[sh:cat notes]][[recall]]").await;

    let replayed =
        api.post(&Api::path(&second, "/replay"), json!({ "instructions": "Be brief." })).await.ok();
    let other = if base == "codex" { "claude-code" } else { "codex" };
    let harness = api.post("/v1/harnesses", json!({ "base": other })).await.ok();
    let branch = json!({
        "input": "[[sh:cat notes]][[recall]]",
        "previous_response_id": second["id"],
        "branch": true,
        "metadata": { "harness_id": harness["id"] },
    });
    let handed_over = api.complete(branch).await;
    assert_eq!(handed_over["metadata"]["harness_id"], harness["id"]);
    for response in [second, replayed, handed_over] {
        assert!(printed(&response).contains("person") && text(&response).contains("alpha"), "{response:#}");
    }
}
