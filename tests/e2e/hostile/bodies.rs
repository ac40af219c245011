use std::time::Duration;

use futures_util::future::select_all;
use serde_json::json;
use terret_testkit::{API_KEY, Stack, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

#[tokio::test]
async fn unfinished_bodies_use_up_only_their_own_tenants_share() {
    let stack = Stack::builder().set("max-body-bytes", 4096).start().await;
    let other = stack.tenant("other").await;
    let mut held = Vec::new();
    for _ in 0..5 {
        let mut socket = TcpStream::connect(stack.url.trim_start_matches("http://")).await.unwrap();
        let head = format!(
            "POST /v1/preflight HTTP/1.1\r\nhost: terret\r\nauthorization: Bearer {API_KEY}\r\ncontent-length: 4096"
        );
        socket.write_all(format!("{head}\r\n\r\n{}", " ".repeat(4000)).as_bytes()).await.unwrap();
        held.push(socket);
    }
    let statuses = held.iter_mut().map(|socket| {
        Box::pin(async {
            let mut status = [0; 12];
            socket.read_exact(&mut status).await.unwrap();
            status
        })
    });
    assert_eq!(&select_all(statuses).await.0, b"HTTP/1.1 429");

    let large = json!({ "input": "x".repeat(4000) });
    let refusal = stack.api.post("/v1/preflight", large.clone()).await.refused(429, "rate_limited");
    assert!(refusal["message"].as_str().unwrap().contains("16384 bytes"), "{refusal}");
    other.post("/v1/preflight", large.clone()).await.ok();

    drop(held);
    let is_taken =
        async || (stack.api.post("/v1/preflight", large.clone()).await.status == 200).then_some(());
    eventually("the share to be given back", is_taken).await;
}

#[tokio::test]
async fn any_body_that_is_too_deep_is_told_the_limit() {
    let stack = Stack::start().await;
    for depth in [101, 200] {
        let input = (0..depth).fold(json!(1), |inner, _| json!([inner]));
        let refusal =
            stack.api.post("/v1/responses", json!({ "input": input })).await.refused(400, "invalid_input");
        assert_eq!(refusal["message"], "The body may be nested 100 deep.");
    }
}

#[tokio::test]
async fn a_client_that_goes_silent_is_hung_up_on() {
    let stack = Stack::builder().set("client-timeout-seconds", 1).start().await;
    let silent_after = async |sent: String| {
        let mut socket = TcpStream::connect(stack.url.trim_start_matches("http://")).await.unwrap();
        socket.write_all(sent.as_bytes()).await.unwrap();
        let mut answer = String::new();
        timeout(Duration::from_secs(60), socket.read_to_string(&mut answer)).await.unwrap().unwrap();
        answer
    };
    let body_of = |path, kind| {
        let headers =
            format!("authorization: Bearer {API_KEY}\r\ncontent-type: {kind}\r\ncontent-length: 99");
        silent_after(format!("POST {path} HTTP/1.1\r\nhost: terret\r\n{headers}\r\n\r\n--"))
    };
    // A task that says nothing for longer is no silence of the client's.
    let (nothing, half_a_head, json, upload, _) = tokio::join!(
        silent_after(String::new()),
        silent_after("GET /healthz HTTP/1.1\r\nhost:".into()),
        body_of("/v1/responses", "application/json"),
        body_of("/v1/files", "multipart/form-data; boundary=b"),
        stack.api.complete("[[sh:sleep 3]]"),
    );
    assert_eq!([nothing, half_a_head], ["", ""]);
    for answer in [json, upload] {
        assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("body came for 1 seconds"), "{answer}");
    }
}
