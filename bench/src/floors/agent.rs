//! An agent's process, spoken to directly.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal};
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use terret_testkit::PROVIDER_KEY;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::recipe::Layer;
use super::template::Variables;
use crate::load::ms_since;
use crate::task::Turn;

/// Claude Code refuses to skip permissions as root.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy)]
pub struct Cli {
    pub base: &'static str,
    pub label: &'static str,
    definition: &'static str,
    dialect: Dialect,
}

impl Cli {
    pub const CLAUDE_CODE: Self = Self {
        base: "claude-code",
        label: "Claude Code",
        definition: include_str!("../../../runner/bases/claude-code.toml"),
        dialect: Dialect::Claude,
    };
    pub const CODEX: Self = Self {
        base: "codex",
        label: "Codex",
        definition: include_str!("../../../runner/bases/codex.toml"),
        dialect: Dialect::Codex,
    };
}

#[derive(Deserialize)]
struct Definition {
    package: Package,
    program: String,
    launch: Layer,
}

#[derive(Deserialize)]
struct Package {
    version: String,
}

#[derive(Clone, Copy)]
enum Dialect {
    Acp,
    Claude,
    Codex,
}

pub struct Agent {
    dialect: Dialect,
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    requests: u64,
    conversation: Value,
    /// Until the first turn, which is timed from it.
    spawned: Option<Instant>,
    home: TempDir,
}

impl Agent {
    pub fn stand_in() -> Result<Self> {
        let home = terret_testkit::scratch_dir();
        Self::spawn(Dialect::Acp, command(crate::beside("terret-stand-in")?, home.path())?, home)
    }

    /// By its base's recipe, with the provider at `origin` in the broker's place.
    pub fn real(cli: Cli, origin: &str, model: &str) -> Result<Self> {
        let Definition { package, program, launch } = toml::from_str(cli.definition)?;
        let home = terret_testkit::scratch_dir();
        let path = home.path().display().to_string();
        let variables =
            Variables { broker: origin, token: PROVIDER_KEY, model, home: &path, ..Variables::default() };
        let mut filled = Layer::default();
        filled.add(&launch, &variables)?;
        let recipe = filled.into_recipe()?;
        for (file, content) in recipe.files {
            let file = home.path().join(file);
            fs::create_dir_all(file.parent().context("a file has no directory")?)?;
            fs::write(file, content)?;
        }

        let tools = PathBuf::from(terret_testkit::suite_variable("TERRET_TEST_TOOLS_DIR"));
        let program = tools.join(format!("{}-{}", cli.base, package.version)).join(variables.fill(&program)?);
        let mut command = command(program, home.path())?;
        command.args(recipe.args).envs(recipe.env).uid(NOBODY).gid(NOBODY);
        let chown = std::process::Command::new("chown").args(["-R", &NOBODY.to_string(), &path]).status()?;
        ensure!(chown.success(), "cannot give {path} away");
        Self::spawn(cli.dialect, command, home)
    }

    fn spawn(dialect: Dialect, mut command: Command, home: TempDir) -> Result<Self> {
        let spawned = Some(Instant::now());
        let mut child = command.spawn().context("cannot start a bare agent")?;
        let input = child.stdin.take().context("no input")?;
        let output = BufReader::new(child.stdout.take().context("no output")?).lines();
        Ok(Self { dialect, child, input, output, requests: 0, conversation: Value::Null, spawned, home })
    }

    pub async fn turn(&mut self, prompt: &str) -> Result<Turn> {
        let start = self.spawned.unwrap_or_else(Instant::now);
        if self.spawned.take().is_some() {
            self.open().await?;
        }
        let (content, id) = (json!([{ "type": "text", "text": prompt }]), &self.conversation);
        match self.dialect {
            Dialect::Acp => {
                self.request("session/prompt", json!({ "sessionId": id, "prompt": content })).await
            }
            Dialect::Codex => self.request("turn/start", json!({ "threadId": id, "input": content })).await,
            Dialect::Claude => {
                self.send(json!({ "type": "user", "message": { "role": "user", "content": content } })).await
            }
        }?;
        let mut turn = Turn::default();
        loop {
            let message = self.receive().await?;
            let (delta, ended) = match self.dialect {
                Dialect::Acp => {
                    (&message["params"]["update"]["content"]["text"], message["id"] == self.requests)
                }
                Dialect::Claude => (&message["event"]["delta"]["text"], message["type"] == "result"),
                Dialect::Codex => (&message["params"]["delta"], message["method"] == "turn/completed"),
            };
            if let Some(delta) = delta.as_str() {
                turn.hear(delta, start);
            }
            if ended {
                return Ok(Turn { end_ms: ms_since(start), ..turn });
            }
        }
    }

    /// The shortest handshake that each allows.
    async fn open(&mut self) -> Result<()> {
        let cwd = self.home.path().join("workspace");
        match self.dialect {
            Dialect::Claude => {}
            Dialect::Acp => {
                self.call("initialize", json!({ "protocolVersion": 1 })).await?;
                self.conversation =
                    self.call("session/new", json!({ "cwd": cwd })).await?["sessionId"].take();
            }
            Dialect::Codex => {
                self.call("initialize", json!({ "clientInfo": { "name": "bench", "version": "1" } })).await?;
                self.send(json!({ "jsonrpc": "2.0", "method": "initialized" })).await?;
                self.conversation =
                    self.call("thread/start", json!({ "cwd": cwd })).await?["thread"]["id"].take();
            }
        }
        Ok(())
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.request(method, params).await?;
        loop {
            let mut message = self.receive().await?;
            if message["id"] == self.requests {
                return Ok(message["result"].take());
            }
        }
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<()> {
        self.requests += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params })).await
    }

    async fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes()).await?)
    }

    async fn receive(&mut self) -> Result<Value> {
        let line = self.output.next_line().await?.context("a bare agent ended")?;
        let message: Value = serde_json::from_str(&line)?;
        ensure!(message["error"].is_null(), "a bare agent said {line}");
        Ok(message)
    }
}

fn command(program: PathBuf, home: &Path) -> Result<Command> {
    let (workspace, tmp) = (home.join("workspace"), home.join("tmp"));
    [&workspace, &tmp].into_iter().try_for_each(fs::create_dir)?;
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LANG", "C.UTF-8");
    command.env("HOME", home).env("TMPDIR", tmp).current_dir(workspace).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(fs::File::options().append(true).open(crate::beside(crate::server::LOG)?)?);
    Ok(command)
}

impl Drop for Agent {
    fn drop(&mut self) {
        // It has not been waited for, so the group is still its own.
        if let Some(group) = self.child.id().and_then(|pid| Pid::from_raw(pid as i32)) {
            _ = rustix::process::kill_process_group(group, Signal::KILL);
            // Its home can only be removed once it has stopped writing there.
            _ = rustix::process::waitid(
                rustix::process::WaitId::Pid(group),
                rustix::process::WaitIdOptions::EXITED | rustix::process::WaitIdOptions::NOWAIT,
            );
        }
    }
}
