//! Sessions and secrets.

use terret_protocol::response::Status;

use super::{Fixture, completed};
use crate::store::acceptance::Acceptance;
use crate::store::sessions::SessionFilter;
use crate::store::tasks::Visibility;
use crate::store::{Store, Window};

on_both_databases!(
    sessions_are_filtered_alike,
    a_session_has_one_link_and_only_its_tenant_ends_it,
    only_an_idle_session_expires,
    a_harness_numbers_its_tasks_for_the_feed,
    secrets_are_replaced_and_sorted_within_their_tenant,
);

const ALL: Window = Window { limit: 10, after: None };

async fn sessions_are_filtered_alike(store: &Store, _: &str) {
    let (fixture, stranger) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let [wild, plain] = ["Élan 100%_!\\", "plain"];
    for title in [wild, plain] {
        let task = fixture.accept(None, None, true).await;
        let session = store.session(&task.tenant, &task.session_id).await.unwrap().unwrap();
        store.rename_session(&session, title).await.unwrap();
        assert!(title == plain || fixture.append(&task, 0, completed()).await);
    }
    stranger.accept(None, None, true).await;
    for (harness, status, text, titles) in [
        (None, None, None, vec![plain, wild]),
        (Some(&stranger.harness), None, None, vec![]),
        (None, Some(Status::InProgress), None, vec![plain]),
        (Some(&fixture.harness), Some(Status::Completed), Some("éLAN"), vec![wild]),
        (None, None, Some("%_!\\"), vec![wild]),
        (None, None, Some("p_ain"), vec![]),
    ] {
        let page =
            store.sessions(&fixture.actor.tenant, &SessionFilter { harness, status, text }, &ALL).await;
        assert_eq!(Vec::from_iter(page.unwrap().items.into_iter().map(|session| session.title)), titles);
    }
}

async fn a_session_has_one_link_and_only_its_tenant_ends_it(store: &Store, _: &str) {
    let (owner, stranger) = (Fixture::new(store, "a").await, Fixture::new(store, "b").await);
    let id = owner.accept(None, None, true).await.session_id;
    let opens = async |link| store.shared_session_of_any_tenant(link).await.unwrap().is_some();
    for (actor, link) in [(&stranger.actor, "foreign"), (&owner.actor, "first"), (&owner.actor, "second")] {
        store.share_session(actor, &id, link, "sealed").await.unwrap();
    }
    store.unshare_session(&stranger.actor, &id).await.unwrap();
    store.delete_session(&stranger.actor, &id).await.unwrap();
    assert_eq!([opens("foreign").await, opens("first").await, opens("second").await], [false, true, false]);

    store.unshare_session(&owner.actor, &id).await.unwrap();
    store.share_session(&owner.actor, &id, "second", "sealed").await.unwrap();
    assert_eq!([opens("first").await, opens("second").await], [false, true]);
    store.delete_session(&owner.actor, &id).await.unwrap();
    assert!(!opens("second").await);
}

async fn only_an_idle_session_expires(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let task = fixture.accept(None, None, true).await;
    let session = store.session(&task.tenant, &task.session_id).await.unwrap().unwrap();
    let idle = async |since| store.idle_sessions_of_any_tenant(since).await.unwrap().len();
    assert_eq!((idle(i64::MAX).await, store.expire_session(&session, i64::MAX).await.unwrap()), (0, false));
    assert!(fixture.append(&task, 0, completed()).await);
    assert_eq!((idle(0).await, store.expire_session(&session, 0).await.unwrap()), (0, false));

    assert_eq!((idle(i64::MAX).await, store.expire_session(&session, i64::MAX).await.unwrap()), (1, true));
    assert_eq!(idle(i64::MAX).await, 0);
    assert!(store.task(&task.tenant, &task.id).await.unwrap().unwrap().visibility == Visibility::Expired);
    assert!(store.response(&task).await.unwrap().is_none());
    assert!(matches!(fixture.try_accept(Some(&session.id), None, true).await, Acceptance::SessionGone));
}

async fn a_harness_numbers_its_tasks_for_the_feed(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    let tenant = &fixture.actor.tenant;
    let tasks = futures_util::future::join_all((0..4).map(|_| fixture.accept(None, None, true))).await;
    assert!(fixture.append(&tasks[0], 0, completed()).await);
    let later = store.tasks_of_harness(tenant, &fixture.harness, 1).await.unwrap();
    assert_eq!(Vec::from_iter(later.iter().map(|task| task.harness_position)), [2, 3, 4]);
    assert_eq!(store.unfinished_tasks_of_harness(tenant, &fixture.harness).await.unwrap().len(), 3);
}

async fn secrets_are_replaced_and_sorted_within_their_tenant(store: &Store, _: &str) {
    let (owner, stranger) = (Fixture::new(store, "a").await.actor, Fixture::new(store, "b").await.actor);
    for (name, sealed) in [("aa", "old"), ("a_b", "other"), ("aa", "new")] {
        store.put_secret(&owner, name, sealed).await.unwrap();
    }
    assert_eq!(store.sealed_secret(&stranger.tenant, "aa").await.unwrap(), None);
    assert!(!store.delete_secret(&stranger, "aa").await.unwrap());
    assert_eq!(store.sealed_secret(&owner.tenant, "aa").await.unwrap().unwrap(), "new");
    let names =
        async || Vec::from_iter(store.secrets(&owner.tenant).await.unwrap().into_iter().map(|it| it.name));
    assert_eq!(names().await, ["a_b", "aa"]);
    assert_eq!(store.count_other_secrets(&owner.tenant, "aa").await.unwrap(), 1);
    assert!(store.delete_secret(&owner, "aa").await.unwrap());
    assert_eq!(names().await, ["a_b"]);
}
