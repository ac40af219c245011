//! Blobs, checkpoints and files.

use terret_protocol::checkpoint::{Blob, Changes, EncodedPath, Entry, Kind};
use terret_protocol::id::RequestId;
use terret_protocol::internal::NewCheckpoint;
use terret_protocol::now_ms;

use super::{Fixture, completed};
use crate::store::blobs::Whereabouts;
use crate::store::checkpoints::{Earlier, Stored};
use crate::store::files::{ArtifactChanges, ArtifactLimits};
use crate::store::harnesses::{Condition, SkillSetting};
use crate::store::releasing::PIECE;
use crate::store::tasks::Task;
use crate::store::{Store, Window};

on_both_databases!(
    a_checkpoint_follows_the_last_and_may_be_sent_twice,
    a_checkpoint_may_be_larger_than_a_statement,
    a_large_checkpoint_changes_hands_in_pieces,
    a_blob_is_trashed_with_its_last_owner,
    what_is_abandoned_is_trashed_in_a_day,
    a_build_that_is_given_up_frees_what_it_held,
    an_object_is_either_deleted_or_taken_up,
    a_deleted_session_frees_what_its_task_was_sending,
    a_blob_that_is_taken_up_is_never_freed_meanwhile,
    uploads_are_paged_within_their_tenant,
    a_preview_is_kept_only_for_its_content,
);

const SAVED: Stored = Stored::Yes { unlisted: 0 };
const DAY_MS: i64 = 86_400_000;

fn blob(digest: &str) -> Blob {
    Blob { digest: digest.into(), size: 3 << 30 }
}

impl Fixture<'_> {
    /// Stores each digest at the location `holder/digest`.
    async fn send(&self, holder: &str, digests: &[&str]) {
        let locations: Vec<String> = digests.iter().map(|digest| format!("{holder}/{digest}")).collect();
        let blobs: Vec<Blob> = digests.iter().copied().map(blob).collect();
        self.store.expect_objects(&locations).await.unwrap();
        self.store.add_blobs(&self.actor.tenant, holder, &blobs, &locations).await.unwrap();
    }

    /// Writes (path, digest) pairs, of which those in the workspace become artifacts.
    async fn save(&self, task: &Task, number: u64, files: &[(&str, &str)]) -> Stored {
        let entry = |&(path, digest): &(&str, &str)| Entry {
            path: EncodedPath::new(path.as_bytes()),
            kind: Kind::File { content: blob(digest), linked_to: None },
            mode: 0o600,
            modified_ns: 0,
        };
        let artifact =
            |&(path, digest): &(&str, &str)| Some((path.strip_prefix("workspace/")?.into(), blob(digest)));
        let artifacts = |_: &Earlier| ArtifactChanges {
            written: files.iter().filter_map(artifact).collect(),
            removed: vec![],
        };
        let changes = Changes { written: files.iter().map(entry).collect(), removed: vec![] };
        let checkpoint = NewCheckpoint { number, changes, inline: vec![], cli_names: vec![], cloned: None };
        let limits = ArtifactLimits { count: 500, bytes: u64::MAX };
        self.store.add_checkpoint(task, &checkpoint, artifacts, limits).await.unwrap()
    }

    /// Empties the trash of what is due after `later` milliseconds, and returns the digests.
    async fn trashed(&self, later: i64) -> Vec<String> {
        let locations = self.store.trash_of_any_tenant(now_ms() + later).await.unwrap();
        self.store.forget_objects(&locations).await.unwrap();
        let mut digests: Vec<String> =
            locations.iter().map(|it| it.rsplit('/').next().unwrap().into()).collect();
        digests.sort();
        digests
    }
}

