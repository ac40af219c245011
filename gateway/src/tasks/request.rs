//! The body of `POST /v1/responses`.

use std::num::{NonZeroU32, NonZeroU64};

use serde::Deserialize;
use serde_json::{Map, Value};
use terret_protocol::money::Usd;
use terret_protocol::provider::Effort;
use terret_protocol::secret::sha256_hex;
use utoipa::ToSchema;

use super::format::TextSettings;

#[derive(Debug, Default, Deserialize, ToSchema)]
pub struct CreateResponse {
    /// The work: a string, or a list of messages.
    #[schema(value_type = Input)]
    pub input: Value,
    /// Omitted means the session's harness's default.
    pub model: Option<String>,
    pub metadata: Option<RequestMetadata>,
    /// Answer with server-sent events.
    pub stream: Option<bool>,
    /// Answer as soon as the task is accepted.
    pub background: Option<bool>,
    /// Continue the session of that response.
    pub previous_response_id: Option<String>,
    /// Run in a new session that starts from the files and the conversation as `previous_response_id` left them.
    pub branch: Option<bool>,
    pub text: Option<TextSettings>,
    pub reasoning: Option<Reasoning>,
    /// Guidance for this task only.
    pub instructions: Option<String>,
    /// Keep the response for later reads. True by default.
    pub store: Option<bool>,
    /// The most tokens that the model may generate in the whole task.
    #[schema(value_type = Option<u64>, minimum = 1)]
    pub max_output_tokens: Option<NonZeroU64>,
    /// The most rounds of tool calls.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub max_step: Option<NonZeroU32>,
    /// No model call starts once the task has cost this much.
    pub max_cost_usd: Option<Usd>,
    /// The most time from when the task leaves the queue.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub timeout_seconds: Option<NonZeroU32>,
    /// A git repository for a session's first task to start from.
    pub repository: Option<crate::git::RepositoryRequest>,
    /// Any other field has no effect, and is named in the response's `metadata.ignored_fields`.
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub ignored: Map<String, Value>,
}

#[derive(Debug, Deserialize, ToSchema)]
pub struct Reasoning {
    /// `low`, `medium` or `high`, in place of the CLI's own. Any other is ignored.
    #[schema(value_type = Option<String>)]
    effort: Option<Value>,
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    ignored: Map<String, Value>,
}

impl Reasoning {
    pub fn of(effort: Effort) -> Self {
        Self { effort: Some(serde_json::json!(effort)), ignored: Map::new() }
    }

    pub fn effort(&self) -> Option<Effort> {
        Effort::deserialize(self.effort.as_ref()?).ok()
    }

    pub fn ignored_fields(&self) -> impl Iterator<Item = String> {
        let effort = (self.effort.is_some() && self.effort().is_none()).then_some("effort");
        effort
            .into_iter()
            .chain(self.ignored.keys().map(String::as_str))
            .map(|field| format!("reasoning.{field}"))
    }
}

/// Describes `input` in the API description. The parser reads it by hand, to name the part at fault.
#[derive(serde::Serialize, ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub enum Input {
    Text(String),
    Items(Vec<std::collections::HashMap<String, Value>>),
}

#[derive(Debug, Default, Deserialize, ToSchema)]
pub struct RequestMetadata {
    /// A harness's id, a route's name, or the name of a base for the tenant's oldest harness on it.
    pub harness_id: Option<String>,
    /// Continue that session.
    pub session_id: Option<String>,
    /// The id of the environment to read, in place of the harness's.
    pub environment: Option<String>,
    /// The default memory of the session that this task starts. The harness's agent must hold a privilege on it.
    pub memory: Option<String>,
    /// False refuses a model that the harness cannot serve, where Terret would run its default.
    pub model_fallback: Option<bool>,
    /// Any other field comes back on the response, unless its name is one of the response's own or starts with `terret_`.
    #[serde(flatten)]
    #[schema(value_type = std::collections::HashMap<String, Value>)]
    pub client: Map<String, Value>,
}

/// Equal for requests that ask for the same work, however they are spelt and however they wait for it.
pub fn digest(mut request: Value) -> String {
    if let Some(fields) = request.as_object_mut() {
        fields.retain(|name, _| name != "stream" && name != "background");
    }
    // The digest outlives the session, and a secret answer could be guessed from it.
    for item in request.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten() {
        if item["type"] == super::answer::ITEM_TYPE {
            item["answer"].take();
        }
    }
    request.sort_all_objects();
    sha256_hex(request.to_string())
}

impl CreateResponse {
    pub fn ignored_fields(&self) -> Vec<String> {
        let of_text =
            self.text.iter().flat_map(|text| text.ignored.keys()).map(|field| format!("text.{field}"));
        let of_reasoning = self.reasoning.iter().flat_map(Reasoning::ignored_fields);
        self.ignored.keys().cloned().chain(of_text).chain(of_reasoning).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::digest;

    #[test]
    fn only_the_work_decides_a_digest() {
        let request = digest(json!({ "input": "a", "metadata": { "x": 1, "y": 2 } }));
        assert_eq!(digest(json!({ "stream": true, "metadata": { "y": 2, "x": 1 }, "input": "a" })), request);
        assert_ne!(digest(json!({ "input": "a", "metadata": { "x": 1, "y": 3 } })), request);
        let answer = |text| digest(json!({ "input": [{ "type": "input_response", "answer": text }] }));
        assert_eq!(answer("1234"), answer("4321"));
    }
}
