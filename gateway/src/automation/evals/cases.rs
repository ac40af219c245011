//! An eval's cases, and what each is held to.

use std::collections::HashSet;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};
use terret_protocol::id::{ResponseId, TenantId};
use terret_protocol::secret::sha256_hex;
use utoipa::ToSchema;

use super::case_file;
use crate::Gateway;
use crate::automation::checks::{self, Check};
use crate::error::{Error, Resource, Result, quoted};
use crate::fields::typed;
use crate::store::tasks::Task;
use crate::tasks::input::Input;

const MAX_CASES: usize = 2000;
const MAX_ID_CHARS: usize = 100;
/// Each may be a pattern or a schema, which takes time to validate.
const MAX_OWN_CHECKS: usize = 2000;

/// It has one of `input` and `from_response_id`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = EvalCase)]
pub struct Case {
    /// By default its number, from 1.
    #[serde(default, deserialize_with = "text")]
    pub id: Option<String>,
    /// As in `POST /v1/responses`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<crate::tasks::request::Input>)]
    pub input: Option<Value>,
    /// A past task to do again, from the files and the conversation that it started with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_response_id: Option<String>,
    /// The `value` of an `exact` or `contains` check that has none, and a judge's `reference`.
    #[serde(default, deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// Besides the eval's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// Takes what YAML and JSON leave unquoted, where there is only one way to have written it.
fn text<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Option<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Bool(flag) => Ok(Some(flag.to_string())),
        Value::Number(number) if !number.is_f64() => Ok(Some(number.to_string())),
        _ => Err(D::Error::custom("it is compared as text, so put it in quotes")),
    }
}

impl Case {
    /// The eval's checks and its own, with its expected answer filled in.
    pub fn all_checks(&self, shared: &[Check]) -> Vec<Check> {
        let default = (shared.is_empty() && self.checks.is_empty()).then(Check::exact);
        let checks = shared.iter().chain(&self.checks).chain(&default);
        checks.map(|check| check.expecting(self.expected.as_deref())).collect()
    }

    /// What makes it the same case in another run. `setting` is the [`fingerprint`] of what all cases share.
    pub fn digest(&self, setting: &str) -> String {
        fingerprint(json!([setting, self.input, self.from_response_id, self.expected, self.checks]))
    }

    fn validate(&self, shared: &[Check]) -> Result<()> {
        match (&self.input, &self.from_response_id) {
            (Some(input), None) => _ = Input::parse(input.clone())?,
            (None, Some(_)) => {}
            _ => return Err(Error::invalid("input", "A case has either 'input' or 'from_response_id'.")),
        }
        if self.id.as_ref().is_some_and(|id| !(1..=MAX_ID_CHARS).contains(&id.chars().count())) {
            return Err(Error::invalid("id", format!("A case's id has 1 to {MAX_ID_CHARS} characters.")));
        }
        let is_compared =
            shared.is_empty() && self.checks.is_empty() || shared.iter().any(Check::lacks_value);
        if is_compared && self.expected.as_ref().is_none_or(|expected| expected.trim().is_empty()) {
            return Err(Error::invalid(
                "expected",
                "The case needs 'expected', or checks that do without it.",
            ));
        }
        let own: Vec<_> = self.checks.iter().map(|check| check.expecting(self.expected.as_deref())).collect();
        checks::validate("checks", &own)
    }
}

/// Baselines store it, so neither the order of fields nor a new optional one may change it.
pub fn fingerprint(mut value: Value) -> String {
    fn drop_nulls(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                fields.values_mut().for_each(drop_nulls);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_nulls),
            _ => {}
        }
    }
    drop_nulls(&mut value);
    value.sort_all_objects();
    sha256_hex(value.to_string())
}

/// The eval's checks and every case's own, each with the name of its field.
pub fn named_checks<'a>(shared: &'a mut [Check], cases: &'a mut [Case]) -> Vec<(String, &'a mut Check)> {
    let own =
        cases.iter_mut().enumerate().map(|(index, case)| (format!("cases[{index}]."), &mut case.checks[..]));
    let mut named = Vec::new();
    for (owner, checks) in [(String::new(), shared)].into_iter().chain(own) {
        named.extend(
            checks.iter_mut().enumerate().map(|(index, check)| (format!("{owner}checks[{index}]"), check)),
        );
    }
    named
}

/// The cases from whichever of the two was given, each with an id.
pub fn read(listed: Vec<Case>, text: Option<String>, shared: &[Check]) -> Result<Vec<Case>> {
    let stand_ins: Vec<_> = shared.iter().map(|check| check.expecting(Some("?"))).collect();
    checks::validate("checks", &stand_ins)?;
    let param = if text.is_some() { case_file::PARAM } else { "cases" };
    let given: Vec<(Option<String>, Result<Case>)> = match text {
        Some(_) if !listed.is_empty() => {
            return Err(Error::invalid(param, "Give 'cases' or 'cases_text', not both."));
        }
        Some(text) => {
            let rows = case_file::parse(&text, MAX_CASES + 1)?;
            rows.into_iter().map(|(place, fields)| (Some(place), typed(fields.into()))).collect()
        }
        None => listed.into_iter().map(|case| (None, Ok(case))).collect(),
    };
    if !(1..=MAX_CASES).contains(&given.len()) {
        return Err(Error::invalid(param, format!("An eval has 1 to {MAX_CASES} cases.")));
    }
    if given.iter().flat_map(|(_, case)| case).map(|case| case.checks.len()).sum::<usize>() > MAX_OWN_CHECKS {
        return Err(Error::invalid(
            param,
            format!("The cases may have {MAX_OWN_CHECKS} checks of their own in all."),
        ));
    }
    let (mut cases, mut ids) = (Vec::new(), HashSet::new());
    for (index, (place, case)) in given.into_iter().enumerate() {
        let case = case.and_then(|mut case| {
            case.validate(shared)?;
            let id = case.id.get_or_insert_with(|| (index + 1).to_string());
            match ids.insert(id.clone()) {
                true => Ok(case),
                false => Err(Error::invalid("id", format!("An earlier case has the id {}.", quoted(id)))),
            }
        });
        cases.push(case.map_err(|error| match place {
            Some(place) => Error::invalid(param, format!("In the cases, {place}: {error}")),
            None => error.within(&format!("cases[{index}]")),
        })?);
    }
    Ok(cases)
}

impl Gateway {
    pub(super) async fn past_task(&self, tenant: &TenantId, id: &str) -> Result<Task> {
        self.stored_task(tenant, &ResponseId::from_client(id)?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cases_digest_is_fixed_however_it_is_spelt() {
        for (message, judge) in [
            (json!({ "role": "user", "content": "a" }), json!({ "harness_id": "h" })),
            (json!({ "content": "a", "role": "user" }), json!({ "model": null, "harness_id": "h" })),
        ] {
            let checks = json!([{ "type": "judge", "judge": judge, "rubric": "r" }]);
            let case =
                Case::deserialize(json!({ "input": [message], "expected": "b", "checks": checks })).unwrap();
            assert_eq!(
                case.digest("shared"),
                "8c6dbc64d128060b14438b2192d2f233620d76a19d2b6eddb4464c1ecf544d46"
            );
        }
    }
}
