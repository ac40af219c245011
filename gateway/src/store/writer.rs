//! SQLite's one writer. Transactions queue for it, and those that wait together share a commit.

use std::mem::take;
use std::sync::Arc;

use sqlx::AnyConnection;
use terret_protocol::id::TenantId;
use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};

use super::Result;
use super::engine::Durability;
use super::script::Script;
use crate::per_tenant::PerTenant;

const MAX_GROUP: usize = 32;
/// In KiB. Indexes of digests are written at random, which takes twice as long with SQLite's usual cache.
const LARGE_CACHE: &str = "PRAGMA cache_size = -32000";
const USUAL_CACHE: &str = "PRAGMA cache_size = -2000";

#[derive(Clone)]
pub(super) struct Writer {
    requests: mpsc::UnboundedSender<Request>,
    bulky_turns: Arc<PerTenant>,
}

struct Request {
    durability: Durability,
    joins: bool,
    bulky_turn: Option<OwnedMutexGuard<()>>,
    reply: oneshot::Sender<Result<Loan>>,
}

/// The connection, in a transaction. Dropping it undoes what was written through it.
pub(super) struct Loan {
    held: Option<(AnyConnection, oneshot::Sender<Return>)>,
    /// Runs after all else, and fails the whole group if it fails.
    pub deferred: Script,
}

struct Return {
    connection: AnyConnection,
    /// None if its writes are to be undone.
    deferred: Option<Script>,
    waiter: Option<Waiter>,
}

type Waiter = oneshot::Sender<std::result::Result<(), Arc<sqlx::Error>>>;

impl Writer {
    pub fn start(connection: AnyConnection) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(serve(
            Group { connection, waiters: Vec::new(), deferred: Script::default(), durability: None },
            queue,
        ));
        Self { requests, bulky_turns: Arc::default() }
    }

    /// One that `joins` a group may read what the others in it have not yet committed.
    pub async fn begin(&self, durability: Durability, joins: bool) -> Result<Loan> {
        self.queue(durability, joins, None).await
    }

    /// Only one of a tenant's is in the queue at a time. Several in a row could outlast the runners' leases.
    pub async fn begin_bulky(&self, durability: Durability, tenant: &TenantId) -> Result<Loan> {
        self.queue(durability, false, Some(self.bulky_turns.lock(tenant).await)).await
    }

    async fn queue(
        &self,
        durability: Durability,
        joins: bool,
        bulky_turn: Option<OwnedMutexGuard<()>>,
    ) -> Result<Loan> {
        let (reply, loan) = oneshot::channel();
        _ = self.requests.send(Request { durability, joins, bulky_turn, reply });
        loan.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }
}

impl Loan {
    pub fn connection(&self) -> &AnyConnection {
        &self.held.as_ref().expect("only its end takes it").0
    }

    pub fn connection_mut(&mut self) -> &mut AnyConnection {
        &mut self.held.as_mut().expect("only its end takes it").0
    }

    /// Resolves when its group has been committed.
    pub async fn end(mut self, keeps_writes: bool) -> Result<()> {
        let (waiter, outcome) = oneshot::channel();
        self.give_back(keeps_writes, Some(waiter));
        let outcome = outcome.await.map_err(|_| sqlx::Error::WorkerCrashed)?;
        outcome.map_err(|shared| {
            Arc::try_unwrap(shared).unwrap_or_else(|shared| std::io::Error::other(shared).into())
        })
    }

