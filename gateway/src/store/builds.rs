//! Builds of environments. One that is running lasts as long as its runner's process and lease.

use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use terret_protocol::environment::{BuildOrder, BuildReport, BuildState, Layer, Package};
use terret_protocol::id::{EnvironmentId, RequestId, RunnerId, TenantId};
use terret_protocol::link::FromGateway;
use terret_protocol::now_ms;

use super::blobs::Owning;
use super::engine::Durability;
use super::environments::Environment;
use super::row::{Columns, all, to_json};
use super::sources::{self, SourceEntry};
use super::{Actor, Result, Store, audit};

/// Older builds are deleted, but for the active one.
const KEPT_BUILDS: u64 = 20;

/// Without its log and packages, which can be long.
#[derive(Clone, Debug)]
pub struct Build {
    pub version: u64,
    pub stage: Option<String>,
    pub error: Option<String>,
    /// Set once it is ready.
    pub layer: Option<Layer>,
    pub package_count: u64,
    pub started_at: i64,
    pub finished_at: Option<i64>,
}

pub struct RunningBuild {
    pub id: RequestId,
    pub tenant: TenantId,
    pub environment: EnvironmentId,
    pub version: u64,
}

pub enum Start {
    Started(u64),
    Gone,
    Busy,
    TooMany,
    RunnerGone,
}

pub(super) fn version_owner(id: &EnvironmentId, version: u64) -> String {
    format!("{id}.{version}")
}

fn read(row: &AnyRow) -> Result<Build> {
    Ok(Build {
        version: row.count("version")?,
        stage: row.optional_json("stage")?,
        error: row.optional_json("error")?,
        layer: row.optional_json("layer")?,
        package_count: row.count("package_count")?,
        started_at: row.seconds("started_at")?,
        finished_at: row.optional_seconds("finished_at")?,
    })
}

/// False if the runner is gone.
async fn send(write: &mut AnyConnection, runner: &RunnerId, build: RequestId) -> Result<bool> {
    let left = sqlx::query(
        "INSERT INTO runner_orders (runner_id, message) SELECT id, $2 FROM runners WHERE id = $1",
    );
    let left = left.bind(runner.as_str()).bind(to_json(&FromGateway::Build(build))?);
    Ok(left.execute(write).await?.rows_affected() > 0)
}

/// For a new link of the same process, since an order may have been lost with the last one.
pub(super) async fn send_again(write: &mut AnyConnection, runner: &RunnerId) -> Result<()> {
    let running = sqlx::query("SELECT id FROM builds WHERE runner_id = $1 AND finished_at IS NULL");
    for build in running.bind(runner.as_str()).fetch_all(&mut *write).await? {
        send(write, runner, build.id("id")?).await?;
    }
    Ok(())
}

/// Upkeep then frees their blobs, which takes each tenant's lock.
async fn expire_holds(write: &mut AnyConnection, builds: Vec<AnyRow>) -> Result<()> {
    for build in all(builds, |row| row.id::<RequestId>("id"))? {
        let expired = sqlx::query("UPDATE blob_owners SET expires_at = 0 WHERE owner = $1");
        expired.bind(build.as_str()).execute(&mut *write).await?;
    }
    Ok(())
}

/// Ends the builds of that runner, or of all.
pub(super) async fn fail_running(
    write: &mut AnyConnection,
    runner: Option<&RunnerId>,
    reason: &str,
) -> Result<()> {
    let failed = sqlx::query(
        "UPDATE builds SET finished_at = $2, error = $3, stage = NULL, build_order = NULL
         WHERE runner_id = COALESCE($1, runner_id) AND finished_at IS NULL RETURNING id",
    );
    let failed = failed
        .bind(runner.map(RunnerId::as_str))
        .bind(now_ms())
        .bind(to_json(&reason)?)
        .fetch_all(&mut *write)
        .await?;
    expire_holds(write, failed).await
}

async fn prune(owning: &mut Owning<'_>, environment: &Environment, newest: u64) -> Result<()> {
    let old = sqlx::query(
        "DELETE FROM builds WHERE environment_id = $1 AND version <= $2 AND version <> $3 RETURNING version",
    )
    .bind(environment.id.as_str())
    .bind(newest.saturating_sub(KEPT_BUILDS) as i64)
    .bind(environment.active_version.unwrap_or(0) as i64);
    for build in old.fetch_all(&mut *owning.write).await? {
        owning.depart(&version_owner(&environment.id, build.count("version")?)).await?;
    }
    Ok(())
}