async fn a_checkpoint_follows_the_last_and_may_be_sent_twice(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let first = fixture.accept(None, None, true).await;
    let files = [("workspace/报告", "a1"), ("home/log", "h1"), ("home/twin", "h2"), ("home/other", "h2")];
    assert_eq!(fixture.save(&first, 1, &files).await, Stored::Refused, "its bytes are missing");
    fixture.send(first.id.as_str(), &["a1", "h1", "h2", "unused"]).await;
    for (number, expected) in [(2, Stored::Refused), (1, SAVED), (1, SAVED)] {
        assert_eq!(fixture.save(&first, number, &files).await, expected);
    }
    assert_eq!(fixture.trashed(0).await, ["unused"]);
    let before = store.artifacts_of_task(&first).await.unwrap().remove(0);
    assert!(fixture.append(&first, 0, completed()).await);
    assert_eq!(fixture.save(&first, 2, &[]).await, Stored::Refused, "its task has ended");

    let second = fixture.accept(Some(&first.session_id), None, true).await;
    fixture.send(second.id.as_str(), &["new"]).await;
    assert_eq!(store.unsaved_attachments(&second).await.unwrap(), []);
    let files = [("workspace/报告", "new"), ("home/log", "new"), ("home/twin", "new")];
    assert_eq!(fixture.save(&second, 1, &files).await, Stored::Refused);
    assert_eq!(fixture.save(&second, 2, &files).await, SAVED);
    assert_eq!(fixture.trashed(0).await, ["h1"], "only the workspace keeps its history");
    assert_eq!(store.entries(&second).await.unwrap().len(), 4);
    let after = store.artifacts_of_task(&second).await.unwrap().remove(0);
    assert_eq!((after.id, after.name, after.content), (before.id, "报告".into(), blob("new")));

    assert!(fixture.append(&second, 0, completed()).await);
    let session = store.session(&first.tenant, &first.session_id).await.unwrap().unwrap();
    assert!(store.expire_session(&session, i64::MAX).await.unwrap());
    assert_eq!(fixture.trashed(0).await, ["a1", "h2", "new"]);
    assert!(store.entries(&second).await.unwrap().is_empty());
}

async fn a_checkpoint_may_be_larger_than_a_statement(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let task = fixture.accept(None, None, true).await;
    let mut paths: Vec<String> = (0..600).map(|number| format!("workspace/{number}")).collect();
    // As long as a path may be, and too random for PostgreSQL to compress in an index.
    paths[0].extend((0..64).map(|_| uuid::Uuid::new_v4().simple().to_string()));
    paths[0].truncate(2048);
    let digests: Vec<&str> = paths.iter().map(|path| &path[10..path.len().min(20)]).collect();
    fixture.send(task.id.as_str(), &digests).await;
    let files: Vec<(&str, &str)> = paths.iter().map(String::as_str).zip(digests).collect();
    for number in [1, 1, 2] {
        assert_eq!(fixture.save(&task, number, &files).await, Stored::Yes { unlisted: 100 });
    }
    assert_eq!(store.entries(&task).await.unwrap().len(), 600);
    assert_eq!(store.artifacts(&task.tenant, &task.session_id).await.unwrap().len(), 500);
}

async fn a_large_checkpoint_changes_hands_in_pieces(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let stored_blobs =
        async || store.tenant(&fixture.actor.tenant).await.unwrap().stored_bytes / blob("").size;
    let paths: Vec<String> = (0..PIECE + 10).map(|number| format!("workspace/{number}")).collect();
    let digests: Vec<&str> = paths.iter().map(|path| &path[10..]).collect();
    let files: Vec<(&str, &str)> = paths.iter().map(String::as_str).zip(digests.iter().copied()).collect();
    let task = fixture.accept(None, None, true).await;
    fixture.send(task.id.as_str(), &digests[1..]).await;
    assert_eq!(fixture.save(&task, 1, &files).await, Stored::Refused, "one file's bytes are missing");
    assert_eq!(store.entries(&task).await.unwrap(), []);
    store.release_blobs(&task.tenant, task.id.as_str()).await.unwrap();
    assert_eq!(stored_blobs().await, files.len() as u64 - 1, "the session has them already");
    fixture.send(task.id.as_str(), &[digests[0], "unused"]).await;
    for _ in 0..2 {
        assert!(matches!(fixture.save(&task, 1, &files).await, Stored::Yes { .. }));
    }
    store.release_abandoned_blobs_of_any_tenant(now_ms() + 2 * DAY_MS).await.unwrap();
    assert_eq!(stored_blobs().await, files.len() as u64);

    store.delete_session(&fixture.actor, &task.session_id).await.unwrap();
    assert_eq!((store.entries(&task).await.unwrap().len(), stored_blobs().await), (10, files.len() as u64));
    store.finish_departures_of_any_tenant().await.unwrap();
    assert!(!store.has_rows("entries").await.unwrap() && !store.has_rows("files").await.unwrap());
    assert_eq!((stored_blobs().await, store.has_rows("departed_owners").await.unwrap()), (0, false));

    // A checkpoint that comes too late gives the erased session nothing.
    fixture.send("another", &digests).await;
    assert_eq!(fixture.save(&task, 2, &files).await, Stored::Refused);
    store.release_blobs(&task.tenant, "another").await.unwrap();
    assert_eq!(stored_blobs().await, 0);
}

