//! Turns an occurrence that is due into a run, or into the record of why there is none.

use serde_json::Value;
use terret_protocol::now_ms;

use super::{Missed, Overlap, Schedule};
use crate::Gateway;
use crate::error::Result;
use crate::store::definitions::Definition;
use crate::store::runs::{NewRun, Run, RunStatus};
use crate::store::schedules::Firing;

impl Gateway {
    /// Fires one schedule of each tenant that has one due. Returns whether there were any.
    /// One that cannot be fired stays due, and holds up no other tenant's.
    pub(in crate::automation) async fn fire_schedules(&self, now_ms: i64) -> Result<bool> {
        let due = self.store.due_schedules_of_any_tenant(now_ms).await?;
        let mut failure = None;
        for definition in &due {
            failure = self.fire(definition, now_ms).await.err().or(failure);
        }
        failure.map_or(Ok(!due.is_empty()), Err)
    }

    async fn fire(&self, definition: &Definition, now_ms: i64) -> Result<()> {
        let mut firing = self.firing(definition, definition.due_at_ms.unwrap_or(now_ms)).await?;
        firing.run.run.scheduled_for_ms = definition.due_at_ms;
        if self.store.fire(definition, &firing).await? {
            self.cluster.webhooks.notify_one();
        }
        Ok(())
    }

    async fn firing(&self, definition: &Definition, due_at_ms: i64) -> Result<Firing> {
        let (schedule, now) = (definition.spec::<Schedule>()?, now_ms());
        let not_run = |status, reason: String, next_at_ms| {
            let mut run = Run::new(&definition.tenant, &definition.key, schedule.kind(), &definition.name);
            (run.status, run.reason, run.needs_attention) =
                (status, Some(reason), status == RunStatus::Failed);
            (run.schedule_id, run.due_at_ms, run.finished_at_ms) =
                (Some(definition.id.clone()), None, Some(now));
            Ok(Firing { run: NewRun::new(run, Value::Null), next_at_ms, replaces: false })
        };
        // A time zone can be withdrawn. The schedule then pauses, and does not hold up the others.
        let timetable = match schedule.timetable() {
            Ok(timetable) => timetable,
            Err(error) => return not_run(RunStatus::Failed, error.to_string(), None),
        };
        let missed_until = now - i64::from(schedule.grace_seconds.get()) * 1000;
        let next_at_ms = match schedule.missed {
            _ if due_at_ms >= missed_until => timetable.after(due_at_ms),
            Missed::RunOnce => timetable.after(now),
            Missed::Skip => {
                let reason = "It was missed, as was any later occurrence that has no entry.";
                return not_run(RunStatus::Skipped, reason.into(), timetable.after(missed_until));
            }
        };
        if schedule.overlap == Overlap::Skip
            && let Some(earlier) = self.store.unfinished_runs_of_schedule(definition).await?.pop()
        {
            return not_run(RunStatus::Skipped, format!("The run {earlier} had not ended."), next_at_ms);
        }
        let make = async {
            self.check_room_for_run(&definition.tenant).await?;
            self.scheduled_run(&self.standing_caller(&definition.tenant, &definition.key).await?, definition)
                .await
        };
        match make.await {
            Ok(run) => Ok(Firing { run, next_at_ms, replaces: schedule.overlap == Overlap::Replace }),
            Err(error) if error.is_the_servers() => Err(error),
            Err(error) => not_run(RunStatus::Failed, error.to_string(), next_at_ms),
        }
    }
}
