//! A workflow: steps that name roles, in a graph that is data.

mod advance;
mod requests;
pub mod spec;
mod state;
mod template;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use terret_protocol::id::{FileId, RunId};
use terret_protocol::money::Usd;
use utoipa::ToSchema;

pub use self::advance::advance;
use self::spec::{Step, Workflow};
pub use self::state::WorkflowRunView;
use self::state::{State, StepStatus, Trigger};
use super::pair::Pair;
use super::runs::conflict;
use crate::Gateway;
use crate::access::Caller;
use crate::approvals::Verdict;
use crate::error::{Error, Resource, Result, quoted};
use crate::fields::typed;
use crate::git::RepositoryRequest;
use crate::store::definitions::Definition;
use crate::store::runs::{NewRun, Run, RunKind};

const MAX_REQUEST_BYTES: usize = 1 << 20;
const MAX_NOTE_BYTES: usize = 16 << 10;
const MAX_FILES: usize = 50;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkflowRunRequest {
    inputs: BTreeMap<String, String>,
    /// In place of the workflow's own bindings.
    roles: BTreeMap<String, Pair>,
    /// Uploads for each step that has no `workspace_from`.
    file_ids: Vec<String>,
    /// What each step that has no `workspace_from` starts from.
    #[schema(value_type = Option<RepositoryRequest>)]
    repository: Option<Value>,
    /// No model call starts once the run has cost this much.
    max_cost_usd: Option<Usd>,
}

/// A run's copy of its workflow, with every input and role filled in.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    steps: Vec<Step>,
    request: WorkflowRunRequest,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeRun {
    /// The agent is told this.
    note: Option<String>,
    /// A new budget for the whole run.
    max_cost_usd: Option<Usd>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StepDecision {
    /// `deny` cancels the run.
    decision: Verdict,
    /// The steps that are chosen, if there are `candidates`.
    #[serde(default)]
    chosen: Vec<String>,
    /// Later steps can quote it.
    reason: Option<String>,
}

impl Plan {
    pub fn new(workflow: Workflow, mut request: WorkflowRunRequest) -> Result<Self> {
        if serde_json::to_vec(&request)?.len() > MAX_REQUEST_BYTES {
            let code = terret_protocol::error::ErrorCode::RequestTooLarge;
            return Err(Error::too_large(code, "A run's request", MAX_REQUEST_BYTES as u64).param("inputs"));
        } else if request.file_ids.len() > MAX_FILES {
            return Err(Error::invalid("file_ids", format!("A run may have {MAX_FILES} files.")));
        }
        let defaults = workflow.inputs.into_iter().map(|(name, input)| (name, input.default));
        fill("inputs", &mut request.inputs, defaults.collect())?;
        let roles = workflow.steps.iter().filter_map(|step| step.role.clone());
        fill(
            "roles",
            &mut request.roles,
            roles.map(|role| (role.clone(), workflow.roles.get(&role).cloned())).collect(),
        )?;
        Ok(Self { steps: workflow.steps, request })
    }

    pub fn into_run(self, caller: &Caller, definition: &Definition) -> Result<NewRun> {
        let mut run = Run::new(&caller.tenant, &caller.key, RunKind::Workflow, &definition.name);
        (run.definition_id, run.max_cost) = (Some(definition.id.clone()), self.request.max_cost_usd);
        run.state = serde_json::to_value(State::of(&self.steps))?;
        Ok(NewRun::new(run, serde_json::to_value(self)?))
    }
}

fn fill<T>(
    field: &str,
    given: &mut BTreeMap<String, T>,
    declared: BTreeMap<String, Option<T>>,
) -> Result<()> {
    if let Some(unknown) = given.keys().find(|name| !declared.contains_key(*name)) {
        return Err(Error::invalid(
            field,
            format!("{} is not one of the workflow's {field}.", quoted(unknown)),
        ));
    }
    for (name, default) in declared {
        let missing = || Error::invalid(format!("{field}.{name}"), format!("'{field}.{name}' is required."));
        let value = given.remove(&name).or(default).ok_or_else(missing)?;
        given.insert(name, value);
    }
    Ok(())
}

fn check_note(param: &str, note: Option<&String>) -> Result<()> {
    if note.is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
        return Err(Error::invalid(param, format!("'{param}' may have {MAX_NOTE_BYTES} bytes.")));
    }
    Ok(())
}

impl Gateway {
    /// A plan that admission would take now, with each role's harness and model fixed.
    pub(crate) async fn plan_workflow(
        &self,
        caller: &Caller,
        definition: &Definition,
        request: WorkflowRunRequest,
    ) -> Result<Plan> {
        let mut plan = Plan::new(definition.spec()?, request)?;
        for (role, pair) in &mut plan.request.roles {
            *pair = self.resolve_pair(caller, pair, &format!("roles.{role}")).await?;
        }
        for (index, id) in plan.request.file_ids.iter().enumerate() {
            let found = async { self.file(&caller.tenant, &FileId::from_client(id)?).await };
            found.await.map_err(|error| error.param(format!("file_ids[{index}]")))?;
        }
        let repository = plan.request.repository.clone().map(typed::<RepositoryRequest>).transpose();
        self.repository(caller, repository.map_err(|error| error.within("repository"))?, false).await?;
        Ok(plan)
    }

    /// For a run that nobody is waiting on. A role that cannot run now stays as it was named, and its step waits or pauses.
    pub(super) async fn fix_usable_roles(&self, caller: &Caller, plan: &mut Plan) {
        for pair in plan.request.roles.values_mut() {
            if let Ok(resolved) = self.resolve_pair(caller, pair, "roles").await {
                *pair = resolved;
            }
        }
    }

    /// Takes up every paused step, as the caller's key.
    pub(crate) async fn resume_run(
        &self,
        caller: &Caller,
        id: &RunId,
        ResumeRun { note, max_cost_usd }: ResumeRun,
    ) -> Result<Run> {
        check_note("note", note.as_ref())?;
        let resume = |run: &mut Run| {
            let mut state = State::of_open_run(run)?;
            let mut paused =
                state.steps.iter_mut().filter(|step| step.status == StepStatus::Paused).peekable();
            paused.peek().ok_or_else(|| conflict("No step of this run is paused."))?;
            paused.for_each(|step| step.take_up(Trigger::Resume(note.clone())));
            run.max_cost = max_cost_usd.or(run.max_cost);
            (run.state, run.key) = (serde_json::to_value(state)?, caller.key.clone());
            run.go_on();
            Ok(())
        };
        self.amend_run(caller, id, "run.resume", resume).await
    }

    pub(crate) async fn decide_step(
        &self,
        caller: &Caller,
        id: &RunId,
        step: &str,
        decision: StepDecision,
    ) -> Result<Run> {
        let StepDecision { decision, chosen, reason } = decision;
        check_note("reason", reason.as_ref())?;
        let decide = |run: &mut Run| {
            let mut state = State::of_open_run(run)?;
            let waits = state.steps.iter_mut().find(|it| it.id == step && it.status == StepStatus::Waiting);
            let step = waits
                .ok_or_else(|| conflict(format!("No step {} is waiting for a person.", quoted(step))))?;
            if decision == Verdict::Deny {
                (step.status, step.reason) = (StepStatus::Denied, reason.clone());
            } else {
                step.complete(json!({ "chosen": chosen, "reason": reason.clone().unwrap_or_default() }))
                    .map_err(|problem| Error::invalid("chosen", problem))?;
            }
            run.state = serde_json::to_value(state)?;
            run.go_on();
            Ok(())
        };
        self.amend_run(caller, id, "run.decide", decide).await
    }
}
