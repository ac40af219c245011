//! Every query, written once for SQLite and PostgreSQL.
//!
//! A query takes the tenant first, or a row that was found within one, and finds nothing outside it.
//! The few that establish the tenant or do upkeep for all have `any_tenant` in their names.

pub mod acceptance;
pub mod allowances;
pub mod approvals;
pub mod attempts;
pub mod audit;
pub mod blobs;
pub mod builds;
mod bulk;
pub mod checkpoints;
pub mod connections;
mod contents;
pub mod conversions;
pub mod copying;
pub mod definitions;
pub mod deliveries;
mod engine;
pub mod environments;
mod errands;
pub mod evals;
pub mod files;
pub mod harnesses;
pub mod inheritance;
mod interventions;
pub mod keys;
pub mod log;
pub mod master_keys;
pub mod memories;
pub mod outbox;
mod pool;
pub mod pushes;
pub mod questions;
mod releasing;
mod row;
pub mod runners;
pub mod runs;
pub mod schedules;
pub mod schema;
mod script;
pub mod secrets;
pub mod sessions;
mod sign_ins;
pub mod slots;
pub mod sources;
pub mod tasks;
pub mod tenants;
mod terminals;
#[cfg(test)]
mod tests;
pub mod usage;
pub mod users;
pub mod webhooks;
mod writer;

pub(crate) use bulk::VALUES_PER_STATEMENT;
pub use engine::{SCHEMA_VERSION, Store};
use terret_protocol::id::{KeyId, TenantId};

pub type Result<T> = std::result::Result<T, sqlx::Error>;

/// Who is changing what: the tenant whose data it is, and the key to name in its audit log.
#[derive(Clone, Debug)]
pub struct Actor {
    pub tenant: TenantId,
    /// None for the command line and for start-up.
    pub key: Option<KeyId>,
}

/// A slice of a list, newest first.
pub struct Window {
    pub limit: usize,
    /// The id after which to go on.
    pub after: Option<String>,
}

pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
}

impl Window {
    /// Sorts after every id, so the first page needs no query of its own and still uses the index.
    fn bound(&self) -> &str {
        self.after.as_deref().unwrap_or("zzzz")
    }

    /// One more than the page holds, which tells a full last page from one with more to come.
    fn rows(&self) -> i64 {
        self.limit as i64 + 1
    }

    fn page<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let more = items.len() > self.limit;
        items.truncate(self.limit);
        Page { next_cursor: items.last().filter(|_| more).map(cursor), items }
    }
}
