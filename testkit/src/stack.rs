//! `terret serve` with its own data directory, the scripted model and the stand-in agent.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;
use terret_scripted_model::{Options, ScriptedModel};

use crate::logs::Logs;
use crate::{Api, PackageIndex, eventually, isolate_network, suite_variable};

pub const API_KEY: &str = "trt_admin_key_for_tests";
pub const PROVIDER_KEY: &str = "sk-provider-key-that-no-agent-may-see";
const STAND_IN: &str = "terret-stand-in";
pub(crate) const ORDINARY_UID: u32 = 65534;

#[derive(Default)]
pub struct Builder {
    variables: BTreeMap<String, Option<String>>,
    model: Options,
    real_cli: Option<&'static str>,
    without_root: bool,
}

pub struct Stack {
    /// As the default tenant's admin.
    pub api: Api,
    pub url: String,
    pub model: ScriptedModel,
    pub data_dir: PathBuf,
    harness: &'static str,
    launch: Command,
    serve: Option<Child>,
    logs: Logs,
    _directory: TempDir,
}

/// A directory that session users can pass through. It is not under `/tmp`, which would then be closed to them.
pub fn scratch_dir() -> TempDir {
    tempfile::Builder::new()
        .prefix("terret-test-")
        .permissions(Permissions::from_mode(0o755))
        .tempdir_in("/var/tmp")
        .unwrap()
}

