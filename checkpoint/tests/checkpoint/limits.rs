use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use terret_checkpoint::{Error, MAX_PATH_BYTES};

use crate::support::Session;

#[test]
fn entries_are_limited() {
    let mut session = Session::new();
    session.rules.max_entries = 3;
    session.sh("touch a; mkdir b; ln -s a c");
    assert_eq!(session.save().len(), 3);
    session.sh("ln a b/d");
    assert!(matches!(session.scan(), Err(Error::TooManyEntries { limit: 3 })));
}

#[test]
fn names_are_limited_together() {
    let mut session = Session::new();
    session.rules.max_entries = usize::MAX;
    // Each of these bytes is three when it is encoded.
    let target = PathBuf::from(OsString::from_vec(vec![0xff; 4_000]));
    for number in 0..(64 << 20) / 12_000 + 1 {
        std::os::unix::fs::symlink(&target, session.path(format!("workspace/{number}"))).unwrap();
    }
    assert!(
        session.scan().is_err_and(|error| error.is_limit() && error.to_string().contains("67108864 bytes"))
    );
}

#[test]
fn bytes_are_limited_before_any_is_read() {
    let mut session = Session::new();
    session.rules.max_bytes = 10;
    session.sh("printf 0123456789 >a; ln a b");
    assert_eq!(session.save().len(), 2);
    for size in ["1", "1T"] {
        session.sh(&format!("truncate -s {size} c"));
        assert!(matches!(session.scan(), Err(Error::TooLarge { limit: 10 })));
    }
}

#[test]
fn excluded_names_and_sockets_are_left_out_silently() {
    let mut session = Session::new();
    session.rules.excluded = vec!["home/.codex/*.sqlite*".into(), "home/.cache".into()];
    session.sh("cd ../home; mkdir -p .cache .codex/d; touch .cache/a .codex/s.sqlite-wal .codex/d/s.sqlite");
    let _socket = UnixListener::bind(session.path("workspace/socket")).unwrap();
    assert_eq!(session.save(), ["+home/.codex", "+home/.codex/d", "+home/.codex/d/s.sqlite"]);
    session.rules.excluded = vec!["home/[".into()];
    assert!(matches!(session.scan(), Err(Error::InvalidGlob { .. })));
}

#[test]
fn a_file_of_another_owner_is_not_opened() {
    let mut session = Session::new();
    session.rules.owner = Some(rustix::process::geteuid().as_raw() + 1);
    session.sh("echo private >a");
    assert_eq!(session.save_watching(), (vec!["?1".into()], vec![]));
}

#[test]
fn a_deep_tree_is_saved_as_far_as_paths_may_go() {
    let mut session = Session::new();
    let levels = (MAX_PATH_BYTES - "workspace".len()) / 2;
    session.sh(&format!("mkdir -p {0}; echo a >{1}f", "d/".repeat(levels + 5), "d/".repeat(levels - 1)));
    assert_eq!(session.save().last().unwrap(), "?1");
    assert_eq!(session.saved.len(), levels + 1);
    let (copy, mut expected) = (session.restore_elsewhere(), session.tree());
    expected.retain(|path, _| path.as_os_str().len() <= MAX_PATH_BYTES);
    assert!(copy.tree() == expected);
    // Unlike `remove_dir_all`, this needs no descriptor for each level.
    [session, copy].iter().for_each(|session| session.sh("rm -r d"));
}
