//! Gateways and runners as separate processes on PostgreSQL, Redis and S3, behind a round-robin nginx.

use std::fs;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;
use terret_scripted_model::ScriptedModel;

use crate::network::{is_listening, reserve_port};
use crate::process::bind;
use crate::services::{Nginx, Postgres, Redis, S3};
use crate::{API_KEY, Api, Builder, Process, Relay, command, eventually, scratch_dir};

pub const RUNNER_TOKEN: &str = "runner-token-for-tests";

pub struct Cluster {
    /// As the default tenant's admin, through nginx.
    pub api: Api,
    pub runners: Vec<Runner>,
    pub gateways: Vec<Gateway>,
    pub nginx: Nginx,
    pub postgres: Postgres,
    pub redis: Redis,
    pub s3: S3,
    pub model: ScriptedModel,
    _directory: TempDir,
}

pub struct Gateway {
    /// As the default tenant's admin, to this gateway alone.
    pub api: Api,
    pub process: Process,
    port: u16,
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
        let harness = self.harness();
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
        for number in 0..runners {
            let (link, mut launch) = (Relay::to(nginx.port).await, role("runner"));
            let data_dir = directory.path().join(format!("runner-{number}"));
            fs::create_dir_all(&common_path).and(fs::create_dir(&data_dir)).unwrap();
            bind(&mut launch, &data_dir, &common_path);
            launch.arg(format!("--gateway-url=http://127.0.0.1:{}", link.port));
            launch.arg("--data-dir").arg(&common_path);
            let mut runner =
                Runner { id: String::new(), process: Process::start(launch, Signal::INT), link, data_dir };
            let known: Vec<_> = started.iter().map(|runner| runner.id.as_str()).collect();
            runner.id = newcomer(&api, &known).await;
            started.push(runner);
        }
        api.until_bases_settle().await;
        Cluster { api, runners: started, gateways, nginx, postgres, redis, s3, model, _directory: directory }
    }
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
    /// The index of the runner that has or had the task's latest attempt.
    pub async fn runner_of(&self, response: &Value) -> usize {
        let attempts = self.api.attempts(response).await;
        let id = &attempts.last().expect("no runner was given the task")["runner_id"];
        self.runners.iter().position(|runner| runner.id == *id).unwrap()
    }
}
