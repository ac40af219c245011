use std::{fs::File, os::unix::fs::FileExt, time::UNIX_EPOCH};

use terret_checkpoint::Index;
use terret_protocol::checkpoint::MAX_BLOBS_PER_TRANSFER;

use crate::support::Session;

#[test]
fn only_what_changed_is_read_and_reported() {
    let mut session = Session::new();
    session.sh("echo a >a; echo b >b; mkdir d; echo c >d/c; echo h >../home/h; echo t >../tmp/t");
    assert_eq!(session.save(), ["+home/h", "+workspace/a", "+workspace/b", "+workspace/d", "+workspace/d/c"]);
    session.assert_saves_for_free();

    session.sh("echo more >>a; rm -r d");
    let (changes, opened) = session.save_watching();
    assert_eq!(changes, ["+workspace/a", "-workspace/d", "-workspace/d/c"]);
    assert_eq!(opened, ["a"]);
    assert_eq!(session.saved_content("workspace/a"), b"a\nmore\n");
}

#[test]
fn an_edit_right_after_a_scan_is_found_though_size_and_mtime_are_the_same() {
    let mut session = Session::new();
    let file = File::create(session.path("workspace/a")).unwrap();
    for round in 0..200 {
        file.write_all_at(&[round], 0).unwrap();
        file.set_modified(UNIX_EPOCH).unwrap();
        assert_eq!(session.save(), ["+workspace/a"]);
        assert_eq!(session.saved_content("workspace/a"), [round]);
    }
}

#[test]
fn files_swapped_by_renaming_their_directories_are_found() {
    let mut session = Session::new();
    session.sh("mkdir x y; echo 1 >x/f; echo 2 >y/f; touch -d @5 x/f y/f x y");
    session.save();
    session.sh("mv x z; mv y x; mv z y");
    assert_eq!(session.save(), ["+workspace/x/f", "+workspace/y/f"]);
    assert_eq!(session.saved_content("workspace/x/f"), b"2\n");
}

#[test]
fn a_file_and_a_directory_can_trade_places() {
    let mut session = Session::new();
    session.sh("echo a >a; mkdir b; echo c >b/c");
    session.save();
    session.sh("mv a z; mv b a; mv z b");
    assert_eq!(session.save(), ["+workspace/a", "+workspace/a/c", "+workspace/b", "-workspace/b/c"]);
    assert_eq!(session.restore_elsewhere().tree(), session.tree());
}

#[test]
fn each_content_travels_once_in_bounded_batches() {
    let (mut session, distinct) = (Session::new(), MAX_BLOBS_PER_TRANSFER + 9);
    session.sh(&format!("for n in $(seq {distinct}); do echo $n >a$n; echo $n >b$n; done"));
    assert_eq!(session.save().len(), 2 * distinct);
    session.sh("cp a1 c");
    assert_eq!(session.save(), ["+workspace/c"]);
    session.index = Index::default();
    session.scan().unwrap();
    assert_eq!(session.remote.uploaded.get(), distinct);
    assert_eq!(session.restore_elsewhere().tree(), session.tree());
}

#[test]
fn an_index_survives_storage_or_is_rebuilt_from_entries() {
    let mut session = Session::new();
    session.sh("echo a >a; ln a b; ln -s a c");
    session.save();
    let bytes = session.index.to_bytes();
    assert!((0..bytes.len()).all(|length| Index::from_bytes(&bytes[..length]).is_none()));
    let other_version = String::from_utf8(bytes.clone()).unwrap().replacen('1', "2", 1);
    assert!(Index::from_bytes(other_version.as_bytes()).is_none());
    session.index = Index::from_bytes(&bytes).unwrap();
    session.assert_saves_for_free();

    let calls = session.remote.calls.get();
    session.index = Index::from_entries(session.saved.values().cloned().collect());
    assert_eq!((session.save(), session.remote.calls.get()), (vec![], calls));
    session.assert_saves_for_free();
}

/// Moves every ctime, as giving the files to another user does.
const REOWN: &str = "chown -hR $(id -u) .";

#[test]
fn a_new_owner_changes_nothing() {
    let mut session = Session::new();
    session.sh("echo a >a; mkdir d");
    session.save();
    let calls = session.remote.calls.get();
    session.sh(REOWN);
    assert_eq!(session.save_watching(), (vec![], vec!["a".into()]));
    assert_eq!(session.remote.calls.get(), calls);

    let mut copy = session.restore_elsewhere();
    copy.sh(REOWN);
    copy.index.refresh(&copy.root).unwrap();
    copy.assert_saves_for_free();
}

#[test]
fn refreshing_spares_reads_and_hides_no_edit() {
    let mut session = Session::new();
    session.sh("echo a >a; echo 1 >b; touch -d @5 b");
    session.save();
    session.sh("echo 2 >b; touch -d @5 b");
    session.index.settle(&session.root).unwrap();
    session.index = Index::from_bytes(&session.index.to_bytes()).unwrap();
    session.sh(REOWN);
    session.index.refresh(&session.root).unwrap();
    assert_eq!(session.save_watching(), (vec!["+workspace/b".into()], vec!["b".into()]));

    session.sh("echo 3 >b; touch -d @5 b");
    session.index.refresh(&session.root).unwrap();
    assert_eq!(session.save(), ["+workspace/b"]);
}

#[test]
fn small_files_of_home_go_inline_while_there_is_room() {
    let mut session = Session::new();
    session.rules.max_inline_bytes = 5;
    session.sh("printf one > ../home/a; printf two > ../home/b; printf w > c");
    let scan = session.scan().unwrap();
    let [inline] = &scan.inline[..] else { panic!("{:?}", scan.inline) };
    assert!([b"one", b"two"].iter().any(|content| content[..] == inline[..]));

    let files = scan.changes.written.iter().filter_map(|entry| match &entry.kind {
        terret_protocol::checkpoint::Kind::File { content, .. } => Some(content.digest.clone()),
        _ => None,
    });
    let unsent = terret_checkpoint::Remote::missing(&session.remote, &files.collect::<Vec<_>>()).unwrap();
    assert_eq!(unsent.len(), 1);
}
