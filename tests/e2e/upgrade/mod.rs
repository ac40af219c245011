//! The two promises of docs/compatibility.md, held against what each release has left in `tests/releases/`.

mod description;
mod endpoint;
mod going_on;
mod reads;
mod release;
mod writing;

use std::fs;

use terret_testkit::{Builder, Stack, run_sql, scratch_dir, sqlite_url};

use self::endpoint::Endpoint;
use self::release::Release;
use crate::backup::terret;

/// Tables that a backup holds but that are empty while nothing runs. Those that it leaves out describe processes.
const EMPTY_AT_REST: &[(&str, &str)] = &[
    ("allowances", "what a running task may spend; one that was cut off keeps it only for that month"),
    ("departed_owners", "a large deletion that is under way"),
    ("pushes", "a push that a request is waiting for"),
];

fn builder() -> Builder {
    Stack::builder().set("allow-addresses", "127.0.0.0/8")
}

/// `UPDATE_RELEASE=1` keeps what this writes. Otherwise it only shows that a release cut today would be complete.
#[tokio::test]
async fn freezing_stores_and_reads_one_of_everything() {
    let (stack, scratch) = (builder().start().await, scratch_dir());
    let fresh = Release::write(stack, scratch.path()).await;

    let mut empty = fresh.empty_tables();
    empty.sort();
    let excused: Vec<&str> = EMPTY_AT_REST.iter().map(|(table, _reason)| *table).collect();
    assert_eq!(empty, excused, "give each other table a row in writing.rs");
    assert_eq!(
        reads::unread_operations(&fresh.reads()),
        [""; 0],
        "reach each from reads.rs, or excuse it there"
    );
    if std::env::var_os("UPDATE_RELEASE").is_some() {
        fresh.keep();
    }
}

#[tokio::test]
async fn the_data_directory_of_each_release_opens_whole() {
    for release in Release::all() {
        let mut stack = builder().start().await;
        stack.stop().await;
        let endpoint = Endpoint::start().await;
        release.unpack_over(&stack.data_dir);
        stack.start_again().await;

        let (api, notes) = (&stack.api, release.notes());
        reads::assert_answered(api, &release.reads()).await;
        going_on::with_everything(api, &endpoint, &notes).await;
        going_on::with_an_unsaved_file(api, &notes).await;
        going_on::with_a_moved_environment(api, &notes).await;
    }
}

/// Without the runner's workspaces, so sessions go on from their checkpoints.
async fn assert_backups_restore_whole(target: impl AsyncFn() -> Vec<(&'static str, String)>) {
    for release in Release::all() {
        let mut stack = builder().start().await;
        stack.stop().await;
        let (endpoint, notes, target) = (Endpoint::start().await, release.notes(), target().await);
        let data_dir = stack.data_dir.clone();
        fs::remove_dir_all(&data_dir).unwrap();
        let backup = release.backup_moved_to(&data_dir).await;
        terret(&data_dir, &["restore", backup.to_str().unwrap()], &target).await.ok();
        target.iter().for_each(|(name, value)| stack.set_variable(name, value));
        stack.set_variable("TERRET_MASTER_KEY", notes["master_key"].as_str().unwrap());
        stack.start_again().await;

        reads::assert_answered(&stack.api, &release.reads()).await;
        going_on::with_everything(&stack.api, &endpoint, &notes).await;
        going_on::with_the_environment(&stack.api, &notes).await;
    }
}

#[tokio::test]
async fn the_backup_of_each_release_restores_whole() {
    assert_backups_restore_whole(async || Vec::new()).await;
}

#[tokio::test]
async fn the_database_of_a_later_version_is_refused() {
    let scratch = scratch_dir();
    let data_dir = scratch.path().join("data");
    terret(&data_dir, &["tenant", "create", "first"], &[]).await.ok();
    let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
                 VALUES (9999, 'later', 1, x'00', 0)";
    run_sql(&sqlite_url(&data_dir), later).await;
    terret(&data_dir, &["tenant", "create", "second"], &[]).await.refused("a later version of Terret");
}

/// A database refuses a migration that differs from the one it ran, and no fixture has run PostgreSQL's parts.
#[test]
fn no_released_migration_has_changed() {
    let now = release::migrations();
    for release in Release::all() {
        let notes = release.notes();
        let then = notes["migrations"].as_array().unwrap();
        assert_eq!(now.get(..then.len()), Some(&then[..]), "{}", release.advice());
    }
}

#[test]
fn the_api_description_keeps_all_that_each_release_described() {
    for release in Release::all() {
        let breaks = description::breaks(&release.description(), terret_testkit::description());
        assert!(breaks.is_empty(), "{}\n{}", breaks.join("\n"), release.advice());
    }
}

#[test]
fn each_released_error_code_keeps_its_status() {
    let now = release::error_codes();
    for release in Release::all() {
        for (code, status) in release.notes()["error_codes"].as_object().unwrap() {
            assert_eq!(now[code], *status, "{code}: {}", release.advice());
        }
    }
}

mod postgres {
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_backup_of_each_release_restores_whole() {
        let target = async || vec![("TERRET_DATABASE_URL", terret_testkit::fresh_postgres_url().await)];
        super::assert_backups_restore_whole(target).await;
    }
}
