//! What a request to write a harness is held to: its fields, and its `If-Match`.

use std::sync::LazyLock;

use axum::http::HeaderMap;
use axum::http::header::IF_MATCH;
use serde_json::{Value, json};
use terret_protocol::error::ErrorCode;
use terret_protocol::text::one_line;
use utoipa::PartialSchema;

use super::edge::served_version;
use super::extract::typed;
use super::harnesses::HarnessView;
use crate::error::{Error, Result, quoted};
use crate::harnesses::editing::{HarnessWrite, accept_read_spellings, stale};
use crate::store::harnesses::Condition;

/// Versions are dates, so they sort as text.
const STRICT_SINCE: &str = "2026-10-19";
/// What UHP's harness has and the description of ours does not list.
const ALSO_READ: [&str; 2] = ["object", "updatedAt"];
const LEAST_LIKENESS: f64 = 0.7;

static WRITTEN: LazyLock<Vec<String>> = LazyLock::new(fields_of::<HarnessWrite>);
static READ: LazyLock<Vec<String>> = LazyLock::new(fields_of::<HarnessView>);

fn fields_of<T: PartialSchema>() -> Vec<String> {
    json!(T::schema())["properties"]
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys().cloned())
        .collect()
}

pub fn configuration(headers: &HeaderMap, mut body: Value) -> Result<HarnessWrite> {
    let may_echo_base_model = body["followsBaseModel"] == true && body.get("default_model").is_none();
    accept_read_spellings(&mut body);
    let is_strict = served_version(headers) >= Some(STRICT_SINCE);
    if is_strict {
        body.as_object().into_iter().flatten().try_for_each(|(field, _)| check_field(field))?;
    }
    let mut request: HarnessWrite = typed(body)?;
    (request.is_strict, request.may_echo_base_model) = (is_strict, may_echo_base_model);
    Ok(request)
}

fn check_field(field: &str) -> Result<()> {
    let mut known = WRITTEN.iter().chain(&*READ).map(String::as_str).chain(ALSO_READ);
    if known.any(|known| known == field) {
        return Ok(());
    }
    let (param, meant) = (one_line(field, 80), near_miss(field));
    let hint = meant.map(|meant| format!(" Did you mean '{meant}'?")).unwrap_or_default();
    let message = format!("A harness has no field {}.{hint}", quoted(field));
    Err(Error::new(ErrorCode::UnknownField, message).param(param).with("did_you_mean", meant))
}

/// The field that is spelt most like it, or else one that has it as a word.
fn near_miss(field: &str) -> Option<&'static str> {
    let field = one_line(field, 80).to_lowercase();
    let fields = || WRITTEN.iter().map(String::as_str);
    let likeness = fields().map(|known| (strsim::normalized_damerau_levenshtein(&field, known), known));
    let likest =
        likeness.filter(|(likeness, _)| *likeness >= LEAST_LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    likest
        .map(|(_, known)| known)
        .or_else(|| fields().find(|known| known.split('_').any(|word| word == field)))
}

pub fn entity_tag(version: &str) -> String {
    format!("\"{version}\"")
}

/// What the write depends on, for a harness that now has this version.
pub fn precondition<'a>(headers: &HeaderMap, version: &'a str) -> Result<Condition<'a>> {
    let lines = headers.get_all(IF_MATCH).into_iter().map(|line| line.to_str().unwrap_or_default());
    let tags: Vec<&str> = lines.flat_map(|line| line.split(',')).map(str::trim).collect();
    if tags.is_empty() || tags.contains(&"*") {
        return Ok(Condition::Always);
    }
    if tags.contains(&&*entity_tag(version)) { Ok(Condition::HasVersion(version)) } else { Err(stale()) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_near_miss_names_the_field_that_was_meant() {
        for (given, meant) in [
            ("skils", Some("skills")),
            ("systemprompt", Some("system_prompt")),
            ("MaxSteps", Some("max_step")),
            ("model", Some("default_model")),
            ("plugin", Some("plugins")),
            ("colour", None),
        ] {
            assert_eq!(super::near_miss(given), meant);
        }
    }
}
