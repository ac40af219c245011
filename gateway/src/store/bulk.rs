//! Statements over many values. A checkpoint can hold tens of thousands of files, and a statement for
//! each would keep every other writer waiting.

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyConnection, AssertSqlSafe};

use super::Result;

pub(super) type Statement<'q> = Query<'q, Any, AnyArguments>;

/// SQLite looks each `$n` up among all the others, so a statement's cost is quadratic in this.
pub const VALUES_PER_STATEMENT: usize = 500;
const MAX_CACHED_ITEMS: usize = 2;
/// Where a statement's list of values goes.
const LIST: &str = "{list}";

/// A statement with a `{list}` in it, to be run for each chunk of a slice.
pub(super) struct Bulk {
    sql: &'static str,
    /// The values of `$1`, `$2` and so on, which come before the list's.
    fixed: Vec<Cell>,
}

#[derive(Clone)]
pub(super) enum Cell {
    Text(Option<String>),
    Integer(Option<i64>),
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(Some(text.to_owned()))
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Self {
        Self::Integer(Some(number))
    }
}

impl Bulk {
    pub fn new<const N: usize>(sql: &'static str, fixed: [Cell; N]) -> Self {
        Self { sql, fixed: fixed.into() }
    }

    /// For `IN ({list})`.
    pub async fn over(
        &self,
        connection: &mut AnyConnection,
        values: &[impl AsRef<str> + Sync],
    ) -> Result<Vec<AnyRow>> {
        let rows: Vec<[Cell; 1]> = values.iter().map(|value| [value.as_ref().into()]).collect();
        self.run(connection, rows, ("", "")).await
    }

    /// For `VALUES {list}`.
    pub async fn insert<const N: usize>(
        &self,
        connection: &mut AnyConnection,
        rows: Vec<[Cell; N]>,
    ) -> Result<Vec<AnyRow>> {
        self.run(connection, rows, ("(", ")")).await
    }

    async fn run<const N: usize>(
        &self,
        connection: &mut AnyConnection,
        rows: Vec<[Cell; N]>,
        (open, close): (&str, &str),
    ) -> Result<Vec<AnyRow>> {
        let mut returned = Vec::new();
        let full = VALUES_PER_STATEMENT / N;
        for chunk in rows.chunks(full) {
            let placeholders = |row: usize| {
                let cells: Vec<String> =
                    (1..=N).map(|column| format!("${}", self.fixed.len() + row * N + column)).collect();
                format!("{open}{}{close}", cells.join(","))
            };
            let list = (0..chunk.len()).map(placeholders).collect::<Vec<_>>().join(",");
            // Only placeholders are spliced in. Each length is another statement, and few are worth caching.
            let statement = sqlx::query(AssertSqlSafe(self.sql.replace(LIST, &list)))
                .persistent(chunk.len() <= MAX_CACHED_ITEMS || chunk.len() == full);
            let statement = self.fixed.iter().chain(chunk.iter().flatten()).cloned().fold(statement, bind);
            returned.extend(statement.fetch_all(&mut *connection).await?);
        }
        Ok(returned)
    }
}

pub(super) fn bind<'q>(statement: Statement<'q>, cell: Cell) -> Statement<'q> {
    match cell {
        Cell::Text(text) => statement.bind(text),
        Cell::Integer(number) => statement.bind(number),
    }
}