/// A binary of the same build as this program. Tests are one directory below the binaries.
fn built(name: &str) -> PathBuf {
    let program = std::env::current_exe().unwrap();
    let path = program.ancestors().skip(1).find(|directory| !directory.ends_with("deps")).unwrap().join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace`", path.display());
    path
}

/// `terret`, with an empty environment and no settings file.
pub fn command() -> Command {
    isolate_network();
    cleared(&built("terret"))
}

pub(crate) fn cleared(program: &Path) -> Command {
    let mut command = Command::new(program);
    // Without npm on its PATH, Terret can download nothing.
    command.env_clear().env("PATH", "/nonexistent").current_dir("/").stdin(Stdio::null());
    command
}

/// In a child process: a descriptor open for writing here could leak into a fork and make the copy busy.
fn copy(from: &Path, to: &Path) {
    assert!(Command::new("install").args([from, to]).status().unwrap().success());
}

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn sqlite_url(data_dir: &Path) -> String {
    format!("sqlite://{}", data_dir.join("state/terret.db").display())
}

pub fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

impl Builder {
    /// Sets a flag of `terret serve`, through its variable.
    pub fn set(self, flag: &str, value: impl ToString) -> Self {
        self.variable(&format!("TERRET_{}", flag.replace('-', "_").to_uppercase()), Some(&value.to_string()))
    }

    /// Sets or removes a variable.
    pub fn variable(mut self, name: &str, value: Option<&str>) -> Self {
        self.variables.insert(name.to_owned(), value.map(str::to_owned));
        self
    }

    pub fn model(self, model: Options) -> Self {
        Self { model, ..self }
    }

    /// Runs tasks on that real CLI rather than the stand-in agent.
    pub fn real_cli(self, base: &'static str) -> Self {
        Self { real_cli: Some(base), ..self }.set("tools-dir", suite_variable("TERRET_TEST_TOOLS_DIR"))
    }

    /// Runs Terret as an ordinary user even if the test is root.
    pub fn without_root(self) -> Self {
        Self { without_root: rustix::process::geteuid().is_root(), ..self }
    }

    pub async fn start(self) -> Stack {
        let (directory, mut launch) = (scratch_dir(), command());
        let data_dir = directory.path().join("data");
        fs::create_dir(&data_dir).unwrap();
        if self.without_root {
            let program = directory.path().join("terret");
            copy(&built("terret"), &program);
            std::os::unix::fs::chown(&data_dir, Some(ORDINARY_UID), Some(ORDINARY_UID)).unwrap();
            launch = cleared(&program);
            launch.uid(ORDINARY_UID).gid(ORDINARY_UID);
        }
        let harness = self.harness();
        let (model, variables) = self.prepare(directory.path()).await;
        launch.args(["serve", "--listen=127.0.0.1:0", "--log-format=json", "--log-level=debug"]);
        launch.env("TERRET_DATA_DIR", &data_dir).envs(variables);

        let (api, url, logs) = (Api::new("", "", None), String::new(), Logs::default());
        let mut stack =
            Stack { api, url, model, data_dir, harness, launch, serve: None, logs, _directory: directory };
        stack.start_again().await;
        stack
    }

    pub(crate) fn harness(&self) -> &'static str {
        self.real_cli.unwrap_or("stand-in")
    }

    /// Starts the model and puts the stand-in agent in `directory`. Returns Terret's variables too.
    pub async fn prepare(self, directory: &Path) -> (ScriptedModel, BTreeMap<String, String>) {
        let agents = directory.join("agents");
        install_stand_in(&agents);
        let model =
            ScriptedModel::start(Options { key: Some(PROVIDER_KEY.into()), ..self.model }).await.unwrap();
        let (agents, origin) = (agents.display().to_string(), model.origin().to_string());
        let mut variables = vec![
            ("TERRET_DRAIN_SECONDS", "0".into()),
            // Tests count processes and directories, and expect an idle CLI to stay.
            ("TERRET_MAX_SPARE_PROCESSES", "0".into()),
            ("TERRET_MIN_FREE_MEMORY_BYTES", "0".into()),
            ("TERRET_BASES_DIR", agents.clone()),
            ("TERRET_SESSION_READABLE", agents.clone()),
            ("TERRET_API_KEY", API_KEY.into()),
            ("OPENAI_API_KEY", PROVIDER_KEY.into()),
            ("OPENAI_BASE_URL", format!("{origin}/v1")),
        ];
        variables.extend(PackageIndex::variables(&PackageIndex::start(None).await.url));
        if self.real_cli.is_some() {
            let url = format!("{origin}/v1");
            let chat = json!([{ "name": "chat", "provider": "compatible", "base_url": url, "api_key": PROVIDER_KEY }]);
            // `cargo xtask test` links a Node.js there that is new enough for every CLI.
            let node = format!("{}/node", suite_variable("TERRET_TEST_TOOLS_DIR"));
            variables.extend([
                ("ANTHROPIC_API_KEY", PROVIDER_KEY.into()),
                ("ANTHROPIC_BASE_URL", origin.clone()),
                ("GEMINI_API_KEY", PROVIDER_KEY.into()),
                ("GOOGLE_GEMINI_BASE_URL", origin),
                ("TERRET_CONNECTIONS", chat.to_string()),
                ("TERRET_SESSION_PATH", format!("{node}/bin:/usr/local/bin:/usr/bin:/bin")),
                ("TERRET_SESSION_READABLE", format!("{agents},{node}")),
            ]);
        }
        let mut variables: BTreeMap<_, _> =
            variables.into_iter().map(|(name, value)| (name.to_owned(), Some(value))).collect();
        variables.extend(self.variables);
        (model, variables.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

fn install_stand_in(agents: &Path) {
    fs::create_dir(agents).unwrap();
    copy(&built(STAND_IN), &agents.join(STAND_IN));
    for (base, args) in [("stand-in", json!([])), ("stand-in-mute", json!(["--mute"]))] {
        let program = json!(agents.join(STAND_IN));
        let definition = format!(
            "label = '{base}'\ndriver = 'acp'\napi = 'openai-responses'\nmodels = ['first', 'second']\n\
             program = {program}\nlaunch.args = {args}\n{}",
            include_str!("../stand-in/base.toml")
        );
        fs::write(agents.join(format!("{base}.toml")), definition).unwrap();
    }
}

impl Stack {
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Starts Terret on the same data, after `stop` or `crash`.
    pub async fn start_again(&mut self) {
        let earlier = self.logs.all().len();
        let serve =
            self.serve.insert(self.launch.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        self.logs.collect(serve.stdout.take().unwrap());
        self.logs.collect(serve.stderr.take().unwrap());
        let is_outcome = |line: &Value| {
            line["message"]
                .as_str()
                .is_some_and(|text| text == "Terret is ready" || text.starts_with("terret: "))
        };
        let outcome = self.logs.wait_for(earlier, is_outcome).await;
        self.url =
            outcome["url"].as_str().unwrap_or_else(|| panic!("Terret did not start: {outcome}")).to_owned();
        self.api = self.api_for(API_KEY);
        self.api.until_bases_settle().await;
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.launch.env(name, value);
    }

    /// Stops Terret as a service manager would.
    pub async fn stop(&mut self) {
        let mut serve = self.serve.take().unwrap();
        signal(serve.id(), Signal::TERM);
        assert!(tokio::task::spawn_blocking(move || serve.wait()).await.unwrap().unwrap().success());
    }

    /// Kills every process of Terret, giving none the chance to tell another.
    pub async fn crash(&mut self) {
        let mut serve = self.serve.take().unwrap();
        let pids = [serve.id(), self.pid("gateway"), self.pid("runner"), self.pid("console")];
        pids.iter().for_each(|&pid| signal(pid, Signal::STOP));
        pids.iter().rev().for_each(|&pid| signal(pid, Signal::KILL));
        serve.wait().unwrap();
        eventually("Terret to die", async || (!pids.into_iter().any(is_alive)).then_some(())).await;
    }

    /// Kills one role, and waits until `terret serve` has started another in its place.
    pub async fn kill(&self, role: &str) {
        let (earlier, pid) = (self.logs.all().len(), self.pid(role));
        signal(pid, Signal::KILL);
        self.logs.wait_for(earlier, |line| line["role"] == role && line["message"] == "started").await;
        assert!(!is_alive(pid));
    }

    pub fn pid(&self, role: &str) -> u32 {
        let started =
            self.logs().into_iter().rfind(|line| line["role"] == role && line["message"] == "started");
        started.unwrap()["pid"].as_u64().unwrap() as u32
    }

    pub fn logs(&self) -> Vec<Value> {
        self.logs.all()
    }

    /// The first log entry whose message contains `words`, once there is one.
    pub async fn logged(&self, words: &str) -> Value {
        self.logs
            .wait_for(0, |line| line["message"].as_str().is_some_and(|message| message.contains(words)))
            .await
    }

    pub fn sqlite_url(&self) -> String {
        sqlite_url(&self.data_dir)
    }

    /// The base that runs this stack's tasks.
    pub fn base(&self) -> &'static str {
        self.harness
    }

    pub fn api_for(&self, key: &str) -> Api {
        Api::new(&self.url, key, Some(self.harness))
    }

    pub async fn key(&self, scopes: &[&str]) -> (Api, Value) {
        self.api.new_key(scopes).await
    }

    pub async fn tenant_key(&self, name: &str) -> String {
        self.api.new_tenant_key(name).await
    }

    pub async fn tenant_path(&self) -> String {
        self.api.tenant_path().await
    }

    pub async fn tenant(&self, name: &str) -> Api {
        self.api_for(&self.tenant_key(name).await)
    }

    /// Every file beneath the data directory that holds `needle`.
    pub fn files_holding(&self, needle: &str) -> String {
        let found =
            Command::new("grep").args(["-rlFsD", "skip", "--", needle]).arg(&self.data_dir).output().unwrap();
        String::from_utf8(found.stdout).unwrap()
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if let Some(mut serve) = self.serve.take() {
            signal(serve.id(), Signal::TERM);
            _ = serve.wait();
        }
        if std::thread::panicking() {
            let logs = self.logs();
            logs[logs.len().saturating_sub(40)..].iter().for_each(|line| eprintln!("{line}"));
        }
    }
}
