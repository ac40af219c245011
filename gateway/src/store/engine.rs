//! Connections and transactions: the only place that knows which database is underneath.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Connection, SqlSafeStr, Transaction};
use terret_protocol::id::TenantId;
use tokio::sync::Notify;

use super::Result;
use super::bulk::{Cell, bind};
use super::pool::Pool;
use super::writer::{Loan, Writer};

const MIGRATIONS: &[(&str, &str)] = &[
    ("initial", include_str!("../../migrations/0001_initial.sql")),
    ("upkeep", include_str!("../../migrations/0002_upkeep.sql")),
    ("control", include_str!("../../migrations/0003_control.sql")),
    ("git", include_str!("../../migrations/0004_git.sql")),
    ("webhooks", include_str!("../../migrations/0005_webhooks.sql")),
    ("terminal", include_str!("../../migrations/0006_terminal.sql")),
    ("automation", include_str!("../../migrations/0007_automation.sql")),
    ("evals", include_str!("../../migrations/0008_evals.sql")),
    ("plugins", include_str!("../../migrations/0009_plugins.sql")),
    ("environments", include_str!("../../migrations/0010_environments.sql")),
    ("memories", include_str!("../../migrations/0011_memories.sql")),
];
pub const SCHEMA_VERSION: usize = MIGRATIONS.len();

const SQLITE_READERS: usize = 4;
const SQLITE_SETTINGS: &str =
    "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON";
/// A savepoint's journal stays in memory, and a page that many commits change is copied to the database once.
const SQLITE_WRITER_SETTINGS: &str = "PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 4000";
const POSTGRES_CONNECTIONS: u32 = 16;
const RESERVED_CONNECTIONS: u32 = 4;
/// How long a query waits for a connection before the database counts as out of reach.
const POSTGRES_PATIENCE: Duration = Duration::from_secs(5);
/// A connection that was in use this recently is taken to be alive, which saves a round trip.
const POSTGRES_FRESHNESS: Duration = Duration::from_millis(100);
/// A gateway that freezes or is cut off in mid-transaction must not keep its locks from the others.
const POSTGRES_BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";

#[derive(Clone)]
pub struct Store {
    pub(super) pool: Pool,
    /// For leases, which must not wait for a connection behind requests.
    pub(super) reserved: Pool,
    sqlite: Option<Writer>,
    /// Told when a commit has left objects to delete.
    pub trash_filled: Arc<Notify>,
}

/// Whether a commit must survive the loss of power, and not only the death of the process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    Synced,
    Unsynced,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    Ordinary,
    /// It may share a commit with those before it, and so read what they have not yet committed. To act on what
    /// it read, it has to end in `commit` or `give_up`.
    Grouped,
    Lease,
    /// It may wait on something other than the database.
    Leisurely,
}

pub(super) struct Write {
    transaction: Open,
    trash_filled: Arc<Notify>,
    pub fills_trash: bool,
}

enum Open {
    Postgres(Transaction<'static, Any>),
    Sqlite(Loan),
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
        let (options, trash_filled) = (AnyPoolOptions::new().test_before_acquire(false), Arc::default());
        if url.starts_with("sqlite:") {
            let options = options.after_connect(|connection, _| {
                Box::pin(async { sqlx::raw_sql(SQLITE_SETTINGS).execute(connection).await.map(drop) })
            });
            let source = options.connect(url).await?;
            let mut writer = source.acquire().await?.detach();
            sqlx::raw_sql(SQLITE_WRITER_SETTINGS).execute(&mut writer).await?;
            let pool = Pool::keeping(source, SQLITE_READERS);
            return Ok(Self {
                reserved: pool.clone(),
                pool,
                sqlite: Some(Writer::start(writer)),
                trash_filled,
            });
        }
        let options = options.acquire_timeout(POSTGRES_PATIENCE).before_acquire(|connection, about| {
            Box::pin(
                async move { Ok(about.idle_for < POSTGRES_FRESHNESS || connection.ping().await.is_ok()) },
            )
        });
        Ok(Self {
            pool: Pool::new(options.clone().max_connections(POSTGRES_CONNECTIONS).connect(url).await?),
            reserved: Pool::new(options.max_connections(RESERVED_CONNECTIONS).connect_lazy(url)?),
            sqlite: None,
            trash_filled,
        })
    }

    pub async fn migrate(&self, version: usize) -> Result<()> {
        let migrations = MIGRATIONS.iter().take(version).zip(1..).map(|(&(name, sql), version)| {
            let sql = AssertSqlSafe(self.own_parts(sql)).into_sql_str();
            Migration::new(version, name.into(), MigrationType::Simple, sql, false)
        });
        match Migrator::with_migrations(migrations.collect()).run(&self.pool.source).await {
            Err(MigrateError::VersionMissing(_)) => Err(sqlx::Error::Configuration(
                "a later version of Terret has migrated it: run that one, or restore an earlier backup"
                    .into(),
            )),
            outcome => Ok(outcome?),
        }
    }

