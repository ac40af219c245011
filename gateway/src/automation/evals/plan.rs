//! Freezes an eval into a run.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use terret_protocol::id::RunId;
use terret_protocol::money::Usd;

use super::cases::{Case, fingerprint, named_checks};
use super::scorecard::{Baseline, Scorecard, Tally, scores};
use super::statistics::Count;
use super::trial::{Trial, TrialResult};
use super::{EvalRunRequest, EvalSpec, MAX_TRIALS, Outline, TaskSettings};
use crate::Gateway;
use crate::access::Caller;
use crate::automation::checks::Check;
use crate::automation::pair::Pair;
use crate::error::{Error, Result};
use crate::store::Window;
use crate::store::evals::StoredCase;
use crate::store::runs::{NewRun, Run, RunKind};
use crate::tasks::request::CreateResponse;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub pairs: Vec<Pair>,
    pub checks: Vec<Check>,
    pub cases: u32,
    pub repeats: u32,
    pub concurrency: u32,
    pub task: TaskSettings,
    model_labelled: bool,
    baseline: Option<Baseline>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// The first trial that has not been begun.
    pub next: u32,
    pub under_way: Vec<u32>,
    /// One for each pair.
    pub tallies: Vec<Tally>,
    /// Why the first trial that was not graded was not.
    pub first_trouble: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FrozenCase {
    pub case: Case,
    pub is_in_baseline: bool,
}

impl Plan {
    pub fn trials(&self) -> u32 {
        self.cases * self.pairs.len() as u32 * self.repeats
    }

    /// A trial's pair, case and repeat. Pairs take turns, so that a slow hour or a cancel falls on all alike.
    pub fn place_of(&self, trial: u32) -> (usize, u32, u32) {
        let (round, pair) = (trial / self.pairs.len() as u32, trial as usize % self.pairs.len());
        (pair, round % self.cases, round / self.cases)
    }
}

impl Gateway {
    pub(crate) async fn new_eval_run(
        &self,
        caller: &Caller,
        name: &str,
        request: EvalRunRequest,
    ) -> Result<NewRun> {
        let max_cost = request.max_cost_usd;
        let eval = self.definition::<EvalSpec>(&caller.tenant, name).await?;
        let EvalSpec { mut pairs, mut checks, repeats, concurrency, max_drop, task, mut cases, .. } =
            eval.spec()?;
        // Hashed once, since they can be large and the cases many.
        let setting = fingerprint(json!([&checks, &task.repository]));
        let digests: Vec<String> = cases.iter().map(|case| case.digest(&setting)).collect();

        let limit = max_cost.or(task.max_cost_usd);
        for index in 0..pairs.len() {
            let param = format!("pairs[{index}]");
            pairs[index] = self.resolve_within(caller, &pairs[index], limit, &param).await?;
            if pairs[..index].contains(&pairs[index]) {
                return Err(Error::invalid(param, "An earlier pair has the same harness, model and effort."));
            }
        }
        let mut judges: Vec<(Pair, Pair)> = Vec::new();
        for (param, check) in named_checks(&mut checks, &mut cases) {
            let Check::Judge { judge, .. } = check else { continue };
            if let Some((_, resolved)) = judges.iter().find(|(named, _)| named == judge) {
                *judge = resolved.clone();
                continue;
            }
            let resolved = self.resolve_within(caller, judge, max_cost, &format!("{param}.judge")).await?;
            judges.push((std::mem::replace(judge, resolved.clone()), resolved));
        }
        let repository = async { self.repository(caller, task.repository()?, false).await };
        repository.await.map_err(|error| error.within("task"))?;

        let (baseline, shared) = match Outline::deserialize(&eval.state)?.baseline_run_id {
            Some(id) => self
                .baseline(caller, id, &pairs, &digests, max_drop)
                .await
                .map(|(baseline, shared)| (Some(baseline), shared))?,
            None => (None, HashSet::new()),
        };
        let model_labelled = !judges.is_empty();
        let mut run = Run::new(&caller.tenant, &caller.key, RunKind::Eval, &eval.name);
        (run.definition_id, run.max_cost) = (Some(eval.id), max_cost);
        run.state = json!(Progress { tallies: vec![Tally::default(); pairs.len()], ..Progress::default() });
        let plan = json!(Plan {
            pairs,
            checks,
            cases: cases.len() as u32,
            repeats,
            concurrency,
            task,
            model_labelled,
            baseline
        });
        let freeze = |(case, digest): (Case, String)| StoredCase {
            body: json!(FrozenCase { case, is_in_baseline: shared.contains(&digest) }).to_string(),
            digest,
        };
        Ok(NewRun { run, plan, cases: cases.into_iter().zip(digests).map(freeze).collect() })
    }