impl Store {
    /// Stores the next build with a snapshot of the source, and its order with it, so that no crash can part them.
    pub async fn start_build(
        &self,
        actor: &Actor,
        id: &EnvironmentId,
        runner: &RunnerId,
        max_running: u64,
        order: impl FnOnce(&Environment, u64, Vec<SourceEntry>) -> BuildOrder,
    ) -> Result<Start> {
        let Some((mut owning, environment)) = self.change_environment(&actor.tenant, id).await? else {
            return Ok(Start::Gone);
        };
        let running =
            sqlx::query("SELECT environment_id FROM builds WHERE tenant_id = $1 AND finished_at IS NULL");
        let running = running.bind(actor.tenant.as_str()).fetch_all(&mut *owning.write).await?;
        match all(running, |row| row.id::<EnvironmentId>("environment_id"))? {
            running if running.contains(id) => return Ok(Start::Busy),
            running if running.len() as u64 >= max_running => return Ok(Start::TooMany),
            _ => {}
        }
        let build = RequestId::generate();
        if !send(&mut owning.write, runner, build.clone()).await? {
            return Ok(Start::RunnerGone);
        }
        let latest =
            sqlx::query("SELECT COALESCE(MAX(version), 0) AS version FROM builds WHERE environment_id = $1");
        let version = latest.bind(id.as_str()).fetch_one(&mut *owning.write).await?.count("version")? + 1;
        let source = sources::list(&mut owning.write, id).await?;
        let digests =
            source.iter().flat_map(|entry| &entry.node.content).map(|blob| blob.digest.as_str()).collect();
        owning.hold(build.as_str(), digests).await?;
        sqlx::query(
            "INSERT INTO builds (id, tenant_id, environment_id, version, runner_id, build_order, stage, log, started_at)
             VALUES ($1, $2, $3, $4, $5, $6, '\"waiting\"', '\"\"', $7)",
        )
        .bind(build.as_str())
        .bind(actor.tenant.as_str())
        .bind(id.as_str())
        .bind(version as i64)
        .bind(runner.as_str())
        .bind(to_json(&order(&environment, version, source))?)
        .bind(now_ms())
        .execute(&mut *owning.write)
        .await?;
        prune(&mut owning, &environment, version).await?;
        audit::record(&mut owning.write, actor, "environment.build", id.as_str()).await?;
        owning.commit().await.map(|()| Start::Started(version))
    }

    pub async fn running_build_of_any_tenant(&self, id: &RequestId) -> Result<Option<RunningBuild>> {
        let row = sqlx::query(
            "SELECT tenant_id, environment_id, version FROM builds WHERE id = $1 AND finished_at IS NULL",
        );
        let Some(row) = row.bind(id.as_str()).fetch_optional(&self.pool).await? else { return Ok(None) };
        let (tenant, environment, version) =
            (row.id("tenant_id")?, row.id("environment_id")?, row.count("version")?);
        Ok(Some(RunningBuild { id: id.clone(), tenant, environment, version }))
    }

    /// None once it has ended.
    pub async fn build_order(&self, build: &RunningBuild) -> Result<Option<BuildOrder>> {
        let row = sqlx::query("SELECT build_order FROM builds WHERE id = $1").bind(build.id.as_str());
        row.fetch_optional(&self.pool).await?.map_or(Ok(None), |row| row.optional_json("build_order"))
    }

    pub async fn record_build(
        &self,
        build: &RunningBuild,
        BuildReport { log, state }: &BuildReport,
    ) -> Result<()> {
        if let BuildState::Stage(stage) = state {
            let mut write = self.write_with(Durability::Unsynced).await?;
            let noted =
                sqlx::query("UPDATE builds SET stage = $2, log = $3 WHERE id = $1 AND finished_at IS NULL");
            noted
                .bind(build.id.as_str())
                .bind(to_json(stage)?)
                .bind(to_json(log)?)
                .execute(&mut *write)
                .await?;
            return write.commit().await;
        }
        let Some((mut owning, _)) = self.change_environment(&build.tenant, &build.environment).await? else {
            return Ok(());
        };
        let (mut error, mut made, mut installed) = (None, None, &[][..]);
        match state {
            BuildState::Ready { layer, packages, digests } => {
                let digests: Vec<_> =
                    digests.iter().chain([&layer.manifest.digest]).map(String::as_str).collect();
                if !owning.own(&version_owner(&build.environment, build.version), digests).await?.is_empty() {
                    return Err(sqlx::Error::RowNotFound);
                }
                (made, installed) = (Some(layer), packages);
                let activated =
                    sqlx::query("UPDATE environments SET active_version = $2, mount = $3 WHERE id = $1");
                let activated = activated.bind(build.environment.as_str()).bind(build.version as i64);
                activated.bind(&layer.mount).execute(&mut *owning.write).await?;
            }
            BuildState::Failed(reason) | BuildState::Stage(reason) => error = Some(reason),
        }
        let ended = sqlx::query(
            "UPDATE builds SET finished_at = $2, log = $3, error = $4, layer = $5, packages = $6, package_count = $7,
                 stage = NULL, build_order = NULL
             WHERE id = $1 AND finished_at IS NULL",
        )
        .bind(build.id.as_str())
        .bind(now_ms())
        .bind(to_json(log)?)
        .bind(error.map(to_json).transpose()?)
        .bind(made.map(to_json).transpose()?)
        .bind(to_json(&installed)?)
        .bind(installed.len() as i64);
        if ended.execute(&mut *owning.write).await?.rows_affected() == 0 {
            return Ok(());
        }
        owning.depart(build.id.as_str()).await?;
        owning.commit().await
    }

