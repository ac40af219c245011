//! One task in a session: prompt the CLI, report what it does, and decide how the task ended.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use terret_broker::{Closing, Grant, Meter, Notice};
use terret_protocol::fact::{End, Fact, Outcome};
use terret_protocol::internal::Saved;
use terret_protocol::link::Assignment;
use terret_protocol::response::{Budget, Warning, WarningCode};
use tokio::time::{Instant, sleep_until, timeout};

use super::ending::{cannot, died, provider_failed, said_it_failed};
use super::opening::Ready;
use super::witness::Witness;
use super::{Session, allowance};
use crate::Runner;
use crate::agent::{Agent, Signal};
use crate::drivers::TurnEnd;
use crate::spool::Reporter;

/// How long an interrupted CLI gets to note that in its transcript.
const INTERRUPT_GRACE: Duration = Duration::from_millis(250);
/// How long a CLI gets to pass on what it has and give up, once the broker has refused it for good.
const REFUSAL_GRACE: Duration = Duration::from_secs(2);
/// After a skipped line, how long a CLI with nothing left to do may be silent before we take it that
/// the line was the end of its turn.
const LOST_END_SILENCE: Duration = Duration::from_secs(3);

pub struct Turn<'a> {
    pub(super) assignment: &'a Assignment,
    pub(super) reporter: &'a Reporter,
    deadline: Instant,
}

/// Why a turn is over.
enum Stop {
    /// The CLI says so.
    Ended(TurnEnd),
    /// Nobody said so, but nothing is happening any more.
    FellSilent,
    Gone,
    /// We say so, and the CLI is still at work.
    Forced(Outcome),
}

impl<'a> Turn<'a> {
    pub fn new(assignment: &'a Assignment, reporter: &'a Reporter) -> Self {
        Self {
            assignment,
            reporter,
            deadline: Instant::now() + Duration::from_secs(assignment.work.timeout_seconds),
        }
    }

    pub async fn run(self, session: &mut Session) {
        self.reporter.report(Fact::Started);
        self.warn(self.assignment.warnings.clone());
        let outcome = match self.assignment.recover_from {
            Some(_) => self.recover(session).await,
            None if let Some(refusal) = session.runner.egress_refusal(&self.assignment.work) => refusal,
            None if let Some(size) = self.assignment.work.terminal => self.host_terminal(session, size).await,
            None => match self.open(session).await {
                Ok(ready) => self.converse(session, ready).await,
                Err(outcome) => outcome,
            },
        };
        if outcome != Outcome::Completed {
            session.close_agent().await;
        }
        let end = match self.save_or_stop(session).await {
            Ok(Saved { citations, warnings }) => {
                self.warn(warnings);
                End { citations, ..End::now(outcome) }
            }
            Err(error) => {
                session.close_agent().await;
                End::now(cannot("save the session's files")(error))
            }
        };
        self.reporter.report(Fact::Ended(end));
    }

    /// A task that is stopped while it is being saved will not be called completed, so its processes must go.
    async fn save_or_stop(&self, session: &mut Session) -> anyhow::Result<Saved> {
        let saving = self.save(&session.runner, &mut session.workspace);
        tokio::pin!(saving);
        tokio::select! {
            biased;
            _ = self.reporter.stopped() => {}
            saved = &mut saving => return saved,
        }
        if let Some(agent) = session.agent.take() {
            agent.close().await;
        }
        saving.await
    }

    pub(super) fn warn(&self, warnings: impl IntoIterator<Item = Warning>) {
        warnings.into_iter().for_each(|warning| self.reporter.report(Fact::Warning(warning)));
    }

    /// Resolves when the task is cancelled, interrupted or out of time.
    pub(super) async fn stopped(&self) -> Outcome {
        tokio::select! {
            biased;
            outcome = self.reporter.stopped() => outcome,
            () = sleep_until(self.deadline) => Outcome::Incomplete(Budget::Timeout),
        }
    }

    /// The process outlives only a turn that completed. Any other takes its whole process tree with it.
    async fn converse(&self, session: &mut Session, Ready { cell, mut agent, prompt }: Ready) -> Outcome {
        self.warn(agent.warnings.clone());
        let mut witness = Witness::begin(&session.runner, self.assignment, &cell, &mut agent).await;
        let Assignment { chain, budgeted, work, .. } = self.assignment;
        let grant = Grant {
            chain: chain.clone(),
            model: work.setup.model.clone(),
            earlier_models: work.earlier_models.clone(),
            max_step: work.max_step,
            max_output_tokens: work.max_output_tokens,
            max_cost_usd: work.max_cost_usd,
            budgeted: *budgeted,
        };
        let mut meter = agent.prompt(prompt, grant);
        let (stop, verdict) = self.watch(&mut agent, &mut meter, &mut witness, &session.runner).await;
        if !matches!(stop, Stop::Ended(TurnEnd::Done)) {
            witness.take_stock(false);
        }
        if matches!(stop, Stop::Forced(_)) {
            agent.interrupt();
            let acknowledged =
                async { while !matches!(agent.next().await, Signal::TurnEnded(_) | Signal::Gone) {} };
            _ = timeout(INTERRUPT_GRACE, acknowledged).await;
        }

        // The broker saw what the provider really said, so its word goes before the CLI's.
        let Closing { calls, not_translated, budget_spent, failure } = meter.close().await;
        self.warn(not_translated.into_iter().map(left_out));
        calls.into_iter().for_each(|call| self.reporter.report(Fact::ModelCall(call)));
        let verdict = verdict.or(budget_spent.map(Outcome::Incomplete)).or(failure.map(provider_failed));
        if verdict.is_some() {
            witness.take_stock(false);
        }
        let outcome = match (stop, verdict) {
            (Stop::Ended(TurnEnd::Done), None) => {
                witness.complete();
                session.agent = Some(agent);
                return Outcome::Completed;
            }
            (Stop::Gone, None) => return died(&agent.close().await),
            (Stop::Forced(outcome), _) | (_, Some(outcome)) => outcome,
            (Stop::FellSilent, None) => Outcome::harness_failed(
                "end_lost",
                "The CLI's last message could not be read, so how its turn ended is unknown.",
            ),
            (Stop::Ended(TurnEnd::OutOfBudget(budget)), None) => Outcome::Incomplete(budget),
            (Stop::Ended(TurnEnd::Failed(reason)), None) => said_it_failed(&reason),
        };
        agent.close().await;
        outcome
    }