    fn give_back(&mut self, keeps_writes: bool, waiter: Option<Waiter>) {
        if let Some((connection, writer)) = self.held.take() {
            _ = writer.send(Return {
                connection,
                deferred: keeps_writes.then(|| take(&mut self.deferred)),
                waiter,
            });
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.give_back(false, None);
    }
}

struct Group {
    connection: AnyConnection,
    /// A transaction stays open for as long as there is one.
    waiters: Vec<Waiter>,
    /// The last member's, which goes with the next statement.
    deferred: Script,
    /// What the connection is set to.
    durability: Option<Durability>,
}

async fn serve(mut group: Group, mut queue: mpsc::UnboundedReceiver<Request>) -> Option<()> {
    let mut requests = Vec::new();
    while queue.recv_many(&mut requests, MAX_GROUP).await > 0 {
        let is_synced = requests.iter().any(|request| request.durability == Durability::Synced);
        let durability = if is_synced { Durability::Synced } else { Durability::Unsynced };
        for Request { joins, bulky_turn, reply, .. } in requests.drain(..) {
            if !joins {
                group.commit().await;
            }
            if let Err(error) = group.admit(durability).await {
                _ = reply.send(Err(error));
                continue;
            }
            if bulky_turn.is_some() {
                group.set(LARGE_CACHE).await;
            }
            let (lender, returned) = oneshot::channel();
            _ = reply.send(Ok(Loan { held: Some((group.connection, lender)), deferred: Script::default() }));
            let Return { connection, deferred, waiter } = returned.await.ok()?;
            group.connection = connection;
            group.take_back(deferred, waiter).await;
            if bulky_turn.is_some() {
                group.commit().await;
                group.set(USUAL_CACHE).await;
            }
        }
        group.commit().await;
    }
    None
}

impl Group {
    async fn run(&mut self, sql: &'static str) -> Result<()> {
        self.deferred.push(sql, []);
        take(&mut self.deferred).run(&mut self.connection).await
    }

    async fn set(&mut self, pragma: &'static str) {
        _ = sqlx::query(pragma).persistent(false).execute(&mut self.connection).await;
    }

    async fn admit(&mut self, durability: Durability) -> Result<()> {
        if !self.waiters.is_empty() {
            match self.run("SAVEPOINT member").await {
                Ok(()) => return Ok(()),
                Err(error) => self.fail(error).await,
            }
        }
        let begin = match durability {
            _ if self.durability.take() == Some(durability) => "BEGIN IMMEDIATE",
            Durability::Synced => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
            Durability::Unsynced => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        };
        // A pragma takes effect as it is prepared, so it must not come from the cache.
        let is_cached = !begin.starts_with("PRAGMA");
        sqlx::query(begin).persistent(is_cached).execute(&mut self.connection).await?;
        self.durability = Some(durability);
        Ok(())
    }

    async fn take_back(&mut self, deferred: Option<Script>, waiter: Option<Waiter>) {
        let keeps_writes = deferred.is_some();
        self.deferred = deferred.unwrap_or_default();
        if !keeps_writes {
            // A write to memories turns it on, and a rollback does not undo a pragma.
            self.set("PRAGMA secure_delete = OFF").await;
        }
        if !keeps_writes && self.waiters.is_empty() {
            // It fails only if SQLite has rolled back by itself.
            _ = self.run("ROLLBACK").await;
            waiter.map(|waiter| waiter.send(Ok(())));
            return;
        }
        self.waiters.extend(waiter);
        // A full disk, say, has taken the whole transaction with it.
        if !keeps_writes && let Err(error) = self.run("ROLLBACK TO member").await {
            self.fail(error).await;
        }
    }

    async fn commit(&mut self) {
        if self.waiters.is_empty() {
            return;
        }
        match self.run("COMMIT").await {
            Ok(()) => self.waiters.drain(..).for_each(|waiter| _ = waiter.send(Ok(()))),
            Err(error) => self.fail(error).await,
        }
    }

