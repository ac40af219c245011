//! `terret serve` as an operator would run it, with the test kit's model and stand-in agent.

use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::Signal;
use tempfile::TempDir;
use terret_scripted_model::ScriptedModel;
use terret_testkit::services::{Postgres, Redis};
use terret_testkit::{API_KEY, Builder, Stack};

use crate::http::Http;
use crate::load::ms_since;
use crate::processes::{self, Stat};
use crate::{Options, beside};

pub const LOG: &str = "terret-bench.log";
pub const ROLES: [&str; 3] = ["gateway", "runner", "console"];

pub struct Server {
    pub console: Http,
    pub model: ScriptedModel,
    pub database_url: String,
    /// In the order of `ROLES`.
    pub roles: [u32; 3],
    origin: String,
    launch: Command,
    serve: Option<Child>,
    services: Option<(Postgres, Redis)>,
    _directory: TempDir,
}

/// CPU time so far, in milliseconds.
pub struct Cpu {
    /// In the order of `ROLES`.
    pub roles: [f64; 3],
    /// Everything on the machine.
    pub machine: f64,
    /// PostgreSQL and Redis.
    pub services: f64,
    pub generator: f64,
}

impl Cpu {
    /// What was spent since `before`, on each of `count` things.
    pub fn each_since(&self, before: &Self, count: f64) -> Self {
        Self {
            roles: std::array::from_fn(|role| (self.roles[role] - before.roles[role]) / count),
            machine: (self.machine - before.machine) / count,
            services: (self.services - before.services) / count,
            generator: (self.generator - before.generator) / count,
        }
    }

    pub fn server(&self) -> f64 {
        self.roles.iter().sum()
    }
}

/// Such as `gateway 1, runner 2, console 3`.
pub fn by_role(figures: [String; 3]) -> String {
    let named: Vec<_> = ROLES.iter().zip(figures).map(|(role, figure)| format!("{role} {figure}")).collect();
    named.join(", ")
}

impl Server {
    pub async fn start(options: &Options) -> Result<Self> {
        Self::start_with(options, Self::defaults()).await
    }

    /// Terret's own, where the test kit has others.
    pub fn defaults() -> Builder {
        Stack::builder().set("max-spare-processes", 2).set("min-free-memory-bytes", 256 << 20)
    }

    pub async fn start_with(options: &Options, settings: Builder) -> Result<Self> {
        let (directory, mut launch) = (terret_testkit::scratch_dir(), terret_testkit::command());
        let data_dir = directory.path().join("data");
        let address = format!("127.0.0.1:{}", terret_testkit::reserve_port());
        // The limiter still runs, but one key stands for every client.
        let settings = settings.set("rate-limit-per-minute", 100_000_000).set("listen", &address);
        let (model, variables) = settings.set("data-dir", data_dir.display()).prepare(directory.path()).await;
        let log = File::options().append(true).open(beside(LOG)?)?;
        launch.arg("serve").envs(variables).stdout(log.try_clone()?).stderr(log);

        let mut database_url = format!("sqlite:{}/state/terret.db", data_dir.display());
        let mut services = None;
        if options.postgres {
            let (postgres, redis) = services.insert((Postgres::start_synced().await, Redis::start().await));
            launch.envs(postgres.variables()).envs(redis.variables());
            // With Redis, both have to be named.
            launch.env("TERRET_MASTER_KEY", "5a".repeat(32));
            launch.env("TERRET_BLOB_URL", format!("file://{}/state/blobs", data_dir.display()));
            database_url = postgres.url.clone();
        }
        let origin = format!("http://{address}");
        let (console, roles, serve) = (Http::new(&origin, API_KEY), [0; 3], None);
        let mut server = Self {
            console,
            model,
            database_url,
            roles,
            origin,
            launch,
            serve,
            services,
            _directory: directory,
        };
        server.restart().await?;
        Ok(server)
    }

    /// Returns the time from its start until it was ready.
    pub async fn restart(&mut self) -> Result<f64> {
        self.stop();
        self.console = Http::new(&self.origin, API_KEY);
        let start = Instant::now();
        let serve = self.serve.insert(self.launch.spawn()?);
        while self.console.get("/readyz").await.is_err() {
            if let Some(status) = serve.try_wait()? {
                self.serve = None;
                bail!("Terret did not start ({status})");
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let ready_ms = ms_since(start);

        let supervisor = serve.id();
        for child in processes::descendants(supervisor)?.iter().filter(|child| child.parent == supervisor) {
            let arguments = processes::strings(child.pid, "cmdline")?;
            let role = ROLES.iter().position(|role| *role == arguments[1]).context("an unknown role")?;
            self.roles[role] = child.pid;
        }
        terret_testkit::Api::new(&self.origin, API_KEY, None).until_bases_settle().await;
        Ok(ready_ms)
    }

    pub fn stop(&mut self) {
        if let Some(mut serve) = self.serve.take() {
            terret_testkit::signal(serve.id(), Signal::INT);
            _ = serve.wait();
        }
    }

    pub fn supervisor(&self) -> Result<u32> {
        Ok(self.serve.as_ref().context("Terret is stopped")?.id())
    }

    /// A client that goes past the console, to the address that the console was given.
    pub fn gateway(&self) -> Result<Http> {
        let [.., console] = self.roles;
        let variables = processes::strings(console, "environ")?;
        let origin = variables.iter().find_map(|variable| variable.strip_prefix("TERRET_GATEWAY_URL="));
        Ok(Http::new(origin.context("the console has no gateway")?, API_KEY))
    }

    /// It fails if a role has died since the start.
    pub fn cpu(&self) -> Result<Cpu> {
        let own = |pid| Stat::of(pid).map(|stat| stat.cpu_ms);
        let [gateway, runner, console] = self.roles;
        let mut services = 0.0;
        for pid in
            self.services.iter().flat_map(|(postgres, redis)| [postgres.process.pid(), redis.process.pid()])
        {
            services += own(pid)? + processes::descendants_cpu_ms(pid)?;
        }
        Ok(Cpu {
            roles: [own(gateway)?, own(runner)?, own(console)?],
            machine: processes::machine_cpu_ms()?,
            services,
            generator: own(std::process::id())?,
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
