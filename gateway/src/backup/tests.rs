use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::format::{Record, Writer};
use super::*;
use crate::blobs::{BlobPlace, Blobs};
use crate::store::copying::Cell;
use crate::store::master_keys::SEALED_COLUMNS;
use crate::store::{SCHEMA_VERSION, Store};

struct Place {
    url: String,
    blobs: BlobPlace,
    directory: TempDir,
}

impl Place {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/db?mode=rwc", directory.path().display());
        Self { url, blobs: BlobPlace::Directory(directory.path().join("blobs")), directory }
    }

    /// With a tenant, for whom "holder" keeps these.
    async fn holding(contents: &[&[u8]]) -> (Self, Store, Blobs) {
        let place = Self::new();
        let store = Store::open(&place.url).await.unwrap();
        let tenant = store.create_tenant("界", None).await.unwrap().unwrap().id;
        let blobs = Blobs::open(&place.blobs, store.clone()).unwrap();
        let sizes: Vec<u64> = contents.iter().map(|content| content.len() as u64).collect();
        blobs.put(&tenant, "holder", &sizes, &contents.concat()[..]).await.unwrap();
        (place, store, blobs)
    }

    async fn saved(&self) -> (Summary, Vec<u8>) {
        let mut backup = Vec::new();
        (save(&self.url, &self.blobs, &mut backup).await.unwrap(), backup)
    }

    async fn refusal(&self, backup: &[u8]) -> String {
        format!("{:#}", restore(&self.url, &self.blobs, backup).await.unwrap_err())
    }

    fn objects(&self) -> Vec<std::path::PathBuf> {
        let children = |directory| std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
        children(self.directory.path().join("blobs")).flat_map(children).flat_map(children).collect()
    }
}

async fn sample(schema: usize) -> Vec<u8> {
    let mut backup = Vec::new();
    let mut writer = Writer::begin(&mut backup, schema).await.unwrap();
    writer.line(&Record::Table { name: "t".into(), columns: vec!["c".into()] }).await.unwrap();
    writer
        .line(&Record::Row(vec![Cell::Null, Cell::Integer(i64::MIN), Cell::Text("\n界".into())]))
        .await
        .unwrap();
    writer.line(&Record::Object { location: "o".into(), size: 3 }).await.unwrap();
    writer.bytes(b"\n\0\xff").await.unwrap();
    writer.finish().await.unwrap();
    backup
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_cut_change_or_addition_is_noticed(at: prop::sample::Index, change in 1..=u8::MAX) {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let mut backup = sample(SCHEMA_VERSION).await;
            let at = at.index(backup.len());
            assert_eq!(check(&backup[..]).await.unwrap(), Contents { rows: 1, objects: 1, bytes: 3 });
            assert!(check(&backup[..at]).await.is_err());
            assert!(check(&[&backup[..], &[change]].concat()[..]).await.is_err());
            backup[at] ^= change;
            assert!(check(&backup[..]).await.is_err());
        });
    }
}

#[tokio::test]
async fn a_refused_backup_leaves_the_target_fit_for_a_sound_one() {
    let (source, ..) = Place::holding(&[b"", b"small", &vec![7; 6 << 20]]).await;
    let ((saved, backup), target) = (source.saved().await, Place::new());
    let mut altered = backup.clone();
    altered[backup.len() / 2] ^= 1;
    for (bad, words) in [
        (&backup[..backup.len() / 2], "incomplete"),
        (&altered, "damaged"),
        (&sample(SCHEMA_VERSION).await, "damaged"),
        (&sample(SCHEMA_VERSION + 1).await, "later version"),
        (b"", "not a backup"),
    ] {
        let refusal = target.refusal(bad).await;
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(restore(&target.url, &target.blobs, &backup[..]).await.unwrap().contents, saved.contents);
    assert!(target.saved().await.1 == backup);

    assert!(target.refusal(&backup).await.contains("database is not empty"));
    let sharing = Place { blobs: source.blobs.clone(), ..Place::new() };
    assert!(sharing.refusal(&backup).await.contains("blob store is not empty"));
    assert_eq!(source.objects().len(), 3);
}

#[tokio::test]
async fn what_is_deleted_during_a_backup_is_still_in_it() {
    let (source, store, blobs) = Place::holding(&[&vec![1; 2 << 20], &vec![2; 2 << 20]]).await;
    let (writer, mut reader) = tokio::io::duplex(64 << 10);
    let meanwhile = async {
        let first = tokio::io::AsyncReadExt::read_u8(&mut reader).await.unwrap();
        let tenant = store.find_any_tenant("界").await.unwrap().unwrap().id;
        store.release_blobs(&tenant, "holder").await.unwrap();
        blobs.empty_trash().await.unwrap();
        check(tokio::io::AsyncReadExt::chain(&[first][..], reader)).await.unwrap()
    };
    let (saved, checked) = tokio::join!(save(&source.url, &source.blobs, writer), meanwhile);
    assert_eq!((saved.unwrap().unsound.len(), checked.objects), (0, 2));
    blobs.empty_trash().await.unwrap();
    assert_eq!(source.objects().len(), 0);
}

#[tokio::test]
async fn lost_and_altered_objects_are_named_and_the_rest_is_saved() {
    let (source, ..) = Place::holding(&[b"a", b"b", b"c"]).await;
    let objects = source.objects();
    std::fs::remove_file(&objects[0]).and(std::fs::write(&objects[1], "altered")).unwrap();
    let (saved, backup) = source.saved().await;
    let is_named = |index: usize| saved.unsound.iter().any(|location| objects[index].ends_with(location));
    assert_eq!([0, 1, 2].map(is_named), [true, true, false]);
    assert_eq!(check(&backup[..]).await.unwrap().objects, 2);
}

#[tokio::test]
async fn a_restore_that_was_cut_off_cannot_be_served() {
    let place = Place::new();
    Store::open(&place.url).await.unwrap().fill().await.unwrap().commit().await.unwrap();
    assert!(Store::open(&place.url).await.err().unwrap().to_string().contains("has not finished"));
}

#[tokio::test]
async fn a_rotation_knows_every_sealed_column() {
    let place = Place::new();
    for table in Store::open(&place.url).await.unwrap().schema().await.unwrap().tables {
        for column in table.columns.iter().filter(|column| column.name.contains("sealed")) {
            let is_known = SEALED_COLUMNS.iter().any(|it| it.table == table.name && it.column == column.name);
            assert!(is_known, "{}.{}", table.name, column.name);
        }
    }
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn both_databases_have_one_schema_and_give_one_backup() {
        let (source, store, _) = Place::holding(&[b"content"]).await;
        let target = Place { url: terret_testkit::fresh_postgres_url().await, ..Place::new() };
        let backup = source.saved().await.1;
        restore(&target.url, &target.blobs, &backup[..]).await.unwrap();
        let other = Store::open(&target.url).await.unwrap();
        assert_eq!(other.schema().await.unwrap().tables, store.schema().await.unwrap().tables);
        assert_eq!(String::from_utf8(target.saved().await.1), String::from_utf8(backup));
    }
}
