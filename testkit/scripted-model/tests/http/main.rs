//! The scripted model as a provider's client sees it.

mod formats;
mod strictness;
mod wire;

use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use terret_scripted_model::{Options, ScriptedModel};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[expect(deprecated, reason = "ring is the only provider that the workspace builds")]
fn client() -> Outcome<Client> {
    // Loading the system's certificates takes longer than most tests do.
    _ = rustls::crypto::ring::default_provider().install_default();
    Ok(Client::builder().no_proxy().tls_certs_only([]).build()?)
}

fn post(model: &ScriptedModel, route: &str, mut body: Value) -> Outcome<RequestBuilder> {
    body["model"] = json!("m");
    let request = client()?.post(format!("{}/v1/{route}", model.origin()));
    Ok(request.header("anthropic-version", "2023-06-01").bearer_auth("key-1").json(&body))
}

async fn plain(model: &ScriptedModel, route: &str, body: Value) -> Outcome<Value> {
    Ok(post(model, route, body)?.send().await?.json().await?)
}

async fn stream(model: &ScriptedModel, prompt: &str) -> Outcome<Response> {
    Ok(post(model, "responses", json!({"input": prompt, "stream": true}))?.send().await?)
}

async fn answer(model: &ScriptedModel, input: Value) -> Outcome<Value> {
    Ok(plain(model, "responses", json!({"input": input})).await?["output"][0]["content"][0]["text"].take())
}

async fn read_until(response: &mut Response, wanted: &str) -> Outcome<String> {
    let mut read = String::new();
    while !read.contains(wanted) {
        read += std::str::from_utf8(&response.chunk().await?.ok_or("the stream ended")?)?;
    }
    Ok(read)
}

fn events(stream: &str) -> Vec<&str> {
    stream.lines().filter_map(|line| line.strip_prefix("event: ")).collect()
}

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

#[tokio::test]
async fn a_script_goes_on_after_each_tool_result() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let prompt = r#"[[think:hm]][[say:let me]][[say: look]][[sh:ls]] then [[mcp:add:{"a":[1]}]]"#;
    let tools =
        ["Bash", "mcp__sums__add"].map(|name| json!({"name": name, "input_schema": {"type": "object"}}));
    let mut messages = vec![user(format!(" {prompt}"))];
    let mut replies = Vec::new();
    for output in ["a.txt", "1", "unread"] {
        let body = json!({"messages": messages, "tools": tools, "max_tokens": 99});
        let reply = plain(&model, "messages", body).await?;
        let id = &reply["content"].as_array().and_then(|blocks| blocks.last()).ok_or("no content")?["id"];
        messages.push(json!({"role": "assistant", "content": reply["content"]}));
        let reminder = json!({"type": "text", "text": "<system-reminder>go on</system-reminder>"});
        messages.push(user(json!([{"type": "tool_result", "tool_use_id": id, "content": output}, reminder])));
        replies.push(reply);
    }
    assert_eq!(replies[0]["content"][0]["thinking"], "hm");
    assert_eq!(replies[0]["content"][1]["text"], "let me look");
    assert_eq!(replies[0]["content"][2]["input"], json!({"command": "ls"}));
    assert_eq!(replies[0]["stop_reason"], "tool_use");
    assert_eq!(replies[1]["content"][0]["name"], "mcp__sums__add");
    assert_eq!(replies[2]["content"], json!([{"type": "text", "text": "tool output: 1"}]));
    assert_eq!(replies[2]["usage"]["input_tokens"], 80);
    assert_eq!(model.calls().iter().filter(|call| call.billed && call.prompt == prompt).count(), 3);
    Ok(())
}

