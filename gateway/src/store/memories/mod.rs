//! Memories, always as one member of one tenant finds them.

mod agents;
mod filter;
mod grants;
mod records;
mod search;
mod sql;
mod tree;
mod version;
mod wiping;
pub mod words;

use serde::Serialize;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row};
use terret_protocol::now_ms;

pub use self::agents::{Primed, SessionMemory};
pub use self::filter::{Comparison, Field, Filter};
pub use self::grants::{EVERYONE, Grant, Member, Privilege, Privileges};
pub use self::search::Selection;
use self::sql::Sql;
pub use self::tree::{Listing, Node, Surroundings};
pub use self::version::{CONTRADICTS, EPISODE, FACT, Link, RecordStatus, Statement, Version, Writer};
use super::acceptance::Idempotency;
use super::blobs::Owning;
use super::bulk::{Cell, bind};
use super::engine::{Durability, Write};
use super::pool::Reader;
use super::row::to_json;
use super::{Result, Store, audit};

const RECEIPT_LIFE_MS: i64 = 24 * 60 * 60 * 1000;

pub struct Memories<'a> {
    pub member: &'a Member,
    way: Way<'a>,
    is_sqlite: bool,
}

enum Way<'a> {
    Reading(Reader<'a>),
    /// It holds the tenant's row, so what it has checked stays true until it commits.
    Writing {
        owning: Owning<'a>,
        store: &'a Store,
        has_erased: bool,
    },
    /// In another's transaction.
    Within(&'a mut Write),
}

impl Store {
    pub async fn read_memories<'a>(&'a self, member: &'a Member) -> Result<Memories<'a>> {
        Ok(Memories { member, way: Way::Reading(self.pool.acquire().await?), is_sqlite: self.is_sqlite() })
    }

    pub async fn write_memories<'a>(&'a self, member: &'a Member) -> Result<Memories<'a>> {
        let mut owning = self.owning(&member.actor.tenant, Durability::Synced).await?;
        if self.is_sqlite() {
            wiping::start(&mut owning.write).await?;
        }
        let way = Way::Writing { owning, store: self, has_erased: false };
        Ok(Memories { member, way, is_sqlite: self.is_sqlite() })
    }

    pub async fn forget_old_memory_receipts_of_any_tenant(&self, now_ms: i64) -> Result<()> {
        let mut write = self.write_with(Durability::Unsynced).await?;
        let forget = sqlx::query("DELETE FROM memory_receipts WHERE created_at < $1");
        forget.bind(now_ms - RECEIPT_LIFE_MS).execute(&mut *write).await?;
        write.commit().await
    }
}

impl<'a> Memories<'a> {
    fn connection(&mut self) -> &mut AnyConnection {
        match &mut self.way {
            Way::Reading(reader) => reader,
            Way::Writing { owning, .. } => &mut owning.write,
            Way::Within(write) => write,
        }
    }

    fn owning(&mut self) -> Result<&mut Owning<'a>> {
        match &mut self.way {
            Way::Writing { owning, .. } => Ok(owning),
            _ => Err(sqlx::Error::InvalidArgument("these memories were not opened for writing".into())),
        }
    }

    fn sql(&self) -> Sql<'a> {
        Sql::new(self.member, self.is_sqlite)
    }

    /// These statements take many shapes, which would push those that every task needs out of the cache.
    async fn rows(&mut self, sql: Sql<'_>, text: String) -> Result<Vec<AnyRow>> {
        let statement = sqlx::query(AssertSqlSafe(text)).persistent(false);
        sql.values.into_iter().fold(statement, bind).fetch_all(self.connection()).await
    }

    /// `$1` is the tenant and `$2` the member's principal, so `values` start at `$3`.
    async fn run<const N: usize>(&mut self, text: &'static str, values: [Cell; N]) -> Result<Vec<AnyRow>> {
        let mut sql = self.sql();
        sql.values.extend(values);
        self.rows(sql, text.into()).await
    }

    fn note_erasure(&mut self) {
        if let Way::Writing { has_erased, .. } = &mut self.way {
            *has_erased = true;
        }
    }

    pub async fn audit(&mut self, action: &str, subject: &str) -> Result<()> {
        let member = self.member;
        audit::record(self.connection(), &member.actor, action, subject).await
    }

    /// The digest of the request that first had this key, and its receipt as JSON.
    pub async fn receipt(&mut self, key: &str) -> Result<Option<(String, String)>> {
        let sql = "SELECT request_digest, receipt FROM memory_receipts
                   WHERE tenant_id = $1 AND principal = $2 AND idempotency_key = $3";
        let row = self.run(sql, [key.into()]).await?.pop();
        row.map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).transpose()
    }

    /// For the repeat of an erasure, whose first request may have been cut off after its commit.
    pub async fn finish_erasing(mut self) -> Result<()> {
        self.note_erasure();
        self.commit(None, &()).await
    }

    pub async fn commit(mut self, idempotency: Option<&Idempotency>, receipt: &impl Serialize) -> Result<()> {
        if let Some(Idempotency { key, request_digest }) = idempotency {
            let sql = "INSERT INTO memory_receipts (tenant_id, principal, idempotency_key, request_digest, receipt, created_at)
                       VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING";
            let values = [
                key.as_str().into(),
                request_digest.as_str().into(),
                to_json(receipt)?.into(),
                now_ms().into(),
            ];
            self.run(sql, values).await?;
        }
        let Way::Writing { mut owning, store, has_erased } = self.way else { return Ok(()) };
        if !self.is_sqlite {
            return owning.commit().await;
        }
        wiping::stop(&mut owning.write).await?;
        owning.commit().await?;
        if has_erased {
            store.purge_erased_words(&self.member.actor.tenant).await?;
        }
        Ok(())
    }
}