    async fn fail(&mut self, error: sqlx::Error) {
        _ = self.run("ROLLBACK").await;
        let errors = std::iter::repeat_n(Arc::new(error), self.waiters.len());
        self.waiters.drain(..).zip(errors).for_each(|(waiter, error)| _ = waiter.send(Err(error)));
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use sqlx::Connection;

    use super::*;

    async fn writer() -> Writer {
        sqlx::any::install_default_drivers();
        let mut connection = AnyConnection::connect("sqlite::memory:").await.unwrap();
        sqlx::raw_sql("CREATE TABLE marks (n BIGINT UNIQUE)").execute(&mut connection).await.unwrap();
        Writer::start(connection)
    }

    async fn numbers(loan: &mut Loan, sql: &'static str) -> Vec<i64> {
        sqlx::query_scalar(sql).fetch_all(loan.connection_mut()).await.unwrap()
    }

    /// Whether it was told that its mark is committed.
    async fn mark(writer: &Writer, number: i64, (ending, joins, synced): (u8, bool, bool)) -> bool {
        let durability = if synced { Durability::Synced } else { Durability::Unsynced };
        let mut loan = writer.begin(durability, joins).await.unwrap();
        assert!(!synced || numbers(&mut loan, "SELECT * FROM pragma_synchronous").await == [2]);
        let insert = || sqlx::query("INSERT OR ROLLBACK INTO marks VALUES ($1)").bind(number);
        if ending > 2 && number % 2 == 0 {
            loan.deferred.push("INSERT INTO marks VALUES ($1)", [number.into()]);
        } else {
            insert().execute(loan.connection_mut()).await.unwrap();
        }
        match ending {
            0 => false,
            1 => loan.end(false).await.is_ok_and(|()| false),
            // Like a full disk, this makes SQLite roll back the whole transaction.
            2 => insert().execute(loan.connection_mut()).await.is_ok(),
            _ => loan.end(true).await.is_ok(),
        }
    }

    #[tokio::test]
    async fn an_abandoned_write_does_not_leave_secure_delete_on() {
        let writer = writer().await;
        let mut loan = writer.begin(Durability::Unsynced, false).await.unwrap();
        sqlx::raw_sql("PRAGMA secure_delete = ON").execute(loan.connection_mut()).await.unwrap();
        drop(loan);
        let mut loan = writer.begin(Durability::Unsynced, false).await.unwrap();
        assert_eq!(numbers(&mut loan, "SELECT * FROM pragma_secure_delete").await, [0]);
    }

    #[tokio::test]
    async fn a_tenants_bulky_writes_let_others_go_between() {
        let (writer, [heavy, other]) = (writer().await, [(); 2].map(|()| TenantId::generate()));
        let write = async |(tenant, number): (Option<&TenantId>, i64)| {
            let mut loan = match tenant {
                Some(tenant) => writer.begin_bulky(Durability::Unsynced, tenant).await.unwrap(),
                None => writer.begin(Durability::Unsynced, true).await.unwrap(),
            };
            let cache = numbers(&mut loan, "SELECT * FROM pragma_cache_size").await;
            assert_eq!(cache, [if tenant.is_some() { -32000 } else { -2000 }]);
            loan.deferred.push("INSERT INTO marks VALUES ($1)", [number.into()]);
            loan.end(true).await.unwrap();
        };
        join_all(
            [Some(&heavy), Some(&heavy), Some(&heavy), None, Some(&other)].into_iter().zip(0..).map(write),
        )
        .await;
        let mut loan = writer.begin(Durability::Unsynced, false).await.unwrap();
        assert_eq!(numbers(&mut loan, "SELECT n FROM marks ORDER BY rowid").await, [0, 3, 4, 1, 2]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

        #[test]
        fn exactly_what_was_reported_as_committed_is_stored(plans in prop::collection::vec((0..8u8, prop::bool::weighted(0.8), prop::bool::weighted(0.1)), 1..40)) {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let writer = writer().await;
                let told = join_all(plans.iter().zip(0..).map(|(plan, number)| mark(&writer, number, *plan))).await;
                let mut loan = writer.begin(Durability::Unsynced, false).await.unwrap();
                let expected: Vec<i64> = (0..).zip(&told).filter(|(_, told)| **told).map(|(number, _)| number).collect();
                assert_eq!(numbers(&mut loan, "SELECT n FROM marks ORDER BY n").await, expected);
                if plans.iter().all(|(ending, ..)| *ending != 2) {
                    assert!(plans.iter().zip(told).all(|((ending, ..), told)| told == (*ending > 2)));
                }
            });
        }
    }
}
