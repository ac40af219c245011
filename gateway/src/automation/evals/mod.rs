//! Evals: cases × pairs × repeats, each trial an ordinary task that is then graded.

mod case_file;
mod cases;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod plan;
pub mod scorecard;
pub mod statistics;
pub mod trial;
mod trials;

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use terret_protocol::error::ErrorCode;
use terret_protocol::id::{RunId, TenantId};
use terret_protocol::money::Usd;
use utoipa::ToSchema;

use self::cases::Case;
pub use self::trials::advance;
use super::checks::Check;
use super::definitions::{About, Spec, read_spec};
use super::pair::Pair;
use super::runs::conflict;
use crate::Gateway;
use crate::access::Caller;
use crate::error::{Error, Result};
use crate::fields::{MAX_DEPTH, is_too_deep};
use crate::store::definitions::Definition;
use crate::store::keys::Scope;
use crate::store::runs::RunStatus;

const MAX_PAIRS: usize = 12;
const MAX_REPEATS: u32 = 100;
const MAX_CONCURRENCY: u32 = 64;
const MAX_TRIALS: usize = 20_000;
const MAX_DESCRIPTION_CHARS: usize = 500;
const MAX_TASK_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = EvalWrite)]
pub struct EvalSpec {
    name: String,
    #[serde(default)]
    description: String,
    /// From 1 to 12.
    pairs: Vec<Pair>,
    /// Every trial has to pass them. With none here or in a case, its answer has to be its `expected`.
    #[serde(default)]
    checks: Vec<Check>,
    /// How often each pair does each case; once by default.
    #[serde(default = "once")]
    repeats: u32,
    /// How many trials run at a time; 4 by default.
    #[serde(default = "a_few")]
    concurrency: u32,
    /// A fall in pass rate of more than this, from 0 to 1, is a regression even if chance could explain it.
    max_drop: Option<f64>,
    #[serde(default)]
    task: TaskSettings,
    #[serde(default)]
    cases: Vec<Case>,
    /// In place of `cases`: the text of a CSV or JSON Lines file. It is read back as `cases`.
    cases_text: Option<String>,
}

/// What every trial's task is given, as in `POST /v1/responses`.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = EvalTaskSettings)]
struct TaskSettings {
    instructions: Option<String>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_step: Option<NonZeroU32>,
    max_cost_usd: Option<Usd>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    timeout_seconds: Option<NonZeroU32>,
    /// For the cases that have an `input`.
    #[schema(value_type = Option<crate::git::RepositoryRequest>)]
    repository: Option<Value>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EvalRunRequest {
    /// The run fails, and starts no further task, once its trials and judges have cost this much.
    max_cost_usd: Option<Usd>,
}

fn once() -> u32 {
    1
}

fn a_few() -> u32 {
    4
}

impl Spec for EvalSpec {
    const KIND: &str = "eval";
    const ID_PREFIX: &str = "eval_";
    const NOT_FOUND: ErrorCode = ErrorCode::EvalNotFound;
    const READ_ONLY: &[&str] = &["baseline_run_id"];
    const MAX_BYTES: usize = 4 << 20;
}

/// An eval's state. It repeats a little of the spec, so that a list need not read the cases.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = EvalOutline)]
struct Outline {
    description: String,
    case_count: usize,
    pair_count: usize,
    baseline_run_id: Option<RunId>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Eval)]
pub struct EvalView {
    #[serde(flatten)]
    about: About,
    /// The run that later ones are compared with.
    baseline_run_id: Option<RunId>,
    #[serde(flatten)]
    spec: EvalSpec,
}

#[derive(Serialize, ToSchema)]
pub struct EvalSummary {
    #[serde(flatten)]
    about: About,
    name: String,
    #[serde(flatten)]
    outline: Outline,
}

impl EvalView {
    pub fn new(eval: &Definition) -> Result<Self> {
        Ok(Self {
            about: eval.about(),
            baseline_run_id: Outline::deserialize(&eval.state)?.baseline_run_id,
            spec: eval.spec()?,
        })
    }
}

impl EvalSummary {
    pub fn new(eval: &Definition) -> Result<Self> {
        Ok(Self { about: eval.about(), name: eval.name.clone(), outline: Outline::deserialize(&eval.state)? })
    }
}

