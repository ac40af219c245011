//! Connections and transactions: the only place that knows which database is underneath.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{Any, AnyConnection, AnyPool, SqlSafeStr, Transaction};
use tokio::sync::{Mutex, Notify, OwnedMutexGuard};

use super::Result;

const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("../../migrations/0001_initial.sql")),
    ("upkeep", include_str!("../../migrations/0002_upkeep.sql")),
];
pub const SCHEMA_VERSION: usize = MIGRATIONS.len();

const SQLITE_READERS: u32 = 4;
const POSTGRES_CONNECTIONS: u32 = 16;
const RESERVED_CONNECTIONS: u32 = 4;
/// How long a query waits for a connection before the database counts as out of reach.
const POSTGRES_PATIENCE: Duration = Duration::from_secs(5);
/// A gateway that freezes or is cut off in mid-transaction must not keep its locks from the others.
const POSTGRES_BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";
const SQLITE_SYNCED: &str = "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL";
const SQLITE_UNSYNCED: &str =
    "PRAGMA busy_timeout = 10000; PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL";

#[derive(Clone)]
pub struct Store {
    pub(super) pool: AnyPool,
    /// For leases, which must not wait for a connection behind requests.
    pub(super) reserved: AnyPool,
    sqlite: Option<SqliteWriters>,
    /// Told when a commit has left objects to delete.
    pub trash_filled: Arc<Notify>,
}

/// SQLite has one writer at a time, and makes the others sleep and retry. Queueing here is fair and
/// prompt. Whether a commit is synced is a setting of the connection, hence two of them.
#[derive(Clone)]
struct SqliteWriters {
    turn: Arc<Mutex<()>>,
    synced: AnyPool,
    unsynced: AnyPool,
}

/// Whether a commit must survive the loss of power, and not only the death of the process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    Synced,
    Unsynced,
}

pub(super) struct Write {
    transaction: Transaction<'static, Any>,
    turn: Option<OwnedMutexGuard<()>>,
    trash_filled: Arc<Notify>,
    pub fills_trash: bool,
}

impl Store {
    /// Connects to a `sqlite:` or `postgres:` URL and brings its schema up to date.
    pub async fn open(url: &str) -> Result<Self> {
        let store = Self::connect(url).await?;
        store.migrate(SCHEMA_VERSION).await?;
        if store.has_rows("restores").await? {
            let reason = "a restore into it has not finished; if it was cut off, restore into an empty one";
            return Err(sqlx::Error::Configuration(reason.into()));
        }
        Ok(store)
    }

    /// Leaves the schema as it is.
    pub async fn connect(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        Ok(if url.starts_with("sqlite:") {
            let synced = sqlite_pool(url, 1, SQLITE_SYNCED).await?;
            let unsynced = sqlite_pool(url, 1, SQLITE_UNSYNCED).await?;
            let pool = sqlite_pool(url, SQLITE_READERS, SQLITE_UNSYNCED).await?;
            Self {
                reserved: pool.clone(),
                pool,
                trash_filled: Arc::default(),
                sqlite: Some(SqliteWriters { turn: Arc::default(), synced, unsynced }),
            }
        } else {
            let options = AnyPoolOptions::new().acquire_timeout(POSTGRES_PATIENCE);
            Self {
                pool: options.clone().max_connections(POSTGRES_CONNECTIONS).connect(url).await?,
                reserved: options.max_connections(RESERVED_CONNECTIONS).connect_lazy(url)?,
                sqlite: None,
                trash_filled: Arc::default(),
            }
        })
    }

    pub async fn migrate(&self, version: usize) -> Result<()> {
        let migrations = MIGRATIONS.iter().take(version).zip(1..).map(|(&(name, sql), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        });
        let writer = self.sqlite.as_ref().map_or(&self.pool, |writers| &writers.synced);
        Ok(Migrator::with_migrations(migrations.collect()).run(writer).await?)
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.sqlite.is_some()
    }

    pub(super) async fn write(&self) -> Result<Write> {
        self.write_with(Durability::Synced).await
    }

    pub(super) async fn write_with(&self, durability: Durability) -> Result<Write> {
        self.begin(&self.pool, POSTGRES_BEGIN, durability).await
    }

    pub(super) async fn write_lease(&self, durability: Durability) -> Result<Write> {
        self.begin(&self.reserved, POSTGRES_BEGIN, durability).await
    }

    /// For a transaction that may wait on something other than the database.
    pub(super) async fn write_at_leisure(&self) -> Result<Write> {
        self.begin(&self.pool, "BEGIN", Durability::Synced).await
    }

    async fn begin(&self, postgres: &AnyPool, begin: &'static str, durability: Durability) -> Result<Write> {
        let write = |transaction, turn| Write {
            transaction,
            turn,
            trash_filled: self.trash_filled.clone(),
            fills_trash: false,
        };
        // PostgreSQL can crash while runners and clients live on, so it may lose nothing that they were told.
        let Some(writers) = &self.sqlite else { return Ok(write(postgres.begin_with(begin).await?, None)) };
        let turn = writers.turn.clone().lock_owned().await;
        let pool = if durability == Durability::Synced { &writers.synced } else { &writers.unsynced };
        Ok(write(pool.begin_with("BEGIN IMMEDIATE").await?, Some(turn)))
    }

    /// Whether other gateways may be using the database too.
    pub fn is_shared(&self) -> bool {
        self.sqlite.is_none()
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.pool).await.map(drop)
    }
}

async fn sqlite_pool(url: &str, connections: u32, pragmas: &'static str) -> Result<AnyPool> {
    AnyPoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(pragmas).execute(connection).await.map(drop) })
        })
        .connect(url)
        .await
}

impl Write {
    /// Ends a SELECT whose rows must keep their keys until the commit. SQLite has one writer anyway.
    pub(super) fn keeping_keys(&self) -> &'static str {
        if self.turn.is_some() { "" } else { " FOR KEY SHARE" }
    }

    /// Runs a statement whose only purpose is its lock.
    pub(super) async fn lock_row(&mut self, sql: &'static str, id: &str) -> Result<()> {
        if self.turn.is_none() {
            sqlx::query(sql).bind(id).execute(&mut **self).await?;
        }
        Ok(())
    }

    pub(super) async fn commit(self) -> Result<()> {
        self.transaction.commit().await?;
        if self.fills_trash {
            self.trash_filled.notify_one();
        }
        Ok(())
    }
}

impl Deref for Write {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        &self.transaction
    }
}

impl DerefMut for Write {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        &mut self.transaction
    }
}