    /// For a runner that lives on, but could not say how a build ended.
    pub async fn fail_builds_of_any_tenant(&self, started_before_ms: i64, reason: &str) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let failed = sqlx::query(
            "UPDATE builds SET finished_at = $2, error = $3, stage = NULL, build_order = NULL
             WHERE finished_at IS NULL AND started_at < $1 RETURNING id",
        );
        let failed = failed.bind(started_before_ms).bind(now_ms()).bind(to_json(&reason)?);
        let failed = failed.fetch_all(&mut *write).await?;
        expire_holds(&mut write, failed).await?;
        write.commit().await
    }

    /// False unless that version is ready.
    pub async fn activate_version(&self, actor: &Actor, id: &EnvironmentId, version: u64) -> Result<bool> {
        let Some((mut owning, _)) = self.change_environment(&actor.tenant, id).await? else {
            return Ok(false);
        };
        let activated = sqlx::query(
            "UPDATE environments SET active_version = $2
             WHERE id = $1 AND EXISTS (SELECT 1 FROM builds WHERE environment_id = $1 AND version = $2 AND layer IS NOT NULL)",
        );
        if activated.bind(id.as_str()).bind(version as i64).execute(&mut *owning.write).await?.rows_affected()
            == 0
        {
            return Ok(false);
        }
        audit::record(&mut owning.write, actor, "environment.activate", id.as_str()).await?;
        owning.commit().await.map(|()| true)
    }

    /// Oldest first.
    pub async fn builds(&self, environment: &Environment) -> Result<Vec<Build>> {
        let rows = sqlx::query(
            "SELECT version, stage, error, layer, package_count, started_at, finished_at FROM builds
             WHERE environment_id = $1 ORDER BY version",
        );
        all(rows.bind(environment.id.as_str()).fetch_all(&self.pool).await?, read)
    }

    /// With its log and its packages.
    pub async fn build(
        &self,
        environment: &Environment,
        version: u64,
    ) -> Result<Option<(Build, String, Vec<Package>)>> {
        let row = sqlx::query(
            "SELECT version, stage, error, layer, package_count, started_at, finished_at, log, packages FROM builds
             WHERE environment_id = $1 AND version = $2",
        );
        let row = row.bind(environment.id.as_str()).bind(version as i64).fetch_optional(&self.pool).await?;
        row.map(|row| Ok((read(&row)?, row.json("log")?, row.json("packages")?))).transpose()
    }

    pub async fn active_packages(&self, environment: &Environment) -> Result<Vec<Package>> {
        self.of_active_version(
            environment,
            "SELECT packages FROM builds WHERE environment_id = $1 AND version = $2",
        )
        .await
        .map(Option::unwrap_or_default)
    }

    pub async fn active_layer(&self, environment: &Environment) -> Result<Option<Layer>> {
        self.of_active_version(
            environment,
            "SELECT layer FROM builds WHERE environment_id = $1 AND version = $2",
        )
        .await
    }

    async fn of_active_version<T: serde::de::DeserializeOwned>(
        &self,
        environment: &Environment,
        sql: &'static str,
    ) -> Result<Option<T>> {
        let Some(version) = environment.active_version else { return Ok(None) };
        let row = sqlx::query(sql)
            .bind(environment.id.as_str())
            .bind(version as i64)
            .fetch_optional(&self.pool)
            .await?;
        row.map(|row| super::row::from_json(&row.try_get::<String, _>(0)?)).transpose()
    }
}
