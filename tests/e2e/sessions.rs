//! Listing, reading, sharing, following and deleting sessions.

use futures_util::StreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use terret_client::Events;
use terret_testkit::{Answer, Api, Beacon, Stack, within_patience};

use crate::support::*;

#[tokio::test]
async fn sessions_are_listed_with_filters_and_cursors() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let harness = api.post("/v1/harnesses", json!({ "base": "stand-in" })).await.ok();
    let [percent, failed, long] = ["100% Élan", "[[fail:no]]", &format!("{}…", "界".repeat(79))];
    api.complete("100%\r\n Élan").await;
    api.run(failed).await;
    api.complete(json!({ "input": "界".repeat(100), "metadata": { "harness_id": harness["id"] } })).await;
    api.complete(json!({ "input": "unstored", "store": false })).await;

    let list = async |query: &str| api.get(&format!("/v1/sessions?{query}")).await;
    for (query, titles) in [
        ("", vec!["", long, failed, percent]),
        ("status=failed", vec![failed]),
        (&format!("harness={}", harness["id"].as_str().unwrap()), vec![long]),
        ("harness=stand-in&status=completed", vec!["", percent]),
        ("q=éLAN", vec![percent]),
        ("q=%25", vec![percent]),
        ("q=_", vec![]),
        ("q=界%00", vec![long]),
    ] {
        assert_eq!(column(&list(query).await.ok()["sessions"], "title"), titles, "{query}");
    }
    let first = list("limit=2").await.ok();
    api.complete("newer").await;
    let second = list(&format!("limit=2&cursor={}", first["next_cursor"].as_str().unwrap())).await.ok();
    assert_eq!(
        (column(&second["sessions"], "title"), &second["next_cursor"]),
        (vec![failed, percent], &Value::Null)
    );
    for query in ["limit=0", "limit=101", "status=expired", "cursor=%00"] {
        list(query).await.refused(400, "invalid_input");
    }
    list("harness=nothing").await.refused(404, "harness_not_found");
}

#[tokio::test]
async fn a_session_shows_its_turns_and_can_be_renamed() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let first = api.complete("[[sh:touch a]][[say:One.]]").await;
    let hidden = api.follow_up(&first, "deleted").await;
    api.delete(&Api::path(&hidden, "")).await.ok();
    let mut running = api.stream(task_with(&first, "[[say:Two.]][[wait]]", &[])).await;
    running.until("response.output_text.delta").await;

    let session = Api::session_path(&first, "");
    let turns = api.get(&format!("{session}/turns")).await.ok()["turns"].take();
    assert_eq!(column(&turns, "user"), ["[[sh:touch a]][[say:One.]]", "[[say:Two.]][[wait]]"]);
    assert_eq!(column(&turns, "assistant"), ["One.", "Two."]);
    assert_eq!(column(&turns, "status"), ["completed", "in_progress"]);
    assert_eq!(
        [column(&turns[0]["tools"], "name"), column(&turns[0]["files"], "filename")],
        [["shell"], ["a"]]
    );
    let page = api.get(&format!("{session}/turns?limit=1")).await.ok();
    let rest =
        api.get(&format!("{session}/turns?limit=1&cursor={}", page["next_cursor"].as_str().unwrap())).await;
    assert_eq!(rest.ok(), json!({ "turns": [turns[1]], "next_cursor": null }));
    api.get(&format!("{session}/turns?limit=1001")).await.refused(400, "invalid_input");

    for title in [" ", "a\0b", &"界".repeat(201)] {
        api.patch(&session, json!({ "title": title })).await.refused(400, "invalid_input");
    }
    let renamed = api.patch(&session, json!({ "title": "É".repeat(200) })).await.ok();
    assert_eq!(api.get(&session).await.ok(), renamed);
    assert_eq!(api.get("/v1/sessions?q=éé").await.ok()["sessions"], json!([renamed]));
    api.post(&format!("{session}/cancel"), json!({})).await.ok();
    assert_eq!(running.finish().await["status"], "cancelled");
}

#[tokio::test]
async fn a_page_of_turns_ends_early_when_it_is_heavy() {
    let stack = Stack::builder().set("max-output-bytes", 64 << 20).start().await;
    let first = stack.api.complete("[[flood:34:1000000]]").await;
    stack.api.follow_up(&first, "x").await;
    let page = stack.api.get(&Api::session_path(&first, "/turns")).await.ok();
    assert_eq!((column(&page["turns"], "id").len(), &page["next_cursor"]), (1, &first["id"]));
}

/// Without a key.
async fn open(stack: &Stack, method: Method, path: &str) -> Answer {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    Answer::to(client.request(method, format!("{}{path}", stack.url))).await
}

