use terret_protocol::fact::{Channel, End, Fact, Outcome};
use terret_protocol::now_ms;
use terret_protocol::response::Status;

use super::{Fixture, completed};
use crate::store::acceptance::Acceptance;
use crate::store::keys::{NewKey, Scope};
use crate::store::{Store, Window};

on_both_databases!(
    a_session_and_an_idempotency_key_admit_one_task_each,
    the_log_has_one_history_and_one_end,
    nothing_is_found_in_another_tenant,
    hidden_responses_are_erased_when_due,
    a_configured_key_replaces_the_one_before,
    pages_end_with_no_cursor_even_when_full,
);

async fn a_session_and_an_idempotency_key_admit_one_task_each(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let attempts =
        futures_util::future::join_all((0..8).map(|_| fixture.try_accept(None, Some("key"), true))).await;
    assert_eq!(attempts.iter().filter(|attempt| matches!(attempt, Acceptance::Accepted(_))).count(), 1);
    let first = store.task_by_idempotency_key(&fixture.actor.tenant, "key").await.unwrap().unwrap();

    assert!(matches!(fixture.try_accept(Some(&first.session_id), None, true).await, Acceptance::Conflict));
    assert!(fixture.append(&first, 0, completed()).await);
    let second = fixture.accept(Some(&first.session_id), None, true).await;
    let unfinished = store.unheld_tasks_of_any_tenant().await.unwrap();
    assert_eq!(unfinished.iter().map(|unheld| &unheld.task.id).collect::<Vec<_>>(), [&second.id]);
    Fixture::new(store, "b").await.accept(None, Some("key"), true).await;
}

async fn the_log_has_one_history_and_one_end(store: &Store, url: &str) {
    let fixture = Fixture::new(store, "a").await;
    let task = fixture.accept(None, None, true).await;
    let delta = |text: &str| Fact::Delta(Channel::Answer, text.into());
    assert!(fixture.append(&task, 0, delta("a\0界")).await);
    assert!(!fixture.append(&task, 0, delta("from a stale writer")).await);
    assert!(fixture.append(&task, 1, Fact::Conversation("c\0".into())).await);
    assert!(fixture.append(&task, 2, completed()).await);
    assert!(!fixture.append(&task, 3, Fact::Ended(End::now(Outcome::Cancelled))).await);

    let reopened = Store::open(url).await.unwrap();
    assert_eq!(reopened.response(&task).await.unwrap().unwrap().text(), "a\0界");
    assert_eq!(reopened.work(&task).await.unwrap().unwrap().prompt, "a\0b");
    let session = reopened.session(&task.tenant, &task.session_id).await.unwrap().unwrap();
    assert_eq!((session.conversation.as_deref(), session.status), (Some("c\0"), Some(Status::Completed)));
    let batches = reopened.batches(&task, None, 1).await.unwrap();
    assert_eq!(
        batches.iter().map(|batch| (batch.first_sequence, batch.next_sequence)).collect::<Vec<_>>(),
        [(1, 4), (4, 4), (4, 8)]
    );
}

async fn nothing_is_found_in_another_tenant(store: &Store, _: &str) {
    let (owner, stranger) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let (task, other) = (owner.accept(None, Some("key"), true).await, &stranger.actor.tenant);
    let key = owner.actor.key.as_ref().unwrap();
    assert!(store.task(other, &task.id).await.unwrap().is_none());
    assert!(store.task_by_idempotency_key(other, "key").await.unwrap().is_none());
    assert!(store.unfinished_task(other, &task.session_id).await.unwrap().is_none());
    assert!(store.session(other, &task.session_id).await.unwrap().is_none());
    assert!(store.harness(other, &owner.harness).await.unwrap().is_none());
    assert!(store.key(other, key).await.unwrap().is_none());
    assert!(matches!(stranger.try_accept(Some(&task.session_id), None, true).await, Acceptance::SessionGone));
    assert!(!store.delete_response(&stranger.actor, &task.id).await.unwrap());

    store.request_cancel(&stranger.actor, &task.id).await.unwrap();
    store.revoke_key(&stranger.actor, key).await.unwrap();
    assert!(!store.task(&task.tenant, &task.id).await.unwrap().unwrap().cancel_requested);
    assert!(store.live_key_of_any_tenant(&"a".into()).await.unwrap().is_some());
}

async fn hidden_responses_are_erased_when_due(store: &Store, _: &str) {
    const HOUR_MS: i64 = 3_600_000;
    let fixture = Fixture::new(store, "a").await;
    let mut tasks = Vec::new();
    for (key, stored) in [(None, true), (Some("key"), false), (None, false), (None, true), (None, true)] {
        tasks.push(fixture.accept(None, key, stored).await);
    }
    assert!(store.delete_response(&fixture.actor, &tasks[3].id).await.unwrap());
    for task in &tasks {
        assert!(fixture.append(task, 0, completed()).await);
    }
    assert!(store.delete_response(&fixture.actor, &tasks[4].id).await.unwrap());

    for (later, kept) in [(0, 4), (HOUR_MS, 2), (25 * HOUR_MS, 1)] {
        store.erase_due_contents_of_any_tenant(now_ms() + later).await.unwrap();
        for (index, task) in tasks.iter().enumerate() {
            assert_eq!(
                store.input_items(task).await.unwrap().is_some(),
                index < kept,
                "task {index} after {later} ms"
            );
            assert_eq!(store.batches(task, None, 0).await.unwrap().is_empty(), index >= kept);
        }
    }
}

async fn a_configured_key_replaces_the_one_before(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    for secret in ["old", "new", "new", "old"] {
        store
            .configure_key(
                &fixture.actor,
                NewKey { name: "k", secret: &secret.into(), scopes: Scope::ALL.into() },
            )
            .await
            .unwrap();
    }
    for (secret, live) in [("old", false), ("new", true), ("a", true)] {
        assert_eq!(store.live_key_of_any_tenant(&secret.into()).await.unwrap().is_some(), live, "{secret}");
    }
}

async fn pages_end_with_no_cursor_even_when_full(store: &Store, _: &str) {
    for name in ["a", "b", "c", "d"] {
        store.create_tenant(name, None).await.unwrap();
    }
    let first = store.list_any_tenant(&Window { limit: 2, after: None }).await.unwrap();
    let second = store.list_any_tenant(&Window { limit: 2, after: first.next_cursor }).await.unwrap();
    assert_eq!(
        first.items.iter().chain(&second.items).map(|tenant| &*tenant.name).collect::<String>(),
        "dcba"
    );
    assert_eq!(second.next_cursor, None);
}