impl EvalSpec {
    fn read(body: Value) -> Result<Self> {
        let mut spec: Self = read_spec(body)?;
        for (field, value, most) in [
            ("pairs", spec.pairs.len() as u32, MAX_PAIRS as u32),
            ("repeats", spec.repeats, MAX_REPEATS),
            ("concurrency", spec.concurrency, MAX_CONCURRENCY),
        ] {
            if !(1..=most).contains(&value) {
                return Err(Error::invalid(field, format!("'{field}' must come to between 1 and {most}.")));
            }
        }
        if spec.max_drop.is_some_and(|drop| !(0.0..=1.0).contains(&drop)) {
            return Err(Error::invalid("max_drop", "'max_drop' is from 0 to 1: five points are 0.05."));
        }
        if spec.description.chars().count() > MAX_DESCRIPTION_CHARS {
            return Err(Error::invalid(
                "description",
                format!("A description may have {MAX_DESCRIPTION_CHARS} characters."),
            ));
        }
        if serde_json::to_vec(&spec.task)?.len() > MAX_TASK_BYTES {
            return Err(
                Error::too_large(ErrorCode::RequestTooLarge, "'task'", MAX_TASK_BYTES as u64).param("task")
            );
        }
        spec.cases = cases::read(std::mem::take(&mut spec.cases), spec.cases_text.take(), &spec.checks)?;
        let trials = spec.cases.len() * spec.pairs.len() * spec.repeats as usize;
        if trials > MAX_TRIALS {
            let message =
                format!("Cases × pairs × repeats come to {trials} trials, and a run may have {MAX_TRIALS}.");
            return Err(Error::invalid("repeats", message));
        }
        // As it will be read, which has to save again.
        if is_too_deep(&serde_json::to_value(&spec)?) {
            let message = format!("With its cases, the definition may be nested {MAX_DEPTH} deep.");
            return Err(Error::invalid("cases_text", message));
        }
        if serde_json::to_vec(&spec)?.len() > Self::MAX_BYTES - 1024 {
            return Err(Error::too_large(
                ErrorCode::RequestTooLarge,
                "The definition, as JSON,",
                Self::MAX_BYTES as u64,
            ));
        }
        Ok(spec)
    }

    fn state(&self, baseline_run_id: Option<RunId>) -> Value {
        let (case_count, pair_count) = (self.cases.len(), self.pairs.len());
        serde_json::json!(Outline {
            description: self.description.clone(),
            case_count,
            pair_count,
            baseline_run_id
        })
    }
}

impl Gateway {
    pub(crate) async fn create_eval(&self, caller: &Caller, body: Value) -> Result<Definition> {
        let spec = self.read_eval(caller, body).await?;
        self.create_definition(caller, &spec, |eval| eval.state = spec.state(None)).await
    }

    pub(crate) async fn replace_eval(&self, caller: &Caller, name: &str, body: Value) -> Result<Definition> {
        self.definition::<EvalSpec>(&caller.tenant, name).await?;
        let spec = self.read_eval(caller, body).await?;
        let keep_baseline = |eval: &mut Definition| {
            eval.state = spec.state(Outline::deserialize(&eval.state)?.baseline_run_id);
            Ok(())
        };
        self.replace_definition(caller, name, &spec, keep_baseline).await
    }

    async fn read_eval(&self, caller: &Caller, body: Value) -> Result<EvalSpec> {
        let mut spec = tokio::task::spawn_blocking(|| EvalSpec::read(body)).await??;
        for (index, pair) in spec.pairs.iter().enumerate() {
            self.check_pair(caller, pair, &format!("pairs[{index}]")).await?;
        }
        let mut judges = Vec::new();
        for (param, check) in cases::named_checks(&mut spec.checks, &mut spec.cases) {
            match check {
                Check::Judge { judge, .. } if !judges.contains(judge) => {
                    self.check_pair(caller, judge, &format!("{param}.judge")).await?;
                    judges.push(judge.clone());
                }
                Check::Command { timeout_seconds: Some(seconds), .. } => {
                    self.limits.check_timeout(seconds.get()).map_err(|error| error.within(&param))?;
                }
                _ => {}
            }
        }
        if let Some(seconds) = spec.task.timeout_seconds {
            self.limits.check_timeout(seconds.get()).map_err(|error| error.within("task"))?;
        }
        let repository = async { self.repository(caller, spec.task.repository()?, false).await };
        repository.await.map_err(|error| error.within("task"))?;
        for (index, case) in spec.cases.iter().enumerate() {
            let Some(id) = &case.from_response_id else { continue };
            let task = self.past_task(&caller.tenant, id).await;
            let task = task.map_err(|error| error.param(format!("cases[{index}].from_response_id")))?;
            caller.require((task.key != caller.key).then_some(Scope::Read))?;
        }
        Ok(spec)
    }

    /// None takes the pin away.
    pub(crate) async fn pin_baseline(
        &self,
        caller: &Caller,
        name: &str,
        run: Option<RunId>,
    ) -> Result<Definition> {
        let eval = self.definition::<EvalSpec>(&caller.tenant, name).await?;
        if let Some(id) = &run {
            self.check_baseline(&caller.tenant, &eval, id).await.map_err(|error| error.param("run_id"))?;
        }
        let pin = |eval: &mut Definition| {
            eval.state["baseline_run_id"] = serde_json::json!(run);
            Ok(())
        };
        self.change_definition::<EvalSpec>(caller, &eval.id, "pin", pin).await
    }

    async fn check_baseline(&self, tenant: &TenantId, eval: &Definition, id: &RunId) -> Result<()> {
        match self.run(tenant, id).await? {
            run if run.definition_id.as_ref() != Some(&eval.id) => {
                Err(Error::invalid("run_id", "That is not a run of this eval."))
            }
            run if run.status != RunStatus::Completed => {
                Err(conflict("Only a completed run can be the baseline."))
            }
            _ => Ok(()),
        }
    }
}

impl TaskSettings {
    fn repository(&self) -> Result<Option<crate::git::RepositoryRequest>> {
        self.repository
            .clone()
            .map(crate::fields::typed)
            .transpose()
            .map_err(|error| error.within("repository"))
    }
}