#[tokio::test]
async fn a_share_link_reads_one_session_until_it_is_revoked() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let task = json!({ "input": "[[sh:printf shared > a; id]][[say:Done.]]", "instructions": "unshared", "metadata": { "a": "unshared" } });
    let (first, other) = (api.complete(task).await, api.complete("[[sh:touch b]]").await);
    let route = Api::session_path(&first, "/share");
    api.get(&route).await.refused(404, "terret_share_not_found");
    let share = Answer::to(api.request(Method::POST, &route)).await.ok();
    assert_eq!(
        [api.post(&route, json!({})).await.ok(), api.get(&route).await.ok()],
        [share.clone(), share.clone()]
    );
    assert_eq!(api.get(&Api::session_path(&first, "")).await.ok()["shared"], true);

    let [id, link] = ["id", "url"].map(|field| share[field].as_str().unwrap());
    api.follow_up(&first, "[[say:Later.]]").await;
    let view = open(&stack, Method::GET, link).await.ok();
    assert_eq!(column(&view["turns"], "assistant"), ["Done.", "Later."]);
    assert!(!["unshared", "uid="].iter().any(|private| view.to_string().contains(private)), "{view}");
    let file = |id: &Value| format!("{link}/files/{}/content", id.as_str().unwrap());
    assert_eq!(open(&stack, Method::GET, &file(&view["files"][0]["id"])).await.bytes, b"shared");
    for foreign in [&citations(&other)[0]["file_id"], &upload(api, "c", "c").await["id"]] {
        open(&stack, Method::GET, &file(foreign)).await.refused(404, "file_not_found");
    }
    open(&stack, Method::DELETE, link).await.refused(405, "terret_method_not_allowed");
    stack.api_for(id).get(&Api::session_path(&first, "")).await.refused(401, "invalid_credential");
    assert_eq!(stack.files_holding(id), "");
    assert!(!json!(stack.logs()).to_string().contains(id));

    assert_eq!(api.delete(&route).await.ok()["enabled"], false);
    let renewed = api.post(&route, json!({})).await.ok();
    open(&stack, Method::GET, link).await.refused(404, "terret_share_not_found");
    open(&stack, Method::GET, renewed["url"].as_str().unwrap()).await.ok();
    api.post(&route, json!({ "enabled": false })).await.ok();
    open(&stack, Method::GET, renewed["url"].as_str().unwrap()).await.refused(404, "terret_share_not_found");
}

#[tokio::test]
async fn deleting_a_shared_session_by_either_route_closes_every_way_in() {
    let stack = Stack::start().await;
    let api = &stack.api;
    for route in ["sessions", "traces"] {
        let run =
            async || Answer::to(api.task("[[sh:printf x > a.pdf]]").header("idempotency-key", route)).await;
        let first = run().await.ok();
        let (session, file) =
            (Api::session_path(&first, ""), citations(&first)[0]["file_id"].as_str().unwrap());
        let link = api.post(&format!("{session}/share"), json!({})).await.ok()["url"].take();
        let link = link.as_str().unwrap();
        let mut ways = vec![link.to_owned(), format!("{link}/files/{file}/content")];
        ways.extend(
            ["", "/turns", "/files", "/files/archive", "/share"].map(|rest| format!("{session}{rest}")),
        );
        ways.extend(["", "?stream=true", "/input_items", "/trace"].map(|rest| Api::path(&first, rest)));
        ways.extend(["/content", "/pdf"].map(|rest| cited_path(&first, "a.pdf", rest)));
        ways.extend(["", "/content"].map(|rest| format!("/v1/files/{file}{rest}")));
        let assert_all = async |status| {
            for way in &ways {
                assert_eq!(api.get(way).await.status, status, "{way}");
            }
        };
        assert_all(200).await;

        let deletion = session.replace("sessions", route);
        assert_eq!(api.delete(&deletion).await.ok()["id"], first["metadata"]["session_id"]);
        assert_all(404).await;
        api.delete(&deletion).await.refused(404, "session_not_found");
        api.try_run(task_with(&first, "x", &[])).await.refused(404, "response_not_found");
        run().await.refused(404, "response_not_found");
        assert_eq!(api.get("/v1/sessions").await.ok()["sessions"], json!([]));
    }
}

/// The events up to the next terminal one, which must all be of that task.
async fn events_of(feed: &mut Events<Value>, response: &Value) -> Vec<Value> {
    let mut events = Vec::<Value>::new();
    while events.last().is_none_or(|event| !event["response"]["completed_at"].is_number()) {
        let mut frame = within_patience("the feed", feed.next()).await.unwrap().unwrap();
        assert_eq!(
            [&frame["response_id"], &frame["session_id"]],
            [&response["id"], &response["metadata"]["session_id"]]
        );
        events.push(frame["event"].take());
    }
    events
}

#[tokio::test]
async fn a_feed_carries_the_stored_tasks_of_its_harness() {
    let stack = Stack::start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    api.complete("Finished before the feed opens.").await;
    let mut running = api.stream(format!("[[say:Before.]][[sh:{}]]", beacon.command())).await;
    let (accepted, command) = (running.created().await, beacon.called().await);
    let mut feed =
        terret_client::events(api.request(Method::GET, "/v1/harnesses/stand-in/events")).await.unwrap();
    command.release().await;
    running.finish().await;
    assert_eq!(events_of(&mut feed, &accepted).await, running.seen);

    let other = api.post("/v1/harnesses", json!({ "base": "stand-in" })).await.ok();
    api.complete(json!({ "input": "x", "metadata": { "harness_id": other["id"] } })).await;
    api.complete(json!({ "input": "x", "store": false })).await;
    let mut later = api.stream("[[stream:20:1]]").await;
    let response = later.finish().await;
    assert_eq!(events_of(&mut feed, &response).await, later.seen);
}

#[tokio::test]
async fn a_session_too_large_for_one_commit_is_gone_when_its_deletion_answers() {
    let stack = Stack::start().await;
    let api = &stack.api;
    let first = api.complete("[[sh:for n in $(seq 2100); do : > $n; done; echo kept > a.txt]]").await;
    let mut last = first.clone();
    for _ in 0..9 {
        last = api.follow_up(&last, "x").await;
    }
    api.delete(&Api::session_path(&last, "")).await.ok();
    assert_eq!(api.get(&cited_path(&first, "a.txt", "/content")).await.status, 404);
    assert_eq!(crate::support::stored_bytes(&stack).await, 0);
    let rows = "SELECT 1 FROM entries UNION SELECT 1 FROM files UNION SELECT 1 FROM task_contents";
    // It fails if there is a row.
    let none = format!("CREATE TABLE remains (n CHECK (n = 0)); INSERT INTO remains {rows}");
    terret_testkit::run_sql(&stack.sqlite_url(), &none).await;
}
