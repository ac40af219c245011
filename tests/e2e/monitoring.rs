//! Metrics, and traces as a collector receives them.

use std::collections::BTreeMap;

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use reqwest::Method;
use serde_json::json;
use terret_testkit::{
    API_KEY, Answer, Api, Beacon, PROVIDER_KEY, Stack, eventually, isolate_network, model_call, reserve_port,
    scratch_dir, within_patience,
};
use tokio::sync::watch;

/// Each series, as it is written, with its value.
pub async fn scrape(api: &Api) -> BTreeMap<String, f64> {
    let answer = api.get("/metrics").await;
    assert_eq!(
        (answer.status, answer.header("content-type")),
        (200, "text/plain; version=0.0.4; charset=utf-8")
    );
    let text = String::from_utf8(answer.bytes).unwrap();
    let samples =
        text.lines().filter(|line| line.starts_with("terret_")).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

/// A task's end is counted just after its answer is sent.
async fn until_scraped(api: &Api, expected: &[(&str, f64)]) {
    for (series, value) in expected {
        eventually(&format!("{series} to be {value}"), async || {
            (scrape(api).await.get(*series) == Some(value)).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn metrics_follow_the_queue_the_runners_and_the_models() {
    let directory = scratch_dir();
    let prices = directory.path().join("prices.toml");
    std::fs::write(&prices, "[models]\nfirst = { input = 2000, output = 10000 }").unwrap();
    let stack = Stack::builder().set("max-running-tasks", 1).set("prices", prices.display()).start().await;
    let (api, beacon) = (&stack.api, Beacon::new().await);
    let holding = format!("[[sh:{}]]{}", beacon.command(), model_call("hello"));
    let first = api.run(json!({ "input": holding, "background": true })).await;
    let command = beacon.called().await;
    let second = api.run(json!({ "input": "[[fail:no]]", "background": true })).await;
    let third = api.run(json!({ "input": "x", "background": true })).await;
    let busy = [
        ("terret_queued_tasks", 2.0),
        ("terret_running_tasks", 1.0),
        ("terret_task_capacity", 1.0),
        (r#"terret_runners{state="ready"}"#, 1.0),
        (r#"terret_tasks_total{status="completed"}"#, 0.0),
    ];
    until_scraped(api, &busy).await;

    command.release().await;
    let usage = api.outcome(&first).await["usage"].clone();
    tokio::join!(api.outcome(&second), api.outcome(&third));
    let runner = api.runners().await[0]["id"].as_str().unwrap().to_owned();
    api.patch(&format!("/v1/runners/{runner}"), json!({ "draining": true })).await.ok();
    let cost = (usage["cost_usd"].as_f64().unwrap() * 1e9).round();
    assert!(cost > 0.0);
    let done = [
        ("terret_queued_tasks", 0.0),
        ("terret_running_tasks", 0.0),
        ("terret_task_capacity", 0.0),
        (r#"terret_runners{state="ready"}"#, 0.0),
        (r#"terret_runners{state="draining"}"#, 1.0),
        (r#"terret_tasks_total{status="completed"}"#, 2.0),
        (r#"terret_tasks_total{status="failed"}"#, 1.0),
        ("terret_task_active_seconds_count", 3.0),
        (r#"terret_model_calls_total{outcome="ok"}"#, 1.0),
        (r#"terret_model_tokens_total{kind="input"}"#, usage["input_tokens"].as_f64().unwrap()),
        (r#"terret_model_tokens_total{kind="output"}"#, usage["output_tokens"].as_f64().unwrap()),
        ("terret_model_cost_nanodollars_total", cost),
        (r#"terret_http_requests_total{method="POST",route="/v1/responses",status="200"}"#, 3.0),
        (r#"terret_http_request_seconds_count{method="POST",route="/v1/responses"}"#, 3.0),
    ];
    until_scraped(api, &done).await;
}

#[tokio::test]
async fn nothing_that_a_client_chooses_becomes_a_label() {
    let stack = Stack::start().await;
    for name in ["CHOSEN1", "CHOSEN2"] {
        stack.api.get(&format!("/{name}")).await;
        stack.api.get(&format!("/{name}/v1/sessions/{name}?q={name}")).await;
        Answer::to(stack.api.request(Method::from_bytes(name.as_bytes()).unwrap(), "/v1/uhp")).await;
    }
    let metrics = scrape(&stack.api).await;
    assert_eq!(metrics.keys().find(|series| series.contains("CHOSEN")), None);
    for labels in [
        r#"method="GET",route="unknown",status="404""#,
        r#"method="GET",route="/v1/sessions/{session_id}",status="404""#,
        r#"method="other",route="/v1/uhp",status="405""#,
    ] {
        assert_eq!(
            metrics.get(&format!("terret_http_requests_total{{{labels}}}")),
            Some(&2.0),
            "{metrics:#?}"
        );
    }
}

/// What was posted to `/v1/traces`.
struct Collector {
    url: String,
    bodies: watch::Receiver<Vec<Bytes>>,
}

impl Collector {
    async fn start() -> Self {
        isolate_network();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, (received, bodies)) =
            (format!("http://{}", listener.local_addr().unwrap()), watch::channel(Vec::new()));
        let receive = move |body: Bytes| {
            received.send_modify(|bodies| bodies.push(body));
            async {}
        };
        let routes = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, bodies }
    }

    async fn span(&self, service: &str, name: &str) -> Span {
        let find = |bodies: &Vec<Bytes>| {
            let batches = bodies
                .iter()
                .flat_map(|body| ExportTraceServiceRequest::decode(&body[..]).unwrap().resource_spans);
            let batches = batches.filter(|batch| {
                attribute(&batch.resource.as_ref().unwrap().attributes, "service.name") == service
            });
            batches
                .flat_map(|batch| batch.scope_spans)
                .flat_map(|scope| scope.spans)
                .find(|span| span.name == name)
        };
        let mut bodies = self.bodies.clone();
        find(&within_patience(name, bodies.wait_for(|bodies| find(bodies).is_some())).await.unwrap()).unwrap()
    }
}

fn attribute<'a>(attributes: &'a [KeyValue], key: &str) -> &'a str {
    match attributes.iter().find(|it| it.key == key).and_then(|it| it.value.as_ref()?.value.as_ref()) {
        Some(StringValue(text)) => text,
        other => panic!("{key} is {other:?}"),
    }
}

#[tokio::test]
async fn a_task_is_one_trace_from_the_client_to_the_runner_and_holds_no_text() {
    let collector = Collector::start().await;
    let builder = Stack::builder().set("otlp-endpoint", &collector.url);
    let mut stack = builder.variable("OTEL_BSP_SCHEDULE_DELAY", Some("20")).start().await;
    let prompt =
        format!("private-words [[sh:echo private-words > private-words.txt]]{}", model_call("private-words"));
    let parent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    let response = Answer::to(stack.api.task(prompt).header("traceparent", parent)).await.ok();
    let share = stack.api.post(&Api::session_path(&response, "/share"), json!({})).await.ok();
    let share = share["id"].as_str().unwrap();
    let view =
        stack.api.request(Method::GET, &format!("/v1/shares/{share}")).header("traceparent", "private-words");
    Answer::to(view).await.ok();

    let request = collector.span("terret-gateway", "POST /v1/responses").await;
    assert_eq!((&request.trace_id[..], &request.parent_span_id[..]), (&[0xab; 16][..], &[0xcd; 8][..]));
    let (recorded, run) =
        (collector.span("terret-gateway", "task").await, collector.span("terret-runner", "task").await);
    let call = collector.span("terret-gateway", "model call").await;
    let checkpoint = collector.span("terret-gateway", "POST /internal/attempts/{id}/checkpoint").await;
    for (child, parent) in [(&recorded, &request), (&run, &request), (&call, &recorded), (&checkpoint, &run)]
    {
        assert_eq!(
            (&child.trace_id, &child.parent_span_id),
            (&parent.trace_id, &parent.span_id),
            "{}",
            child.name
        );
    }
    assert_eq!(
        [&recorded, &run].map(|span| attribute(&span.attributes, "id")),
        [response["id"].as_str().unwrap(); 2]
    );
    assert_eq!(attribute(&call.attributes, "gen_ai.request.model"), response["model"]);
    assert!(collector.span("terret-gateway", "GET /v1/shares/{share_id}").await.parent_span_id.is_empty());

    stack.stop().await;
    let all = collector.bodies.borrow().concat();
    for unwanted in ["private-words", PROVIDER_KEY, API_KEY, share, "/readyz"] {
        assert!(!String::from_utf8_lossy(&all).contains(unwanted), "{unwanted} was exported");
    }
}

#[tokio::test]
async fn a_collector_that_is_down_holds_up_neither_a_task_nor_a_stop() {
    let mut stack =
        Stack::builder().set("otlp-endpoint", format!("http://127.0.0.1:{}", reserve_port())).start().await;
    stack.api.complete("x").await;
    stack.stop().await;
    assert!(!stack.logs().iter().any(|line| line.to_string().contains("is being killed")));
}