    /// Reports the turn until it is over. Also returns the broker's verdict, if it refused a call for good.
    async fn watch(
        &self,
        agent: &mut Agent,
        meter: &mut Meter,
        witness: &mut Witness,
        runner: &Runner,
    ) -> (Stop, Option<Outcome>) {
        let stopped = self.stopped();
        let (refusal_grace, silence) = (sleep_until(self.deadline), sleep_until(self.deadline));
        let allowance = Fuse::terminated();
        tokio::pin!(stopped, refusal_grace, silence, allowance);
        let (mut verdict, mut skipped, mut output_bytes, mut has_news) = (None, false, 0, false);
        let stop = loop {
            let signal_or_refusal = tokio::select! {
                biased;
                outcome = &mut stopped => break Stop::Forced(outcome),
                () = &mut refusal_grace, if verdict.is_some() => {
                    if self.has_room() {
                        break verdict.take().map_or(Stop::FellSilent, Stop::Forced);
                    }
                    refusal_grace.as_mut().reset(Instant::now() + REFUSAL_GRACE);
                    continue;
                }
                notice = meter.next() => match notice {
                    Notice::Call(call) => {
                        witness.see_call(&call);
                        has_news = true;
                        self.reporter.report(Fact::ModelCall(call));
                        continue;
                    }
                    Notice::NotTranslated(what) => {
                        self.warn([left_out(what)]);
                        continue;
                    }
                    Notice::AllowanceUsed(spent) => {
                        allowance.set(allowance::ask(&runner.gateway, self.assignment.attempt_id(), spent).fuse());
                        continue;
                    }
                    Notice::BudgetSpent(budget) => Err(Outcome::Incomplete(budget)),
                    Notice::ProviderFailed(failure) => Err(provider_failed(failure)),
                },
                // After the notices, since a call that ends may bring a failure with it.
                () = std::future::ready(()), if has_news => {
                    witness.take_stock(verdict.is_none() && !meter.expects_more());
                    has_news = false;
                    continue;
                }
                total = &mut allowance => {
                    meter.allow(total);
                    if total.is_some() {
                        continue;
                    }
                    Err(allowance::exhausted())
                }
                // A CLI that is not read waits, which bounds the spool.
                signal = async { self.reporter.room().await; agent.next().await } => Ok(signal),
                () = &mut silence, if skipped => {
                    if self.has_room() && !meter.expects_more() && !witness.awaits_tool() {
                        break Stop::FellSilent;
                    }
                    silence.as_mut().reset(Instant::now() + LOST_END_SILENCE);
                    continue;
                }
            };
            let signal = match signal_or_refusal {
                Ok(signal) => signal,
                Err(_) if verdict.is_some() => continue,
                Err(refusal) => {
                    verdict = Some(refusal);
                    witness.take_stock(false);
                    refusal_grace.as_mut().reset(Instant::now() + REFUSAL_GRACE);
                    continue;
                }
            };
            match signal {
                Signal::Report(fact) => {
                    output_bytes += fact.weight();
                    if output_bytes > runner.settings.max_output_bytes {
                        break Stop::Forced(Outcome::Incomplete(Budget::MaxOutputBytes));
                    }
                    witness.hear(&fact);
                    self.reporter.report(fact);
                }
                Signal::LineSkipped => {
                    witness.miss();
                    if !std::mem::replace(&mut skipped, true) {
                        let message =
                            "A line of the CLI's output was too long or unreadable, and was skipped.";
                        self.warn([Warning::new(WarningCode::OutputSkipped, message)]);
                    }
                }
                Signal::TurnEnded(end) => break Stop::Ended(end),
                Signal::Gone => break Stop::Gone,
                Signal::Opened | Signal::ConversationLost => {}
            }
            if skipped {
                silence.as_mut().reset(Instant::now() + LOST_END_SILENCE);
            }
        };
        (stop, verdict)
    }

    /// Without room the CLI is not being read, so its silence means nothing.
    fn has_room(&self) -> bool {
        self.reporter.room().now_or_never().is_some()
    }
}

fn left_out(what: String) -> Warning {
    Warning::new(
        WarningCode::NotTranslated,
        format!("The provider's format cannot carry {what}, so it was left out."),
    )
}
