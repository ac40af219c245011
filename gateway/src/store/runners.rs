//! The runners and their leases. They serve every tenant, and belong to none.

use std::collections::{HashMap, HashSet};

use sqlx::Row;
use sqlx::any::AnyRow;
use terret_protocol::id::{ResponseId, RunnerId};
use terret_protocol::link::{FromGateway, Hello, RunnerReport, SILENCE};
use terret_protocol::now_ms;

use super::attempts::{AttemptState, abandon, held_by};
use super::bulk::Bulk;
use super::engine::{Durability, Manner};
use super::row::{Columns, all, to_json};
use super::tasks::Task;
use super::{Actor, Result, Store, audit, builds};

/// A task that takes its runner down each time must not do so for ever.
const MAX_RECOVERIES: usize = 3;

/// One connection of one runner.
#[derive(Clone, Debug, PartialEq)]
pub struct LinkId {
    pub runner: RunnerId,
    pub number: i64,
}

#[derive(Clone, Debug)]
pub struct Runner {
    pub link: LinkId,
    pub connected: bool,
    /// An operator has asked that it get no more tasks.
    pub draining: bool,
    pub report: RunnerReport,
    pub renewals: u64,
    pub lease_seconds: u64,
    pub lease_expires_at_ms: i64,
}

/// What a runner holds as of a new link.
#[derive(Debug, Default)]
pub struct Holdings {
    /// Those that it is at work on.
    pub running: Vec<Task>,
    /// Those that an earlier process of it had.
    pub to_recover: Vec<Task>,
}

fn read(row: &AnyRow) -> Result<Runner> {
    let (renewed_at, lease_seconds) = (row.try_get::<i64, _>("renewed_at")?, row.count("lease_seconds")?);
    Ok(Runner {
        link: LinkId { runner: row.id("id")?, number: row.try_get("link")? },
        // A gateway that is killed cannot say that its links are gone.
        connected: row.count("connected")? > 0 && now_ms() - renewed_at < SILENCE.as_millis() as i64,
        draining: row.count("draining")? > 0,
        // An earlier version of the link may have left it. The runner's next hello replaces it.
        report: row.json("report").unwrap_or_default(),
        renewals: row.count("renewals")?,
        lease_seconds,
        lease_expires_at_ms: renewed_at + lease_seconds as i64 * 1000,
    })
}

impl Store {
    pub async fn runners(&self) -> Result<Vec<Runner>> {
        all(sqlx::query("SELECT * FROM runners ORDER BY id").fetch_all(&self.reserved).await?, read)
    }

    pub async fn runner(&self, id: &RunnerId) -> Result<Option<Runner>> {
        let row = sqlx::query("SELECT * FROM runners WHERE id = $1").bind(id.as_str());
        row.fetch_optional(&self.pool).await?.as_ref().map(read).transpose()
    }

    pub async fn running_tasks_by_runner(&self) -> Result<HashMap<RunnerId, u64>> {
        let counts = sqlx::query(
            "SELECT runner_id, COUNT(*) AS running FROM tasks
             WHERE finished_at IS NULL AND runner_id IS NOT NULL GROUP BY runner_id",
        );
        let counts = counts.fetch_all(&self.pool).await?;
        counts.iter().map(|row| Ok((row.id("runner_id")?, row.count("running")?))).collect()
    }

    /// Starts a lease, and squares the tasks that the runner was given with those that it has. None if it has
    /// a newer link.
    pub async fn link_runner(&self, hello: &Hello, lease_seconds: u32) -> Result<Option<Holdings>> {
        let (id, mut write) = (hello.runner.as_str(), self.begin(Durability::Synced, Manner::Lease).await?);
        let before = sqlx::query("UPDATE runners SET link = link WHERE id = $1 RETURNING incarnation");
        let before = before.bind(id).fetch_all(&mut *write).await?;
        let same_process =
            all(before, |row| row.try_get::<String, _>("incarnation"))? == [&*hello.incarnation];
        let linked = sqlx::query(
            "INSERT INTO runners (id, incarnation, link, connected, draining, report, renewals, renewed_at, lease_seconds)
             VALUES ($1, $2, $3, 0, 0, $4, 0, $5, $6)
             ON CONFLICT (id) DO UPDATE SET incarnation = $2, link = $3, report = $4, renewals = runners.renewals + 1,
                 renewed_at = $5, lease_seconds = $6,
                 connected = CASE WHEN runners.incarnation = $2 THEN runners.connected ELSE 0 END,
                 draining = CASE WHEN runners.incarnation = $2 THEN runners.draining ELSE 0 END
             WHERE runners.link < $3",
        )
        .bind(id)
        .bind(&hello.incarnation)
        .bind(hello.link)
        .bind(to_json(&hello.report)?)
        .bind(now_ms())
        .bind(i64::from(lease_seconds));
        if linked.execute(&mut *write).await?.rows_affected() == 0 {
            return Ok(None);
        }

        match same_process {
            true => builds::send_again(&mut write, &hello.runner).await?,
            false => builds::fail_running(&mut write, Some(&hello.runner), "its runner restarted").await?,
        }
        let present: HashSet<&ResponseId> = hello.tasks.iter().collect();
        let mut holdings = Holdings::default();
        for task in held_by(&mut write, &hello.runner).await? {
            let restarts =
                task.earlier_attempts.iter().filter(|attempt| attempt.state == AttemptState::RunnerRestarted);
            let state = if same_process && present.contains(&task.id) {
                holdings.running.push(task);
                continue;
            } else if same_process && task.may_have_run() {
                holdings.to_recover.push(task);
                continue;
            } else if same_process && task.fact_count == 0 {
                AttemptState::NotDelivered
            } else if restarts.count() < MAX_RECOVERIES {
                AttemptState::RunnerRestarted
            } else {
                AttemptState::LeaseExpired
            };
            holdings
                .to_recover
                .extend(abandon(&mut write, &task, state).await?.filter(|task| task.runner.is_some()));
        }
        write.commit().await.map(|()| Some(holdings))
    }

