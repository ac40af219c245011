//! What tasks have used, by day.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;
use sqlx::{AssertSqlSafe, Row};
use terret_protocol::id::TenantId;
use terret_protocol::money::Usd;
use terret_protocol::now_ms;
use terret_protocol::provider::{ModelCall, Tokens};
use utoipa::ToSchema;

use super::bulk::Cell;
use super::engine::Write;
use super::row::{Columns, all};
use super::tasks::Task;
use super::{Result, Store};

const TOTALS: [&str; 10] = [
    "tasks",
    "model_calls",
    "unpriced_calls",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cost",
    "active_ms",
    "waiting_ms",
];
/// A tenant's own provider can claim any count, and a sum that overflowed would stop the task's log for good.
const MAX_TOTAL: u64 = 1_000_000_000_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grouping {
    Day,
    Key,
    Harness,
    Model,
}

impl Grouping {
    fn column(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Key => "key_id",
            Self::Harness => "harness_id",
            Self::Model => "model",
        }
    }
}

/// Its first four fields are null unless they are grouped by.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct UsageRow {
    pub day: Option<String>,
    pub key_id: Option<String>,
    pub harness_id: Option<String>,
    pub model: Option<String>,
    /// Those that ended.
    pub tasks: u64,
    pub model_calls: u64,
    /// Calls that used tokens of a model with no price.
    pub unpriced_calls: u64,
    /// Includes the cached tokens.
    pub input_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
    /// Of the calls that have a price; null if none has.
    pub cost_usd: Option<Usd>,
    /// Time on a runner.
    pub active_ms: u64,
    /// Time in the queue.
    pub waiting_ms: u64,
}

/// SQL for a column's sum that cannot overflow. It is exact up to 2^53, which is nine million dollars.
pub(super) fn sum(column: &str) -> String {
    let sum = format!("COALESCE(SUM(CAST({column} AS DOUBLE PRECISION)), 0)");
    format!("CAST({} AS BIGINT) AS {column}", capped(&sum))
}

fn capped(amount: &str) -> String {
    format!("CASE WHEN {amount} > {MAX_TOTAL} THEN {MAX_TOTAL} ELSE {amount} END")
}

pub fn today() -> Date {
    TimeZone::UTC.to_datetime(Timestamp::now()).date()
}

static ADD: LazyLock<String> = LazyLock::new(|| {
    let added = |total| format!("{total} = {}", capped(&format!("daily_usage.{total} + excluded.{total}")));
    format!(
        "INSERT INTO daily_usage (tenant_id, day, key_id, harness_id, model, {})
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
         ON CONFLICT (tenant_id, day, key_id, harness_id, model) DO UPDATE SET {}",
        TOTALS.join(", "),
        TOTALS.map(added).join(", "),
    )
});

/// Adds a task's latest calls and, if it has `ended`, its times. Returns what the calls cost.
pub(super) async fn add(
    write: &mut Write,
    task: &Task,
    model: &str,
    calls: &[&ModelCall],
    ended: bool,
) -> Result<Usd> {
    let tokens = calls.iter().filter_map(|call| call.tokens).fold(Tokens::default(), Tokens::plus);
    let cost = calls.iter().filter_map(|call| call.cost_usd).fold(Usd::default(), Usd::plus);
    let unpriced = calls.iter().filter(|call| call.tokens.is_some() && call.cost_usd.is_none()).count();
    let (active_ms, waiting_ms) = if ended { task.times_until(now_ms()) } else { (0, 0) };
    let totals: [u64; TOTALS.len()] = [
        ended.into(),
        calls.len() as u64,
        unpriced as u64,
        tokens.input,
        tokens.cache_read,
        tokens.cache_write,
        tokens.output,
        cost.0,
        active_ms,
        waiting_ms,
    ];
    let day = today().to_string();
    let keys =
        [task.tenant.as_str(), &day, task.key.as_str(), task.harness_id.as_str(), model].map(Cell::from);
    let totals = totals.map(|total| Cell::from(total.min(MAX_TOTAL) as i64));
    write.defer(&ADD, keys.into_iter().chain(totals)).await?;
    Ok(cost)
}

impl Store {
    /// Both dates are included. At most `limit` rows, sorted by what they are grouped by.
    pub async fn usage(
        &self,
        tenant: &TenantId,
        (from, to): (Date, Date),
        groups: &[Grouping],
        limit: usize,
    ) -> Result<Vec<UsageRow>> {
        let sums = TOTALS.map(sum).join(", ");
        let columns: String = groups.iter().map(|group| format!(", {}", group.column())).collect();
        let sql = format!(
            "SELECT {sums}{columns} FROM daily_usage WHERE tenant_id = $1 AND day >= $2 AND day <= $3
             GROUP BY tenant_id{columns} LIMIT $4"
        );
        let query =
            sqlx::query(AssertSqlSafe(sql)).bind(tenant.as_str()).bind(from.to_string()).bind(to.to_string());
        let mut rows = all(query.bind(limit as i64).fetch_all(&self.pool).await?, |row| {
            let label =
                |group: Grouping| groups.contains(&group).then(|| row.try_get(group.column())).transpose();
            let (cost, unpriced_calls) = (row.money("cost")?, row.count("unpriced_calls")?);
            Ok(UsageRow {
                day: label(Grouping::Day)?,
                key_id: label(Grouping::Key)?,
                harness_id: label(Grouping::Harness)?,
                model: label(Grouping::Model)?,
                tasks: row.count("tasks")?,
                model_calls: row.count("model_calls")?,
                unpriced_calls,
                input_tokens: row.count("input_tokens")?,
                cache_read_tokens: row.count("cache_read_tokens")?,
                cache_write_tokens: row.count("cache_write_tokens")?,
                output_tokens: row.count("output_tokens")?,
                cost_usd: (cost.0 > 0 || unpriced_calls == 0).then_some(cost),
                active_ms: row.count("active_ms")?,
                waiting_ms: row.count("waiting_ms")?,
            })
        })?;
        // Here, since the two databases order text differently.
        rows.sort_by_cached_key(|row| [&row.day, &row.key_id, &row.harness_id, &row.model].map(Clone::clone));
        Ok(rows)
    }
}
