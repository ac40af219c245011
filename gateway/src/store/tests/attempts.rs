use terret_protocol::fact::{End, Fact, Outcome};
use terret_protocol::id::RunnerId;
use terret_protocol::link::{FromGateway, Hello};

use super::{Fixture, completed};
use crate::store::Store;
use crate::store::attempts::{AttemptState, Claim};
use crate::store::runners::{Holdings, LinkId};
use crate::store::tasks::Task;

on_both_databases!(
    of_many_claims_one_wins_and_a_quota_holds,
    only_the_newest_link_of_a_working_runner_can_claim,
    a_task_that_never_arrived_waits_again_and_no_other,
    a_lease_that_ran_out_fences_its_attempts,
    a_stored_cancel_decides_the_ending,
    a_directory_is_kept_only_at_the_home_of_a_live_session,
    what_another_version_of_the_link_left_blocks_nothing,
);

fn link(runner: u8, number: i64) -> LinkId {
    LinkId { runner: RunnerId::from_suffix(&format!("{runner:032x}")), number }
}

async fn hello(store: &Store, link: &LinkId, incarnation: &str, tasks: &[&Task]) -> Option<Holdings> {
    let hello = Hello {
        runner: link.runner.clone(),
        incarnation: incarnation.into(),
        link: link.number,
        report: Default::default(),
        tasks: tasks.iter().map(|task| task.id.clone()).collect(),
    };
    store.link_runner(&hello, 30).await.unwrap()
}

async fn claim(store: &Store, task: &Task, link: &LinkId, quota: Option<u32>) -> Claim {
    store.claim_task(&task.tenant, &task.id, link, quota).await.unwrap()
}

async fn running(fixture: &Fixture<'_>, link: &LinkId) -> Task {
    match claim(fixture.store, &fixture.accept(None, None, true).await, link, None).await {
        Claim::Taken(task) => *task,
        refused => panic!("{refused:?}"),
    }
}

fn states(task: &Task) -> Vec<AttemptState> {
    task.earlier_attempts.iter().map(|attempt| attempt.state).collect()
}

async fn of_many_claims_one_wins_and_a_quota_holds(store: &Store, _: &str) {
    let (fixture, links) = (Fixture::new(store, "a").await, [1, 2, 3, 4].map(|runner| link(runner, 1)));
    let mut tasks = Vec::new();
    for link in &links {
        hello(store, link, "first", &[]).await.unwrap();
        tasks.push(fixture.accept(None, None, true).await);
    }
    let taken = |claims: Vec<Claim>| claims.iter().filter(|claim| matches!(claim, Claim::Taken(_))).count();
    let for_one = links.iter().map(|link| claim(store, &tasks[0], link, None));
    assert_eq!(taken(futures_util::future::join_all(for_one).await), 1);
    let under_quota = tasks[1..].iter().zip(&links).map(|(task, link)| claim(store, task, link, Some(2)));
    assert_eq!(taken(futures_util::future::join_all(under_quota).await), 1);
}

async fn only_the_newest_link_of_a_working_runner_can_claim(store: &Store, _: &str) {
    let (fixture, old, new) = (Fixture::new(store, "a").await, link(1, 1), link(1, 2));
    let task = fixture.accept(None, None, true).await;
    hello(store, &new, "first", &[]).await.unwrap();
    assert!(hello(store, &old, "first", &[]).await.is_none());
    assert!(matches!(claim(store, &task, &old, None).await, Claim::Unlinked));
    assert!(!store.renew_lease(&old, None).await.unwrap());

    store.set_draining(&fixture.actor, &new.runner, true).await.unwrap();
    assert!(matches!(claim(store, &task, &new, None).await, Claim::Draining));
    store.set_draining(&fixture.actor, &new.runner, false).await.unwrap();
    for _ in 0..2 {
        assert!(matches!(claim(store, &task, &new, None).await, Claim::Taken(_)));
    }
}