#[tokio::test]
async fn a_stream_opens_each_item_before_its_deltas() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let text = stream(&model, "[[think:hm]][[say:a b]][[tool:files.read:{}]]").await?.text().await?;
    assert_eq!(
        events(&text).join(" ").replace("response.", ""),
        "created output_item.added reasoning_summary_part.added reasoning_summary_text.delta \
         reasoning_summary_text.done reasoning_summary_part.done output_item.done \
         output_item.added content_part.added output_text.delta output_text.delta output_text.done \
         content_part.done output_item.done output_item.added function_call_arguments.delta \
         function_call_arguments.done output_item.done completed"
    );
    assert!(text.contains(r#""namespace":"files","name":"read""#));
    Ok(())
}

#[tokio::test]
async fn the_shell_is_reached_by_code_when_that_is_the_only_way() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let namespace =
        json!({"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]});
    let input = json!([{"type": "additional_tools", "tools": [namespace]}, user("[[sh:ls]]")]);
    let reply = plain(&model, "responses", json!({"input": input})).await?;
    assert_eq!(reply["output"][0]["input"], r#"text((await tools.exec_command({"cmd":"ls"})).output)"#);
    assert_eq!(answer(&model, json!("[[sh:ls]]")).await?, "no shell tool offered");
    Ok(())
}

#[tokio::test]
async fn a_tool_that_is_not_on_offer_is_searched_for_once() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let prompt = user("[[say:looking]][[mcp:add-one:{}]]");
    let request = |input| json!({"input": input, "tools": [{"type": "tool_search"}]});
    let found = |tools| request(json!([prompt, {"type": "tool_search_output", "tools": tools}]));
    let search = plain(&model, "responses", request(json!([prompt]))).await?;
    assert_eq!(search["output"][1]["arguments"]["query"], "add-one");
    let call = plain(&model, "responses", found(json!([{"type": "function", "name": "add_one"}]))).await?;
    assert_eq!(call["output"][0]["name"], "add_one");
    let given_up = plain(&model, "responses", found(json!([]))).await?;
    assert_eq!(given_up["output"][0]["content"][0]["text"], "no tool ending in add-one offered");
    Ok(())
}

#[tokio::test]
async fn a_question_goes_to_the_servers_ask_user_under_any_name_and_is_asked_once() -> Outcome {
    let aliases = terret_scripted_model::conformance_aliases();
    let model = ScriptedModel::start(Options { aliases, ..Options::default() }).await?;
    let prompt = user(r#"Call ask_user with kind "secret"."#);
    for name in ["mcp__terret__ask_user", "mcp_terret_ask_user", "terret__ask_user", "terret_ask_user"] {
        let tools = ["ask_user", name].map(|name| json!({"type": "function", "name": name}));
        let reply = plain(&model, "responses", json!({"input": [prompt], "tools": tools})).await?;
        assert_eq!(reply["output"][0]["name"], name);
        assert_eq!(reply["output"][0]["arguments"], r#"{"kind":"secret","prompt":"The deploy token?"}"#);
    }
    assert_eq!(answer(&model, json!([prompt, user("You asked: The deploy token?")])).await?, "ok");
    Ok(())
}

#[tokio::test]
async fn quoted_prompts_are_recalled_but_play_neither_directives_nor_aliases() -> Outcome {
    let aliases = vec![("Greet".into(), "[[say:hello]]".into())];
    let model = ScriptedModel::start(Options { aliases, ..Options::default() }).await?;
    assert_eq!(answer(&model, json!("Greet me")).await?, "hello");
    assert_eq!(answer(&model, json!("Anything else")).await?, "ok");
    let latest = "<earlier_conversation>Greet [[http:500]]</earlier_conversation> [[recall]]";
    let input = json!([user("first [[say:a]]"), user(latest)]);
    assert_eq!(answer(&model, input).await?, "recall: first (say:a) | Greet (http:500)");
    Ok(())
}

#[tokio::test]
async fn a_gate_holds_the_stream_until_it_is_opened() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let mut response = stream(&model, "[[say:before]][[gate:g]][[stamps:1:0]]").await?;
    read_until(&mut response, "before").await?;
    let opened_at = terret_scripted_model::monotonic_time().as_nanos();
    model.open_gate("g");
    let rest = response.text().await?;
    let stamp = rest.split(['@', ';']).nth(1).ok_or("no stamp")?;
    assert!(stamp.parse::<u128>()? >= opened_at);
    Ok(())
}

#[tokio::test]
async fn a_caller_that_hangs_up_is_not_billed() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let response = stream(&model, "[[gate:never]]").await?;
    assert!(model.calls()[0].billed);
    drop(response);
    assert_eq!(model.called(|call| !call.billed).await.path, "/v1/responses");
    Ok(())
}

#[tokio::test]
async fn dropping_the_model_cuts_its_streams() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let response = stream(&model, "[[gate:never]]").await?;
    drop(model);
    assert!(response.text().await.is_err());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn drop_cuts_only_the_first_request() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    let prompt = "[[say:one two]][[drop]]";
    let mut response = stream(&model, prompt).await?;
    assert!(!read_until(&mut response, "one ").await?.contains("two"));
    assert!(response.text().await.is_err());
    assert_eq!(answer(&model, json!(prompt)).await?, "one two");
    assert!(answer(&model, json!("plain [[drop]]")).await.is_err());
    assert_eq!(model.calls().iter().map(|call| call.billed).collect::<Vec<_>>(), [false, true, false]);
    Ok(())
}

#[tokio::test]
async fn a_token_limit_cuts_the_reply_and_is_what_it_bills() -> Outcome {
    let model = ScriptedModel::start(Options::default()).await?;
    for (limit, status, billed, deltas) in [(19, "incomplete", 19, 19), (20, "completed", 7, 20)] {
        let body = json!({"input": "[[stream:20:0]]", "max_output_tokens": limit});
        let reply = plain(&model, "responses", body).await?;
        let text: String = (0..deltas).map(|index| format!("d{index} ")).collect();
        assert_eq!(reply["status"], status);
        assert_eq!(reply["usage"]["output_tokens"], billed);
        assert_eq!(reply["output"][0]["content"][0]["text"], text);
    }
    let body = json!({"messages": [user("[[say:a b]][[tool:x]]")], "max_tokens": 1});
    let reply = plain(&model, "messages", body).await?;
    assert_eq!(reply["content"], json!([{"type": "text", "text": "a "}]));
    assert_eq!(reply["stop_reason"], "max_tokens");
    assert_eq!(reply["usage"]["output_tokens"], 1);
    Ok(())
}

#[tokio::test]
async fn failures_have_the_shape_of_their_api_and_echo_the_key() -> Outcome {
    let model = ScriptedModel::start(Options { key: Some("key-1".into()), ..Options::default() }).await?;
    let response = stream(&model, "[[http:429]]").await?;
    assert_eq!(response.status(), 429);
    assert_eq!(response.json::<Value>().await?["error"]["code"], "rate_limit_exceeded");
    let response = post(&model, "messages", json!({}))?.header("x-api-key", "key-2").send().await?;
    assert_eq!(response.status(), 401);
    assert_eq!(
        response.json::<Value>().await?["error"],
        json!({"type": "authentication_error", "message": "incorrect API key (status 401, key key-2)"})
    );
    assert_eq!(model.calls().iter().map(|call| call.billed).collect::<Vec<_>>(), [false, false]);
    Ok(())
}

#[tokio::test]
async fn models_are_listed_only_when_given() -> Outcome {
    for (models, status, id) in [(Some(vec!["m".into()]), 200, json!("m")), (None, 404, Value::Null)] {
        let model = ScriptedModel::start(Options { models, ..Options::default() }).await?;
        let response = client()?.get(format!("{}/v1/models", model.origin())).send().await?;
        assert_eq!(response.status(), status);
        assert_eq!(response.json::<Value>().await?["data"][0]["id"], id);
        assert!(model.calls().is_empty());
    }
    Ok(())
}
