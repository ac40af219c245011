use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::process::Signal;
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;

use super::{PASSWORD, Variables};
use crate::network::reserve_port;
use crate::stack::{ORDINARY_UID, cleared};
use crate::{Process, scratch_dir, suite_variable};

pub struct Postgres {
    /// A superuser, and an empty database.
    pub url: String,
    pub process: Process,
    _directory: TempDir,
}

impl Postgres {
    pub async fn start() -> Self {
        Self::start_with("fsync=off").await
    }

    /// Its commits wait for the disk, as in production.
    pub async fn start_synced() -> Self {
        Self::start_with("fsync=on").await
    }

    async fn start_with(setting: &str) -> Self {
        let (port, directory) = (reserve_port(), scratch_dir());
        std::fs::write(directory.path().join("password"), PASSWORD).unwrap();
        std::os::unix::fs::chown(&directory, Some(ORDINARY_UID), Some(ORDINARY_UID)).unwrap();
        let unprivileged = |name: &str| {
            let mut command = cleared(&Path::new(&suite_variable("TERRET_TEST_INITDB")).with_file_name(name));
            command.current_dir(&directory).uid(ORDINARY_UID).gid(ORDINARY_UID);
            command
        };

        let mut initdb = tokio::process::Command::from(unprivileged("initdb"));
        // An unoptimised client spends so long on SCRAM that a busy machine's connections time out.
        initdb.args(["--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=password"]);
        let made = initdb.args(["--encoding=UTF8", "--no-locale", "--no-sync"]).output().await.unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));

        let mut server = unprivileged("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-c", setting, "-p", &port.to_string()]);
        let url = format!("postgres://postgres:{PASSWORD}@127.0.0.1:{port}/postgres");
        let mut postgres = Self { url, process: Process::start(server, Signal::QUIT), _directory: directory };
        postgres.until_ready().await;
        postgres
    }

    /// An orderly shutdown, which cuts every connection.
    pub async fn stop(&mut self) {
        self.process.end(Signal::INT).await;
    }

    /// Ends every process of it at once. The next start recovers from the write-ahead log.
    pub async fn crash(&mut self) {
        self.process.end(Signal::QUIT).await;
    }

    pub async fn start_again(&mut self) {
        self.process.start_again();
        self.until_ready().await;
    }

    pub fn variables(&self) -> Variables {
        vec![("TERRET_DATABASE_URL", self.url.clone())]
    }

    async fn until_ready(&mut self) {
        self.process.until("PostgreSQL", async || PgConnection::connect(&self.url).await.is_ok()).await;
    }
}