async fn a_task_that_never_arrived_waits_again_and_no_other(store: &Store, _: &str) {
    let fixture = Fixture::new(store, "a").await;
    hello(store, &link(1, 1), "first", &[]).await.unwrap();
    let (arrived, lost) = (running(&fixture, &link(1, 1)).await, running(&fixture, &link(1, 1)).await);

    let holdings = hello(store, &link(1, 2), "first", &[&arrived]).await.unwrap();
    assert!(
        matches!((&holdings.running[..], &holdings.to_recover[..]), ([task], []) if task.id == arrived.id)
    );
    let [waiting] = &store.unheld_tasks_of_any_tenant().await.unwrap()[..] else { panic!() };
    assert_eq!((&waiting.task.id, waiting.task.started_at_ms), (&lost.id, None));
    assert!(!waiting.task.may_have_run() && !fixture.append(&lost, 0, Fact::Started).await);

    // With no fact recorded it may still have acted, however often the order to recover it is lost.
    for (number, incarnation, restarts) in
        [(3, "second", 1), (4, "second", 1), (5, "third", 2), (6, "fourth", 3)]
    {
        let holdings = hello(store, &link(1, number), incarnation, &[]).await.unwrap();
        assert_eq!(states(&holdings.to_recover[0]), vec![AttemptState::RunnerRestarted; restarts]);
    }
    assert!(!fixture.append(&arrived, 0, completed()).await);
    assert!(hello(store, &link(1, 7), "fifth", &[]).await.unwrap().to_recover.is_empty());
    assert!(matches!(claim(store, &arrived, &link(1, 7), None).await, Claim::Gone));
}

async fn a_lease_that_ran_out_fences_its_attempts(store: &Store, _: &str) {
    let (fixture, first) = (Fixture::new(store, "a").await, link(1, 1));
    hello(store, &first, "first", &[]).await.unwrap();
    let task = running(&fixture, &first).await;
    let watched = store.runners().await.unwrap().remove(0);
    assert!(store.renew_lease(&first, None).await.unwrap());
    assert!(!store.expire_lease(&watched).await.unwrap());
    assert!(store.expire_lease(&store.runners().await.unwrap()[0]).await.unwrap());

    assert!(!store.renew_lease(&first, None).await.unwrap());
    assert!(!fixture.append(&task, 0, completed()).await);
    assert!(store.attempt_of_any_tenant(&task.id, task.attempt()).await.unwrap().is_none());
    assert!(hello(store, &link(1, 2), "first", &[&task]).await.unwrap().running.is_empty());
    assert!(matches!(claim(store, &task, &link(1, 2), None).await, Claim::Gone));
    let [forfeited] = &store.unheld_tasks_of_any_tenant().await.unwrap()[..] else { panic!() };
    assert_eq!((states(&forfeited.task), &forfeited.home), (vec![AttemptState::LeaseExpired], &None));
}

async fn a_directory_is_kept_only_at_the_home_of_a_live_session(store: &Store, _: &str) {
    let (fixture, home, other) = (Fixture::new(store, "a").await, link(1, 1), link(2, 1));
    hello(store, &home, "first", &[]).await.unwrap();
    let task = running(&fixture, &home).await;
    assert!(fixture.append(&task, 0, completed()).await);
    let session = store.session(&task.tenant, &task.session_id).await.unwrap().unwrap();
    let directories = [session.directory.clone(), "unknown".into()];
    let kept =
        async |link: &LinkId| store.live_directories_of_any_tenant(&link.runner, &directories).await.unwrap();
    assert_eq!((kept(&home).await, kept(&other).await), (directories[..1].to_vec(), vec![]));
    assert!(store.expire_session(&session, i64::MAX).await.unwrap());
    assert!(kept(&home).await.is_empty());
}

async fn a_stored_cancel_decides_the_ending(store: &Store, _: &str) {
    let (fixture, link) = (Fixture::new(store, "a").await, link(1, 1));
    hello(store, &link, "first", &[]).await.unwrap();
    let (task, waiting) = (running(&fixture, &link).await, fixture.accept(None, None, true).await);
    for task in [&task, &waiting] {
        store.request_cancel(&fixture.actor, &task.id).await.unwrap().unwrap();
    }
    assert!(matches!(claim(store, &waiting, &link, None).await, Claim::Gone));
    assert!(fixture.append(&task, 0, Fact::Started).await);
    assert!(!fixture.append(&task, 1, completed()).await);
    assert!(fixture.append(&task, 1, Fact::Ended(End::now(Outcome::Cancelled))).await);
}

async fn what_another_version_of_the_link_left_blocks_nothing(store: &Store, url: &str) {
    let link = link(1, 1);
    hello(store, &link, "first", &[]).await.unwrap();
    store.leave_order(&link.runner, &FromGateway::Dismissed).await.unwrap();
    let age = r#"UPDATE runners SET report = '[]'; UPDATE runner_orders SET message = '"withdrawn"'"#;
    terret_testkit::run_sql(url, age).await;
    store.leave_order(&link.runner, &FromGateway::Renewed(7)).await.unwrap();

    assert_eq!(store.runners().await.unwrap()[0].link, link);
    let orders = store.take_orders(&[link.runner]).await.unwrap();
    assert!(matches!(orders[..], [(_, FromGateway::Renewed(7))]), "{orders:?}");
}
