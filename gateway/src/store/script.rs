//! Statements that SQLite runs in one go. Each call to it is a trip to another thread, which costs more than most
//! statements do.

use sqlx::{AnyConnection, AssertSqlSafe};

use super::Result;
use super::bulk::{Cell, bind};

#[derive(Default)]
pub(super) struct Script {
    sql: String,
    values: Vec<Cell>,
}

impl Script {
    /// `sql` has no `$` but in its placeholders, which count from `$1`.
    pub fn push(&mut self, sql: &str, values: impl IntoIterator<Item = Cell>) {
        let mut parts = sql.split('$');
        self.sql.extend(parts.next());
        for part in parts {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
            let number: usize = part[..part.len() - rest.len()].parse().expect("a placeholder has a number");
            self.sql += &format!("${}{rest}", self.values.len() + number);
        }
        self.sql.push(';');
        self.values.extend(values);
    }

    pub async fn run(self, connection: &mut AnyConnection) -> Result<()> {
        self.values
            .into_iter()
            .fold(sqlx::query(AssertSqlSafe(self.sql)), bind)
            .execute(connection)
            .await
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_statements_placeholders_follow_those_before() {
        let mut script = Script::default();
        script.push("A $2, $1", [1.into(), 2.into()]);
        script.push("B", []);
        script.push("C ($1, $10) $1", std::iter::repeat_n(0.into(), 10));
        assert_eq!(script.sql, "A $2, $1;B;C ($3, $12) $3;");
    }
}
