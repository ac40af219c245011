//! A page of sessions among very many, against the same page among few.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sqlx::{AnyConnection, Connection};

use crate::Options;
use crate::load::closed_loop;
use crate::report::{Row, ms};
use crate::server::Server;
use crate::statistics::median;
use crate::task::{self, STAND_IN};

const PAGE: i64 = 20;
const RARE_BASE: &str = "stand-in-mute";

/// Numbered copies of the real session `$3`, all older than it. Only the oldest page of them has the rare harness,
/// status and word, which is the worst case for a filter that has no index.
const SEED: &str = "
    WITH RECURSIVE numbers (n) AS (SELECT CAST($1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < $2)
    INSERT INTO sessions (id, tenant_id, harness_id, title, lower_title, status, directory, models, created_at, updated_at)
    SELECT 'hsess00000000000000000000000' || substr(CAST(1000000000 + n AS TEXT), 2), tenant_id,
        CASE WHEN n <= $4 THEN (SELECT id FROM harnesses WHERE base = $5) ELSE harness_id END,
        CASE WHEN n <= $4 THEN 'Rare report ' ELSE 'Weekly report ' END || n,
        CASE WHEN n <= $4 THEN 'rare report ' ELSE 'weekly report ' END || n,
        CASE WHEN n <= $4 THEN 'failed' ELSE status END,
        CAST(1000000000 + n AS TEXT), models, created_at, updated_at
    FROM numbers CROSS JOIN (SELECT * FROM sessions WHERE id = $3) AS original";

fn id(number: i64) -> String {
    format!("hsess{number:032}")
}

/// Each query's name and text, and the number of the session that ends its page when `stored` are there.
fn queries(stored: i64) -> [(&'static str, String, i64); 6] {
    [
        ("the first page", String::new(), stored - PAGE + 2),
        ("a deep cursor", format!("&cursor={}", id(PAGE * 3)), PAGE * 2),
        ("a rare harness", format!("&harness={RARE_BASE}"), 1),
        ("a rare status", "&status=failed".into(), 1),
        ("a common word", "&q=report".into(), stored - PAGE + 1),
        ("a rare word", "&q=rare".into(), 1),
    ]
}

pub async fn measure(options: &Options) -> Result<Vec<Row>> {
    let (few, many) = options.size((1000, 1_000_000), (100, 1000));
    let mut server = Server::start(options).await?;
    let original = task::first_turn(&server.console, STAND_IN).await?;
    // A tenant's starter harnesses are made when it first looks.
    server.console.get("/v1/harnesses").await?;
    seed(&mut server, original.session(), 1..=few).await?;
    let among_few = times(options, &server, few).await?;
    seed(&mut server, original.session(), few + 1..=many).await?;
    let among_many = times(options, &server, many).await?;

    let row = |((name, time), (_, floor)): ((&str, f64), (&str, f64))| {
        Row::new(
            format!("Listing among {many} sessions: {name}"),
            format!("{}, {:.2} × floor", ms(time), time / floor),
        )
        .floor(format!("{} among {few}", ms(floor)))
        .at_most(time / floor, 1.5, "× floor")
    };
    Ok(among_many.into_iter().zip(among_few).map(row).collect())
}

async fn seed(server: &mut Server, original: &str, numbers: RangeInclusive<i64>) -> Result<()> {
    server.stop();
    let mut database = AnyConnection::connect(&server.database_url).await?;
    let insert = sqlx::query(SEED).bind(numbers.start()).bind(numbers.end()).bind(original);
    insert.bind(PAGE).bind(RARE_BASE).execute(&mut database).await?;
    if server.database_url.starts_with("postgres") {
        // Autovacuum would have done this while the sessions piled up.
        sqlx::raw_sql("ANALYZE sessions").execute(&mut database).await?;
    }
    database.close().await?;
    server.restart().await.map(drop)
}

async fn times(options: &Options, server: &Server, stored: i64) -> Result<Vec<(&'static str, f64)>> {
    let (gateway, duration) = (server.gateway()?, Duration::from_millis(options.size(1000, 50)));
    let mut times = Vec::new();
    for (name, query, last) in queries(stored) {
        let path = format!("/v1/sessions?limit={PAGE}{query}");
        let page = gateway.json(&path).await?;
        let sessions = page["sessions"].as_array().context("no sessions")?;
        let is_right = sessions.len() == PAGE as usize && sessions[sessions.len() - 1]["id"] == id(last);
        ensure!(is_right, "{path} gave {page}");
        let expected = gateway.get(&path).await?;
        let list = async || {
            ensure!(gateway.get(&path).await? == expected, "{path} changed");
            Ok(())
        };
        closed_loop(1, duration / 10, list).await?;
        times.push((name, median(&closed_loop(1, duration, list).await?.latencies)));
    }
    Ok(times)
}
