//! Every base on a provider of every format.

use serde_json::{Value, json};
use terret_scripted_model::{INPUT_TOKENS, WireFormat};
use terret_testkit::{PROVIDER_KEY, Stack, text};

const PROVIDERS: [(&str, WireFormat, &str, &str); 4] = [
    ("anthropic-messages", WireFormat::Anthropic, "/v1", "claude-sonnet-5-5"),
    ("openai-responses", WireFormat::Responses, "/v1", "gpt-6.2-sol"),
    ("openai-chat", WireFormat::Chat, "/v1", "deepseek-v4-pro"),
    ("gemini", WireFormat::Gemini, "/v1beta", "gemini-3.8-flash"),
];

on_each_base!(@sparingly a_tool_is_used_in_each_format);

/// In one session, so that each provider also gets the history that the others wrote.
async fn a_tool_is_used_in_each_format(base: &'static str) {
    let stack = Stack::builder().real_cli(base).set("allow-addresses", "127.0.0.1").start().await;
    let mut previous = Value::Null;
    for (number, (api, format, path, model)) in (1..).zip(PROVIDERS) {
        let url = format!("{}{path}", stack.model.origin());
        let connection = json!({ "name": format!("own-{api}"), "provider": "compatible", "api": api, "base_url": url, "api_key": PROVIDER_KEY, "models": [model] });
        stack.api.post("/v1/connections", connection).await.ok();

        let earlier = stack.model.calls().len();
        let input = "[[think:Let me see.]][[sh:echo >> lines; echo lines=$(wc -l < lines)]]";
        let task = json!({ "input": input, "model": model, "previous_response_id": previous["id"] });
        previous = stack.api.complete(task).await;
        assert!(text(&previous).contains(&format!("lines={number}")), "{previous:#}");
        assert!(!previous["metadata"].to_string().contains("conversation_rebuilt"), "{api}");
        let calls = stack.model.calls().split_off(earlier);
        let seen: Vec<_> = calls.iter().map(|call| (call.format, &*call.model, &call.violation)).collect();
        assert_eq!(seen, [(format, model, &None); 2]);
        assert_eq!(previous["usage"]["input_tokens"], 2 * INPUT_TOKENS);
    }
}
