//! Short forms for the tests of files and sessions.

use std::io::{Cursor, Read};
use std::path::PathBuf;

use reqwest::multipart::{Form, Part};
use reqwest::{Body, Method};
use serde_json::{Value, json};
use terret_testkit::{Answer, Api, Stack, Stream, eventually, items};

/// A task on a new harness of that base with these approval rules.
pub async fn guarded_task(api: &Api, base: &str, approvals: Value, input: &str) -> Value {
    let harness = api.post("/v1/harnesses", json!({ "base": base, "approvals": approvals })).await.ok();
    json!({ "input": input, "metadata": { "harness_id": harness["id"] } })
}

pub async fn next_item(stream: &mut Stream, kind: &str) -> Value {
    loop {
        let item = stream.until("response.output_item.done").await["item"].take();
        if item["type"] == kind {
            return item;
        }
    }
}

pub async fn decide(api: &Api, approval: &Value, decision: Value) -> Answer {
    api.post(&format!("/v1/approvals/{}/decision", approval["id"].as_str().unwrap()), decision).await
}

/// The task that answers a response's question.
pub fn answer_to(asker: &Value, answer: &str) -> Value {
    let id = &items(asker, "input_request")[0]["id"];
    json!({ "previous_response_id": asker["id"], "input": [{ "type": "input_response", "input_request_id": id, "answer": answer }] })
}

pub async fn turns(api: &Api, response: &Value) -> Value {
    api.get(&Api::session_path(response, "/turns")).await.ok()["turns"].take()
}

pub async fn try_upload(api: &Api, name: &str, content: impl Into<Body>) -> Answer {
    let form = Form::new().part("file", Part::stream(content).file_name(name.to_owned()));
    Answer::to(api.request(Method::POST, "/v1/files").multipart(form)).await
}

pub async fn upload(api: &Api, name: &str, content: impl Into<Body>) -> Value {
    try_upload(api, name, content).await.ok()
}

pub fn stored(file: &Value) -> Value {
    json!({ "type": "input_file", "file_id": file["id"] })
}

pub fn inline(name: &str, text: &str) -> Value {
    json!({ "type": "input_file", "filename": name, "file_data": format!("data:text/plain,{text}") })
}

/// A task with these file parts, in a new session unless `previous` is a response.
pub fn task_with(previous: &Value, prompt: &str, parts: &[Value]) -> Value {
    let content = [&[json!({ "type": "input_text", "text": prompt })], parts].concat();
    json!({ "input": [{ "role": "user", "content": content }], "previous_response_id": previous["id"] })
}

/// One text field of each object in a list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

pub fn citations(response: &Value) -> Vec<&Value> {
    let lists = items(response, "message").into_iter().map(|message| &message["content"][0]["annotations"]);
    lists.flat_map(|list| list.as_array().unwrap()).collect()
}

pub fn cited(response: &Value) -> Vec<&str> {
    citations(response).into_iter().map(|citation| citation["filename"].as_str().unwrap()).collect()
}

/// The route of a cited file, with `/content` or `/pdf` as `rest`.
pub fn cited_path(response: &Value, name: &str, rest: &str) -> String {
    let citation = citations(response).into_iter().find(|citation| citation["filename"] == name);
    let citation = citation.unwrap_or_else(|| panic!("{name} is not cited: {response:#}"));
    let [container, file] = ["container_id", "file_id"].map(|field| citation[field].as_str().unwrap());
    format!("/v1/containers/{container}/files/{file}{rest}")
}

pub async fn download(api: &Api, response: &Value, name: &str) -> String {
    let answer = api.get(&cited_path(response, name, "/content")).await;
    assert_eq!(answer.status, 200, "{}", answer.json);
    String::from_utf8(answer.bytes).unwrap()
}

pub async fn listed(api: &Api, response: &Value) -> Vec<String> {
    let list = api.get(&Api::session_path(response, "/files")).await.ok();
    column(&list["files"], "filename").into_iter().map(str::to_owned).collect()
}

/// The session's archive, as `name=content`.
pub async fn zipped(api: &Api, response: &Value) -> Vec<String> {
    let archive = api.get(&Api::session_path(response, "/files/archive")).await;
    assert_eq!(archive.header("content-type"), "application/zip");
    let mut archive = zip::ZipArchive::new(Cursor::new(archive.bytes)).unwrap();
    let entry = |index| {
        let mut entry = archive.by_index(index).unwrap();
        let mut line = format!("{}=", entry.name().unwrap());
        entry.read_to_string(&mut line).unwrap();
        line
    };
    let count = listed(api, response).await.len();
    (0..count).map(entry).collect()
}

/// What the response's first command printed.
pub fn printed(response: &Value) -> &str {
    items(response, "function_call_output")[0]["output"].as_str().unwrap()
}

/// Each as `code: message`.
pub fn warnings(response: &Value) -> Vec<String> {
    let warnings = response["metadata"]["warnings"].as_array().into_iter().flatten();
    warnings
        .map(|it| format!("{}: {}", it["code"].as_str().unwrap(), it["message"].as_str().unwrap()))
        .collect()
}

#[track_caller]
pub fn assert_warned(response: &Value, code: &str, words: &str) {
    let warnings = warnings(response);
    assert!(
        matches!(&warnings[..], [only] if only.starts_with(code) && only.contains(words)),
        "{warnings:?}"
    );
}

fn children(directory: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Every stored object, whole or not.
pub fn blobs(stack: &Stack) -> Vec<PathBuf> {
    children(stack.data_dir.join("state/blobs")).flat_map(children).flat_map(children).collect()
}

pub fn blobs_holding(stack: &Stack, content: &str) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| std::fs::read(path).is_ok_and(|bytes| bytes == content.as_bytes());
    blobs(stack).into_iter().filter(holds).collect()
}

pub fn directories(stack: &Stack) -> Vec<PathBuf> {
    children(stack.data_dir.join("sessions")).collect()
}

pub async fn until(what: &str, holds: impl Fn() -> bool) {
    eventually(what, async || holds().then_some(())).await;
}

/// Of the default tenant, with the files that the database holds itself.
pub async fn stored_bytes(stack: &Stack) -> u64 {
    let tenants = stack.api.get("/v1/tenants").await.ok();
    let default = tenants["tenants"].as_array().unwrap().iter().find(|tenant| tenant["name"] == "default");
    default.unwrap()["stored_bytes"].as_u64().unwrap()
}

pub async fn until_nothing_is_stored(stack: &Stack) {
    until("the blobs to be deleted", || blobs(stack).is_empty()).await;
    eventually("no bytes to be counted", async || (stored_bytes(stack).await == 0).then_some(())).await;
    until("the workspaces to be removed", || directories(stack).is_empty()).await;
}
