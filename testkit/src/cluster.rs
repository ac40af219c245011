//! Gateways and runners as separate processes on PostgreSQL, Redis and S3, behind a round-robin nginx.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use terret_scripted_model::ScriptedModel;

use crate::mounts::Mounts;
use crate::network::{is_listening, reserve_port};
use crate::services::{Nginx, Postgres, Redis, S3};
use crate::{API_KEY, Api, Builder, Process, Relay, command, eventually, scratch_dir};

pub const RUNNER_TOKEN: &str = "runner-token-for-tests";

const REDIS_IS_UP: &str = "connected to Redis";

pub struct Cluster {
    /// As the default tenant's admin, through nginx.
    pub api: Api,
    pub runners: Vec<Runner>,
    pub gateways: Vec<Gateway>,
    pub nginx: Nginx,
    pub postgres: Postgres,
    pub redis: Redis,
    pub s3: S3,
    /// Carries all that the gateways say to `s3`.
    pub s3_link: Relay,
    pub model: ScriptedModel,
    directory: TempDir,
}

pub struct Gateway {
    /// As the default tenant's admin, to this gateway alone.
    pub api: Api,
    pub process: Process,
    pub port: u16,
}

pub struct Runner {
    pub id: String,
    pub process: Process,
    /// Carries all that it says to nginx.
    pub link: Relay,
    /// Where the test finds it. Every runner sees its own at one and the same path.
    pub data_dir: PathBuf,
}

impl Builder {
    /// For tests in the `cluster` suite. Each role reads those of the builder's settings that are its own.
    pub async fn cluster(self, gateways: usize, runners: usize) -> Cluster {
        let directory = scratch_dir();
        let (postgres, redis, s3) = tokio::join!(Postgres::start(), Redis::start(), S3::start());
        let (harness, s3_link) = (self.harness(), Relay::to(s3.port).await);
        let (model, variables) = self.prepare(directory.path()).await;
        let role = |name: &str| {
            let mut role = command();
            role.args([name, "--log-format=json", "--log-level=debug"])
                .env("TERRET_RUNNER_TOKEN", RUNNER_TOKEN);
            role.envs(&variables);
            role
        };

        let gateway = |number| {
            let (port, mut launch) = (reserve_port(), role("gateway"));
            launch.arg(format!("--listen=127.0.0.1:{port}"));
            launch.arg("--data-dir").arg(directory.path().join(format!("gateway-{number}")));
            launch.envs([postgres.variables(), redis.variables(), s3.variables()].concat());
            launch.env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", s3_link.port));
            launch.env("TERRET_MASTER_KEY", "7e".repeat(32));
            let api = Api::new(&format!("http://127.0.0.1:{port}"), API_KEY, Some(harness));
            Gateway { api, process: Process::start(launch, Signal::KILL), port }
        };
        // All at once on an empty database, as a deployment starts them.
        let mut gateways: Vec<_> = (0..gateways).map(gateway).collect();
        for gateway in &mut gateways {
            gateway.until_ready().await;
        }
        let nginx = Nginx::round_robin(gateways.iter().map(|gateway| gateway.port)).await;

        let api = Api::new(&nginx.url(), API_KEY, Some(harness));
        let (common_path, mut started) = (directory.path().join("runner"), Vec::<Runner>::new());
        // Private, as another host's disk would be.
        let disks = directory.path().join("disks");
        fs::DirBuilder::new().mode(0o700).create(&disks).unwrap();
        for number in 0..runners {
            let (link, mut launch) = (Relay::to(nginx.port).await, role("runner"));
            let data_dir = disks.join(number.to_string());
            fs::create_dir_all(&common_path).and(fs::create_dir(&data_dir)).unwrap();
            let needed = [Some(directory.path()), variables.get("TERRET_TOOLS_DIR").map(Path::new)];
            let host = own_var_tmp(&disks.join("var-tmp"), needed.into_iter().flatten());
            host.bind(&data_dir, &common_path).apply_to(&mut launch);
            launch.arg(format!("--gateway-url=http://127.0.0.1:{}", link.port));
            launch.arg("--data-dir").arg(&common_path);
            let mut runner =
                Runner { id: String::new(), process: Process::start(launch, Signal::KILL), link, data_dir };
            let known: Vec<_> = started.iter().map(|runner| runner.id.as_str()).collect();
            runner.id = newcomer(&api, &known).await;
            started.push(runner);
        }
        let cluster = Cluster {
            api,
            runners: started,
            gateways,
            nginx,
            postgres,
            redis,
            s3,
            s3_link,
            model,
            directory,
        };
        for runner in 0..runners {
            cluster.until_linked(runner).await;
        }
        for gateway in &cluster.gateways {
            gateway.process.logged(REDIS_IS_UP).await;
            gateway.api.until_bases_settle().await;
        }
        cluster
    }
}

/// A runner searches `/var/tmp` for what each session left, which is slow while it holds every test's files.
fn own_var_tmp<'a>(staging: &Path, needed: impl Iterator<Item = &'a Path>) -> Mounts {
    let var_tmp = Path::new("/var/tmp");
    let inside = needed.filter_map(|path| path.strip_prefix(var_tmp).ok()?.iter().next());
    let add = |mounts: Mounts, name| mounts.bind(&var_tmp.join(name), &staging.join(name));
    inside.fold(Mounts::default().empty(staging), add).bind(staging, var_tmp)
}

async fn newcomer(api: &Api, known: &[&str]) -> String {
    eventually("a runner to join", async || {
        let runners = api.runners().await;
        runners
            .iter()
            .map(|runner| runner["id"].as_str().unwrap())
            .find(|id| !known.contains(id))
            .map(Into::into)
    })
    .await
}

impl Gateway {
    pub async fn start_again(&mut self) {
        self.process.start_again();
        self.until_ready().await;
    }

    async fn until_ready(&mut self) {
        self.process.until("a gateway", async || is_listening(self.port).await).await;
        assert_eq!(self.api.get("/healthz").await.status, 200);
    }
}

impl Cluster {
    /// Holds every path that the cluster's processes use.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The runner as the API lists it, while it has a lease.
    pub async fn status_of(&self, runner: usize) -> Option<Value> {
        self.api.runners().await.into_iter().find(|status| status["id"] == self.runners[runner].id)
    }

    pub async fn set_draining(&self, runner: usize, draining: bool) {
        let path = format!("/v1/runners/{}", self.runners[runner].id);
        assert_eq!(self.api.patch(&path, json!({ "draining": draining })).await.ok()["draining"], draining);
    }

    /// For a runner that is new, had stopped, or had been given up.
    pub async fn until_linked(&self, runner: usize) {
        let is_linked = |status: &Value| status["connected"] == true && status["draining"] == false;
        eventually("a runner to be linked", async || self.status_of(runner).await.filter(is_linked)).await;
    }

    /// Returns when every gateway has found it.
    pub async fn start_redis_again(&mut self) {
        let earlier: Vec<_> = self.gateways.iter().map(|gateway| gateway.process.logs().len()).collect();
        self.redis.start_again().await;
        for (gateway, earlier) in self.gateways.iter().zip(earlier) {
            gateway.process.logged_after(earlier, REDIS_IS_UP).await;
        }
    }

    /// The index of the runner that has or had the task's latest attempt.
    pub async fn runner_of(&self, response: &Value) -> usize {
        let attempts = self.api.attempts(response).await;
        let id = &attempts.last().expect("no runner was given the task")["runner_id"];
        self.runners.iter().position(|runner| runner.id == *id).unwrap()
    }
}
