use anyhow::{Result, ensure};
use sqlx::{AnyConnection, Connection};

use crate::load::{medians, timed};

/// The time to commit one small row to a new table, through the driver that Terret uses.
pub async fn commit_ms(url: &str, settings: &'static str, count: usize) -> Result<f64> {
    let mut database = AnyConnection::connect(url).await?;
    sqlx::raw_sql(settings).execute(&mut database).await?;
    sqlx::raw_sql("CREATE TABLE commits (content TEXT)").execute(&mut database).await?;
    let [commit] = medians(count, async || {
        let insert = sqlx::query("INSERT INTO commits VALUES ('one row')").execute(&mut database);
        let commit = async {
            ensure!(insert.await?.rows_affected() == 1, "no row was stored");
            Ok(())
        };
        Ok([timed(commit).await?])
    })
    .await?;
    sqlx::raw_sql("DROP TABLE commits").execute(&mut database).await?;
    database.close().await?;
    Ok(commit)
}