    /// Also stores a new report, which a runner first sends once it is ready. False if the link is out of date.
    pub async fn renew_lease(&self, link: &LinkId, report: Option<&RunnerReport>) -> Result<bool> {
        let mut write = self.begin(Durability::Unsynced, Manner::Lease).await?;
        let renewed = sqlx::query(
            "UPDATE runners SET renewals = renewals + 1, renewed_at = $3, report = COALESCE($4, report),
                 connected = CASE WHEN $4 IS NULL THEN connected ELSE 1 END
             WHERE id = $1 AND link = $2",
        )
        .bind(link.runner.as_str())
        .bind(link.number)
        .bind(now_ms())
        .bind(report.map(to_json).transpose()?);
        let renewed = renewed.execute(&mut *write).await?.rows_affected() > 0;
        write.commit().await.map(|()| renewed)
    }

    pub async fn note_disconnection(&self, link: &LinkId) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let noted = sqlx::query("UPDATE runners SET connected = 0 WHERE id = $1 AND link = $2");
        noted.bind(link.runner.as_str()).bind(link.number).execute(&mut *write).await?;
        write.commit().await
    }

    /// Gives up on a runner and its attempts. False if it has renewed its lease since it was read.
    pub async fn expire_lease(&self, runner: &Runner) -> Result<bool> {
        let mut write = self.begin(Durability::Synced, Manner::Lease).await?;
        let expired = sqlx::query("DELETE FROM runners WHERE id = $1 AND link = $2 AND renewals = $3");
        let expired =
            expired.bind(runner.link.runner.as_str()).bind(runner.link.number).bind(runner.renewals as i64);
        if expired.execute(&mut *write).await?.rows_affected() == 0 {
            return Ok(false);
        }
        builds::fail_running(&mut write, Some(&runner.link.runner), "its runner was lost").await?;
        for task in held_by(&mut write, &runner.link.runner).await? {
            abandon(&mut write, &task, AttemptState::LeaseExpired).await?;
        }
        write.commit().await.map(|()| true)
    }

    pub async fn set_draining(&self, actor: &Actor, runner: &RunnerId, draining: bool) -> Result<()> {
        let mut write = self.write().await?;
        let changed = sqlx::query("UPDATE runners SET draining = $2 WHERE id = $1 AND draining <> $2");
        if changed.bind(runner.as_str()).bind(i64::from(draining)).execute(&mut *write).await?.rows_affected()
            > 0
        {
            let action = if draining { "runner.drain" } else { "runner.undrain" };
            audit::record(&mut write, actor, action, runner.as_str()).await?;
        }
        write.commit().await
    }

    /// Leaves a message for whichever gateway has the runner's link.
    pub async fn leave_order(&self, runner: &RunnerId, message: &FromGateway) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let left = sqlx::query(
            "INSERT INTO runner_orders (runner_id, message) SELECT id, $2 FROM runners WHERE id = $1",
        );
        left.bind(runner.as_str()).bind(to_json(message)?).execute(&mut *write).await?;
        write.commit().await
    }

    pub async fn take_orders(&self, runners: &[RunnerId]) -> Result<Vec<(RunnerId, FromGateway)>> {
        let addressed =
            sqlx::query("SELECT DISTINCT runner_id FROM runner_orders").fetch_all(&self.pool).await?;
        let addressed: Vec<RunnerId> = all(addressed, |row| row.id("runner_id"))?;
        let ours: Vec<&str> =
            addressed.iter().filter(|id| runners.contains(id)).map(RunnerId::as_str).collect();
        if ours.is_empty() {
            return Ok(Vec::new());
        }
        let mut write = self.write_with(Durability::Unsynced).await?;
        let taken = Bulk::new("DELETE FROM runner_orders WHERE runner_id IN ({list}) RETURNING *", []);
        let mut orders = Vec::new();
        for row in taken.over(&mut write, &ours).await? {
            match row.json("message") {
                Ok(message) => orders.push((row.id("runner_id")?, message)),
                Err(error) => {
                    tracing::warn!(%error, "dropped an order that is not of this version of the link")
                }
            }
        }
        write.commit().await.map(|()| orders)
    }
}