    /// Also refuses a model with no price, if there is a limit on cost.
    async fn resolve_within(
        &self,
        caller: &Caller,
        pair: &Pair,
        limit: Option<Usd>,
        param: &str,
    ) -> Result<Pair> {
        // A schedule can fire before any runner is back, and the run then waits for one.
        if self.dispatcher.bases().await.is_empty() {
            let harness = self
                .harness(&caller.tenant, &pair.harness_id)
                .await
                .map_err(|error| error.param("harness_id").within(param))?;
            let model = pair.model.clone().or(harness.settings.default_model);
            return Ok(Pair { harness_id: harness.id.to_string(), model, effort: pair.effort });
        }
        let pair = self.resolve_pair(caller, pair, param).await?;
        if limit.is_some() {
            let request = CreateResponse { max_cost_usd: limit, ..pair.request("?") };
            self.plan(caller, request.into()).await.map_err(|error| error.within(param))?;
        }
        Ok(pair)
    }

    /// What the pinned run made of the cases that are still the same, with their digests. If it has been deleted
    /// there are none, and so the comparison is inconclusive.
    async fn baseline(
        &self,
        caller: &Caller,
        run_id: RunId,
        pairs: &[Pair],
        digests: &[String],
        max_drop: Option<f64>,
    ) -> Result<(Baseline, HashSet<String>)> {
        let mut baseline = Baseline { run_id, shared_cases: 0, counts: vec![None; pairs.len()], max_drop };
        let Some(run) = self.store.run(&caller.tenant, &baseline.run_id).await? else {
            return Ok((baseline, HashSet::new()));
        };
        let (plan, earlier): (Plan, _) = (self.run_plan(&run).await?, self.store.case_digests(&run).await?);
        let current: HashSet<&String> = digests.iter().collect();
        let shared: HashSet<String> =
            earlier.iter().filter(|digest| current.contains(digest)).cloned().collect();
        let mut counts = vec![Count::default(); plan.pairs.len()];
        for trial in
            self.store.trials::<Trial>(&run, None, &Window { limit: MAX_TRIALS, after: None }).await?.items
        {
            let (pair, case, _) = plan.place_of(trial.number);
            if trial.result != TrialResult::Ungraded
                && earlier.get(case as usize).is_some_and(|digest| shared.contains(digest))
            {
                counts[pair].add(trial.result == TrialResult::Passed);
            }
        }
        baseline.shared_cases = digests.iter().filter(|digest| shared.contains(*digest)).count() as u32;
        baseline.counts = pairs
            .iter()
            .map(|pair| Some(counts[plan.pairs.iter().position(|other| other == pair)?]))
            .collect();
        Ok((baseline, shared))
    }

    pub(crate) async fn scorecard(&self, run: &Run) -> Result<Scorecard> {
        let (plan, progress): (Plan, _) = (self.run_plan(run).await?, Progress::deserialize(&run.state)?);
        let scores = scores(&plan.pairs, &progress.tallies, plan.baseline.as_ref());
        Ok(Scorecard {
            cases: plan.cases,
            repeats: plan.repeats,
            trials: plan.trials(),
            finished_trials: scores.iter().map(|score| score.count.graded() + score.ungraded).sum(),
            model_labelled: plan.model_labelled,
            comparison: plan.baseline.map(|baseline| baseline.comparison(&scores)),
            scores,
        })
    }
}
