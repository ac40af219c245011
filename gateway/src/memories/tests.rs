use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use sqlx::{AnyConnection, Connection};
use terret_protocol::id::{HarnessId, MemoryId};

use super::{Visit, parse};
use crate::store::Store;
use crate::store::acceptance::Idempotency;
use crate::store::memories::{Member, Privilege};

/// A store in that directory, its URL, and an administrator.
async fn open(directory: &std::path::Path) -> (Store, String, Member) {
    let url = format!("sqlite://{}/test.db?mode=rwc", directory.display());
    let store = Store::open(&url).await.unwrap();
    let tenant = store.create_tenant("acme", None).await.unwrap().unwrap().id;
    (store, url, Member { is_administrator: true, ..Member::agent(&tenant, &HarnessId::generate()) })
}

async fn write<'a>(store: &'a Store, member: &'a Member) -> Visit<'a> {
    Visit::to_write(store, member, None).await.unwrap()
}

async fn create(store: &Store, member: &Member) -> MemoryId {
    write(store, member).await.create(parse(json!({ "name": "m" })).unwrap()).await.unwrap().id
}

#[tokio::test]
async fn what_is_erased_is_nowhere_in_sqlites_file() {
    let directory = tempfile::tempdir().unwrap();
    let (store, url, admin) = open(directory.path()).await;
    let (memory, mut ids) = (create(&store, &admin).await, Vec::new());
    for number in 0..20 {
        let word = if number == 3 { "zqxjvkw" } else { "other" };
        let record =
            json!({ "content": format!("{word} {number} ").repeat(900), "attributes": { "a": word } });
        ids.push(
            write(&store, &admin).await.remember(&memory, parse(record).unwrap()).await.unwrap().record.id,
        );
    }
    write(&store, &admin)
        .await
        .revise(&memory, &ids[3], parse(json!({ "title": "t" })).unwrap())
        .await
        .unwrap();
    let mut connection = AnyConnection::connect(&url).await.unwrap();
    let mut is_on_disk = async || {
        sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&mut connection).await.unwrap();
        std::fs::read(directory.path().join("test.db")).unwrap().windows(5).any(|bytes| bytes == b"xjvkw")
    };
    assert!(is_on_disk().await);
    let erase = async || {
        let once = Idempotency { key: "once".into(), request_digest: String::new() };
        let visit = Visit::to_write(&store, &admin, Some(once)).await.unwrap();
        visit.erase(&memory, parse(json!({ "record_ids": [ids[3]] })).unwrap()).await.unwrap();
    };
    erase().await;
    assert!(!is_on_disk().await);

    // As after a crash between an erasure's commit and its purge. The client's repeat finishes it, or else upkeep.
    for is_repeated in [true, false] {
        let record = parse(json!({ "content": "zqxjvkw" })).unwrap();
        write(&store, &admin).await.remember(&memory, record).await.unwrap();
        terret_testkit::run_sql(&url, "PRAGMA secure_delete = ON; DELETE FROM memory_versions").await;
        assert!(is_on_disk().await);
        match is_repeated {
            true => erase().await,
            false => store.purge_erased_words_of_any_tenant().await.unwrap(),
        }
        assert!(!is_on_disk().await);
    }
}

#[tokio::test]
async fn references_and_rivals_do_not_pile_up() {
    let directory = tempfile::tempdir().unwrap();
    let (store, _, admin) = open(directory.path()).await;
    let memory = create(&store, &admin).await;
    let subject = parse(json!({ "title": "Ann" })).unwrap();
    let subject = write(&store, &admin).await.remember(&memory, subject).await.unwrap().record.id;
    let fact = json!({
        "title": "Ann lives in Oslo",
        "attributes": { "predicate": "home", "holds": "one" },
        "references": [{ "rel": "subject", "record_id": subject }],
        "time": { "valid_from": "2024-01-01" },
    });
    let mut links = Vec::new();
    for _ in 0..=100 {
        let kept = write(&store, &admin).await.remember(&memory, parse(fact.clone()).unwrap()).await.unwrap();
        links.push(json!({ "rel": "contradicts", "record_id": kept.record.id }));
    }
    assert!(write(&store, &admin).await.remember(&memory, parse(fact).unwrap()).await.is_err());
    for (references, fits) in [(&links[..100], true), (&links[100..], false)] {
        let change = parse(json!({ "references": references })).unwrap();
        assert_eq!(write(&store, &admin).await.revise(&memory, &subject, change).await.is_ok(), fits);
    }
}

const NODES: usize = 6;

#[derive(Clone, Copy, Default)]
struct Model {
    parent: Option<usize>,
    restricted: bool,
    granted: [bool; 2],
}

fn lineage(tree: &[Model], node: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(node), |node| tree[*node].parent)
}

fn inherits(tree: &[Model], node: usize, privilege: usize) -> bool {
    let deciding = lineage(tree, node).find(|node| tree[*node].granted[privilege] || tree[*node].restricted);
    deciding.is_some_and(|node| tree[node].granted[privilege])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Default::default() })]

    #[test]
    fn privileges_follow_the_tree_through_any_moves(steps in prop::collection::vec((0..4, 0..NODES, 0..=NODES), 40)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let directory = tempfile::tempdir().unwrap();
            let (store, _, admin) = open(directory.path()).await;
            let member = Member::agent(&admin.actor.tenant, &HarnessId::generate());
            let (mut tree, mut ids) = ([Model::default(); NODES], Vec::new());
            for _ in 0..NODES {
                ids.push(create(&store, &admin).await);
            }
            let privileges = [Privilege::Read, Privilege::Write];
            for (step, node, other) in steps {
                let mut visit = write(&store, &admin).await;
                if step == 0 {
                    tree[node].granted = [other % 2 == 0, other % 3 == 0];
                    let granted = (0..2).filter(|index| tree[node].granted[*index]).map(|index| privileges[index]);
                    visit.store.put_grant(&ids[node], &member.principal(), granted.collect()).await.unwrap();
                    visit.commit(&()).await.unwrap();
                } else {
                    let parent = (other < NODES).then_some(other);
                    let change = json!({ "parent_id": ids.get(other), "restricted": step == 1 });
                    let is_cycle = parent.is_some_and(|parent| lineage(&tree, parent).any(|above| above == node));
                    assert_eq!(visit.update(&ids[node], parse(change).unwrap()).await.is_err(), is_cycle);
                    if !is_cycle {
                        (tree[node].parent, tree[node].restricted) = (parent, step == 1);
                    }
                }
                let mut memories = store.read_memories(&member).await.unwrap();
                for (index, id) in ids.iter().enumerate() {
                    let found = memories.node(id).await.unwrap().unwrap();
                    assert_eq!(found.depth as usize + 1, lineage(&tree, index).count());
                    assert_eq!(privileges.map(|it| found.privileges.has(it)), [0, 1].map(|it| inherits(&tree, index, it)));
                }
            }
        });
    }
}