    /// A migration may end in a part for each database, headed `-- only sqlite` or `-- only postgres`.
    fn own_parts(&self, sql: &str) -> String {
        let (engine, mut parts) =
            (if self.is_sqlite() { "sqlite" } else { "postgres" }, sql.split("\n-- only "));
        let common = parts.next();
        common.into_iter().chain(parts.filter_map(|part| part.strip_prefix(engine))).collect()
    }

    pub(super) fn is_sqlite(&self) -> bool {
        self.sqlite.is_some()
    }

    pub(super) async fn write(&self) -> Result<Write> {
        self.write_with(Durability::Synced).await
    }

    pub(super) async fn write_with(&self, durability: Durability) -> Result<Write> {
        self.begin(durability, Manner::Ordinary).await
    }

    pub(super) async fn begin(&self, durability: Durability, manner: Manner) -> Result<Write> {
        let transaction = match (&self.sqlite, manner) {
            (Some(writer), _) => Open::Sqlite(writer.begin(durability, manner == Manner::Grouped).await?),
            // PostgreSQL can crash while runners and clients live on, so it may lose nothing that they were told.
            (None, Manner::Lease) => Open::Postgres(self.reserved.source.begin_with(POSTGRES_BEGIN).await?),
            (None, Manner::Leisurely) => Open::Postgres(self.pool.source.begin().await?),
            (None, _) => Open::Postgres(self.pool.source.begin_with(POSTGRES_BEGIN).await?),
        };
        Ok(Write { transaction, trash_filled: self.trash_filled.clone(), fills_trash: false })
    }

    /// For a transaction that may take seconds.
    pub(super) async fn begin_bulky(&self, durability: Durability, tenant: &TenantId) -> Result<Write> {
        let Some(writer) = &self.sqlite else { return self.write_with(durability).await };
        let transaction = Open::Sqlite(writer.begin_bulky(durability, tenant).await?);
        Ok(Write { transaction, trash_filled: self.trash_filled.clone(), fills_trash: false })
    }

    /// Whether other gateways may be using the database too.
    pub fn is_shared(&self) -> bool {
        self.sqlite.is_none()
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("SELECT 1").execute(&self.pool).await.map(drop)
    }
}

impl Write {
    /// Ends a SELECT whose rows must keep their keys until the commit. SQLite has one writer anyway.
    pub(super) fn keeping_keys(&self) -> &'static str {
        if matches!(self.transaction, Open::Postgres(_)) { " FOR KEY SHARE" } else { "" }
    }

    /// Runs a statement whose only purpose is its lock.
    pub(super) async fn lock_row(&mut self, sql: &'static str, id: &str) -> Result<()> {
        if let Open::Postgres(transaction) = &mut self.transaction {
            sqlx::query(sql).bind(id).execute(&mut **transaction).await?;
        }
        Ok(())
    }

    /// For a statement whose result nobody needs, and on which only later deferred ones may depend.
    pub(super) async fn defer(
        &mut self,
        sql: &'static str,
        values: impl IntoIterator<Item = Cell>,
    ) -> Result<()> {
        match &mut self.transaction {
            Open::Postgres(transaction) => {
                _ = values.into_iter().fold(sqlx::query(sql), bind).execute(&mut **transaction).await?
            }
            Open::Sqlite(loan) => loan.deferred.push(sql, values),
        }
        Ok(())
    }

    pub(super) async fn commit(self) -> Result<()> {
        match self.transaction {
            Open::Postgres(transaction) => transaction.commit().await?,
            Open::Sqlite(loan) => loan.end(true).await?,
        }
        if self.fills_trash {
            self.trash_filled.notify_one();
        }
        Ok(())
    }

    /// Undoes its writes, and gives `verdict` once all that it read is committed.
    pub(super) async fn give_up<T>(self, verdict: T) -> Result<T> {
        if let Open::Sqlite(loan) = self.transaction {
            loan.end(false).await?;
        }
        Ok(verdict)
    }
}

impl Deref for Write {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        match &self.transaction {
            Open::Postgres(transaction) => transaction,
            Open::Sqlite(loan) => loan.connection(),
        }
    }
}

impl DerefMut for Write {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        match &mut self.transaction {
            Open::Postgres(transaction) => transaction,
            Open::Sqlite(loan) => loan.connection_mut(),
        }
    }
}
