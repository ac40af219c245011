//! A throwaway PostgreSQL cluster.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;
use uuid::Uuid;

use super::Setup;
use crate::process;

/// PostgreSQL refuses to run as root, and initdb needs a user with a name.
const NOBODY: u32 = 65534;
const SETTINGS: &[&str] = &["listen_addresses=127.0.0.1", "fsync=off", "max_connections=500"];
const READY: &str = "database system is ready to accept connections";

struct Cluster {
    server: Child,
    _directory: TempDir,
}

/// Prefers the one on `PATH`, then the newest of Debian's.
pub fn find_initdb() -> Option<PathBuf> {
    let mut versions: Vec<_> = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().collect();
    versions.sort_by_key(|version| version.file_name().to_string_lossy().parse::<u32>().ok());
    process::find("initdb", versions.iter().rev().map(|version| version.path().join("bin")))
}

pub fn start() -> Result<Setup> {
    let initdb = find_initdb().context("no initdb")?.canonicalize()?;
    // Not under TMPDIR: every uid has to reach the socket, and its path has to be short.
    let directory = TempDir::with_prefix_in("terret-postgres-", "/tmp")?;
    let home = directory.path().to_owned();
    let password = Uuid::new_v4().simple().to_string();
    initialize(&initdb, &home, &password)?;

    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
    let mut server = unprivileged(&initdb.with_file_name("postgres"), &home)
        .args(["-D", "data", "-p", &port.to_string(), "-k"])
        .arg(&home)
        .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
        .stderr(Stdio::piped())
        .spawn()?;
    let log = server.stderr.take();
    let cluster = Cluster { server, _directory: directory };
    wait_until_ready(BufReader::new(log.context("no stderr")?))?;

    // The socket, unlike the port, can be reached from a test's own network namespace.
    let host = home.to_string_lossy().replace('/', "%2F");
    let url = format!("postgres://postgres:{password}@{host}:{port}/postgres");
    Ok(Setup { _service: Some(Box::new(cluster)), ..Setup::with("TERRET_TEST_POSTGRES_URL", url) })
}

fn initialize(initdb: &Path, home: &Path, password: &str) -> Result<()> {
    fs::set_permissions(home, Permissions::from_mode(0o700))?;
    let password_file = home.join("password");
    fs::write(&password_file, password)?;
    if geteuid().is_root() {
        for path in [&password_file, home] {
            chown(path, Some(NOBODY), Some(NOBODY))?;
        }
    }
    process::output(
        unprivileged(initdb, home)
            .args(["--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256"])
            .args(["--encoding=UTF8", "--no-locale", "--no-sync"]),
    )?;
    fs::remove_file(password_file)?;
    Ok(fs::set_permissions(home, Permissions::from_mode(0o711))?)
}

fn unprivileged(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(home).env_clear().stdin(Stdio::null());
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn wait_until_ready(mut log: impl BufRead + Send + 'static) -> Result<()> {
    let mut read = String::new();
    while !read.contains(READY) {
        if log.read_line(&mut read)? == 0 {
            bail!("postgres did not start:\n{read}");
        }
    }
    thread::spawn(move || io::copy(&mut log, &mut io::sink()));
    Ok(())
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // On SIGQUIT the server ends its children and saves nothing.
        if let Err(error) = kill_process(Pid::from_child(&self.server), Signal::QUIT) {
            return eprintln!("cannot stop postgres (pid {}): {error}", self.server.id());
        }
        _ = self.server.wait();
    }
}