async fn a_blob_is_trashed_with_its_last_owner(store: &Store, _: &str) {
    let (fixture, stranger) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let (tenant, digests) = (&fixture.actor.tenant, ["d".to_owned()]);
    fixture.send("first", &["d"]).await;
    fixture.send("second", &["d"]).await;
    assert_eq!(fixture.trashed(0).await, ["d"], "the second copy");
    assert_eq!(store.hold_blobs(&stranger.actor.tenant, "third", &digests).await.unwrap(), ["d"]);
    assert!(store.blob_locations(&stranger.actor.tenant, &digests).await.unwrap().is_empty());

    let upload = store.add_upload(tenant, "name", "p", &blob("d")).await.unwrap();
    let mut harness = store.harness(tenant, &fixture.harness).await.unwrap().unwrap();
    harness.settings.skills = vec![SkillSetting { name: "s".into(), enabled: true, bundle: Some(blob("d")) }];
    assert!(!store.put_harness(&stranger.actor, &harness, Condition::Always).await.unwrap());
    assert!(store.put_harness(&fixture.actor, &harness, Condition::Always).await.unwrap());
    for holder in ["first", "second"] {
        store.release_blobs(tenant, holder).await.unwrap();
    }
    assert!(store.delete_upload(&fixture.actor, &upload.id).await.unwrap());
    store.delete_harness(&stranger.actor, &harness.id).await.unwrap();
    assert_eq!(
        store.blob_locations(tenant, &digests).await.unwrap()["d"],
        Whereabouts::Object("first/d".into())
    );

    store.delete_harness(&fixture.actor, &harness.id).await.unwrap();
    assert_eq!(fixture.trashed(0).await, ["d"]);
    assert!(!store.put_harness(&fixture.actor, &harness, Condition::Always).await.unwrap());
}

async fn what_is_abandoned_is_trashed_in_a_day(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    store.expect_objects(&["unfinished".into()]).await.unwrap();
    fixture.send("request", &["held", "kept"]).await;
    store.add_upload(&fixture.actor.tenant, "name", "p", &blob("kept")).await.unwrap();
    for (later, trashed) in [(DAY_MS / 2, &[][..]), (DAY_MS, &["held", "unfinished"])] {
        store.release_abandoned_blobs_of_any_tenant(now_ms() + later).await.unwrap();
        assert_eq!(fixture.trashed(later).await, trashed);
    }
}

async fn a_build_that_is_given_up_frees_what_it_held(store: &Store, _: &str) {
    let (fixture, build) = (Fixture::new(store, "a").await, RequestId::generate());
    let mut write = store.write().await.unwrap();
    for sql in [
        "INSERT INTO environments (id, tenant_id, slug, mount, settings, created_at, updated_at)
         VALUES ($1, $2, 's', 'm', '{}', 0, 0)",
        "INSERT INTO builds (id, tenant_id, environment_id, version, runner_id, log, started_at)
         VALUES ($1, $2, $1, 1, 'r', '', 0)",
    ] {
        let inserted = sqlx::query(sql).bind(build.as_str()).bind(fixture.actor.tenant.as_str());
        inserted.execute(&mut *write).await.unwrap();
    }
    write.commit().await.unwrap();
    fixture.send(build.as_str(), &["held"]).await;
    fixture.send("request", &["kept"]).await;
    store.fail_builds_of_any_tenant(now_ms(), "it is overdue").await.unwrap();
    store.release_abandoned_blobs_of_any_tenant(now_ms()).await.unwrap();
    assert_eq!(fixture.trashed(0).await, ["held"]);
}

async fn a_deleted_session_frees_what_its_task_was_sending(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let task = fixture.accept(None, None, true).await;
    fixture.send(task.id.as_str(), &["before"]).await;
    assert_eq!(store.delete_session(&fixture.actor, &task.session_id).await.unwrap(), Some(task.id.clone()));
    assert_eq!(fixture.trashed(0).await, ["before"]);
    fixture.send(task.id.as_str(), &["after"]).await;
    assert_eq!(fixture.trashed(0).await, ["after"]);
}

async fn a_blob_that_is_taken_up_is_never_freed_meanwhile(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let tenant = &fixture.actor.tenant;
    for round in 0..20 {
        let digests = [round.to_string()];
        fixture.send("leaving", &[&digests[0]]).await;
        let (released, missing) = tokio::join!(
            store.release_blobs(tenant, "leaving"),
            store.hold_blobs(tenant, "coming", &digests)
        );
        released.unwrap();
        assert_eq!(fixture.trashed(0).await, missing.unwrap());
    }
}

async fn uploads_are_paged_within_their_tenant(store: &Store, _: &str) {
    let (fixture, stranger) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let (tenant, mut ids) = (&fixture.actor.tenant, Vec::new());
    fixture.send("request", &["d"]).await;
    for (name, purpose) in [("a", "x"), ("b", "y"), ("c", "x")] {
        ids.push(store.add_upload(tenant, name, purpose, &blob("d")).await.unwrap().id);
    }
    assert!(store.file(&stranger.actor.tenant, &ids[0]).await.unwrap().is_none());
    assert!(!store.delete_upload(&stranger.actor, &ids[0]).await.unwrap());
    for (tenant, purpose, oldest_first, after, names) in [
        (tenant, None, false, None, "cb"),
        (tenant, None, false, Some(1), "a"),
        (tenant, None, true, Some(0), "bc"),
        (tenant, Some("x"), true, None, "ac"),
        (&stranger.actor.tenant, None, false, None, ""),
    ] {
        let window = Window { limit: 2, after: after.map(|index: usize| ids[index].to_string()) };
        let page = store.uploads(tenant, purpose, oldest_first, &window).await.unwrap();
        assert_eq!(page.items.into_iter().map(|file| file.name).collect::<String>(), names);
    }
}

async fn a_preview_is_kept_only_for_its_content(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let task = fixture.accept(None, None, true).await;
    let artifact = async || store.artifacts_of_task(&task).await.unwrap().remove(0);
    fixture.send("request", &["old", "new", "pdf"]).await;
    assert_eq!(fixture.save(&task, 1, &[("workspace/a", "old")]).await, SAVED);
    let old = artifact().await;
    assert!(store.keep_preview(&old, &blob("pdf")).await.unwrap());
    assert_eq!(artifact().await.preview, Some(blob("pdf")));

    assert_eq!(fixture.save(&task, 2, &[("workspace/a", "new")]).await, SAVED);
    assert!(!store.keep_preview(&old, &blob("pdf")).await.unwrap());
    assert_eq!(artifact().await.preview, None);
}

/// As when one gateway finds overdue what another is still writing.
async fn an_object_is_either_deleted_or_taken_up(store: &Store, _: &str) {
    let tenant = Fixture::new(store, "a").await.actor.tenant;
    for round in 0..10 {
        let (locations, blobs) = ([round.to_string()], [blob(&round.to_string())]);
        store.expect_objects(&locations).await.unwrap();
        let add = async || store.add_blobs(&tenant, "holder", &blobs, &locations).await.is_ok();
        let condemn = async || store.condemn_objects(&locations).await.unwrap() == locations;
        let (is_added, is_condemned) = match round {
            0 => (add().await, condemn().await),
            _ => tokio::join!(add(), condemn()),
        };
        assert_ne!(is_added, is_condemned);
    }
}
