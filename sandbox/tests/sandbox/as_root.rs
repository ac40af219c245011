use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown, symlink},
        net::UnixListener,
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
};

use landlock::{AccessFs, RulesetAttr};
use rustix::process::Signal;
use terret_sandbox::{Error, Exit, Isolation, Sandbox};

use crate::support::{
    HELPER_VARIABLE, Host, MIB, Watched, helper, output, run, set_mode, start, strict_ruleset, write_public,
};

fn host_with_uids(first: u32, count: u32) -> Host {
    assert!(rustix::process::geteuid().is_root(), "needs root");
    let mut host = Host::new();
    host.config.uids = first..first + count;
    host
}

/// A file in each shared directory, and one inside a directory that belongs to someone else.
fn litter(host: &Host) -> [String; 4] {
    let inbox = host.path("inbox");
    fs::create_dir(&inbox).unwrap();
    set_mode(&inbox, 0o1777);
    let name = format!("terret-litter-{}", host.config.uids.start);
    ["/tmp", "/var/tmp", "/dev/shm", inbox.to_str().unwrap()].map(|dir| format!("{dir}/{name}"))
}

fn count_existing(paths: &[String]) -> usize {
    paths.iter().filter(|path| Path::new(path).exists()).count()
}

fn is_sealed(root: &Path) -> bool {
    let metadata = root.metadata().unwrap();
    (metadata.uid(), metadata.gid(), metadata.mode() & 0o777) == (0, 0, 0o700)
}

#[test]
#[ignore = "needs root"]
fn every_other_test_passes_for_an_ordinary_user() {
    let (host, uid) = (host_with_uids(2_900_010, 1), 2_903_000);
    let [tests, launcher, home] = ["tests", "helper", "home"].map(|name| host.path(name));
    // Copied by another process, since a child forked here meanwhile would hold the copy open for writing.
    for (from, to) in [(std::env::current_exe().unwrap(), &tests), (helper(), &launcher)] {
        assert!(Command::new("install").arg(from).arg(to).status().unwrap().success());
    }
    fs::create_dir(&home).unwrap();
    chown(&home, Some(uid), Some(uid)).unwrap();
    let mut command = Command::new(tests);
    command.env_clear().env("HOME", &home).env(HELPER_VARIABLE, launcher).current_dir(home);
    let ran = command.uid(uid).gid(uid).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stdout));
}

#[tokio::test]
#[ignore = "needs root"]
async fn uids_rotate_are_exclusive_across_sandboxes_and_run_out() {
    let (host, neighbour) = (host_with_uids(2_900_020, 2), host_with_uids(2_900_020, 2));
    let sandbox = host.open();
    assert_eq!(sandbox.isolation(), Isolation { own_user: true, landlock: true });
    let first = sandbox.claim("one").unwrap().owner();
    let cell = sandbox.claim("one").unwrap();
    assert_ne!(cell.owner(), first);
    let uid = cell.owner().unwrap();
    assert_eq!(output(&cell, "echo $(id -u) $(id -G)").await, format!("{uid} {uid}"));

    let other = neighbour.cell();
    assert_eq!(other.owner(), first);
    assert!(matches!(sandbox.claim("two"), Err(Error::UidsExhausted(_))));
    drop(other);
    assert_eq!(sandbox.claim("two").unwrap().owner(), first);
}

#[test]
#[ignore = "needs root"]
fn a_uid_with_a_process_is_not_handed_out() {
    let uid = 2_900_030;
    let host = host_with_uids(uid, 1);
    let mut stranger = Command::new("/bin/cat").uid(uid).gid(uid).stdin(Stdio::piped()).spawn().unwrap();
    assert!(matches!(host.open().claim("one"), Err(Error::UidsExhausted(_))));
    assert!(stranger.wait().unwrap().success());
    assert_eq!(host.cell().owner(), Some(uid));
}

#[tokio::test]
#[ignore = "needs root"]
async fn release_leaves_nothing_of_the_user() {
    let host = host_with_uids(2_900_040, 1);
    let (cell, litter) = (host.cell(), litter(&host));
    output(&cell, &format!("touch {}; ipcmk -M 4096 -Q -S 1", litter.join(" "))).await;
    let ipc_objects = || {
        let tables =
            ["shm", "msg", "sem"].map(|kind| fs::read_to_string(format!("/proc/sysvipc/{kind}")).unwrap());
        tables.iter().filter(|table| table.contains(" 2900040 ")).count()
    };
    assert_eq!((count_existing(&litter), ipc_objects()), (4, 3));
    // With the last cell goes the sandbox, which waits for its janitor.
    drop(cell);
    assert_eq!((count_existing(&litter), ipc_objects()), (0, 0));
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_session_that_wakes_at_once_finds_none_of_its_last_users_files() {
    let host = host_with_uids(2_900_045, 2);
    let (sandbox, litter) = (host.open(), litter(&host));
    for _ in 0..3 {
        let cell = sandbox.claim("one").unwrap();
        assert_eq!(count_existing(&litter), 0);
        output(&cell, &format!("touch {}", litter.join(" "))).await;
    }
}

#[test]
#[ignore = "needs root"]
fn the_next_holder_cleans_up_after_a_crash() {
    let uid = 2_900_050;
    let (crashed, neighbour) = (host_with_uids(uid, 1), host_with_uids(uid, 1));
    let (sandbox, litter) = (neighbour.open(), litter(&crashed));
    let (mut runner, pid) =
        crashed.runner(uid, &format!("touch {}; echo $PPID; sleep 600", litter.join(" ")));
    let [launcher] = Watched::all(&pid);
    runner.kill().unwrap();
    runner.wait().unwrap();
    launcher.await_end();
    assert_eq!((count_existing(&litter), is_sealed(&crashed.path("sessions/crashed"))), (4, false));

    let _cell = sandbox.claim("one").unwrap();
    assert_eq!((count_existing(&litter), is_sealed(&crashed.path("sessions/crashed"))), (0, true));
}

#[test]
#[ignore = "needs root"]
fn start_up_copes_with_lost_lock_files() {
    let uid = 2_900_060;
    let host = host_with_uids(uid, 1);
    let (root, litter) = (host.path("sessions/old"), host.path("litter"));
    fs::create_dir_all(&root).unwrap();
    set_mode(&root, 0o710);
    chown(&root, None, Some(uid)).unwrap();
    fs::write(&litter, "").unwrap();
    chown(&litter, Some(uid), Some(uid)).unwrap();
    let _cell = host.cell();
    assert!(is_sealed(&root) && !litter.exists());
}

#[tokio::test]
#[ignore = "needs root"]
async fn orphans_of_a_killed_launcher_are_ended_by_their_uid() {
    let host = host_with_uids(2_900_070, 10);
    let cell = host.cell();
    let (mut process, _pipes, pids) = start(&cell, "setsid sleep 600 & echo $PPID $!; read line").await;
    let [launcher, orphan] = Watched::all(&pids);
    launcher.signal(Signal::KILL);
    assert_eq!(process.wait().await, Exit::Signal(9));
    assert!(orphan.has_ended());
}

#[tokio::test]
#[ignore = "needs root"]
async fn adopting_takes_nothing_through_a_link() {
    let host = host_with_uids(2_900_080, 1);
    let cell = host.cell();
    write_public(&host.path("outside/file"), "outside");
    write_public(&cell.workspace().join("restored/file"), "restored");
    symlink(host.path("outside"), cell.workspace().join("soft")).unwrap();
    fs::hard_link(host.path("outside/file"), cell.workspace().join("hard")).unwrap();
    cell.adopt().unwrap();
    assert_eq!(output(&cell, "find . ! -user $(id -u)").await, "./hard");
    assert_eq!(["outside", "outside/file"].map(|path| host.path(path).metadata().unwrap().uid()), [0, 0]);
}

#[test]
#[ignore = "needs root"]
fn start_up_names_the_directory_in_the_way() {
    let host = host_with_uids(2_900_090, 1);
    fs::create_dir(host.path("closed")).unwrap();
    set_mode(host.path("closed"), 0o750);
    let [mut sessions, mut tools] = [host.config.clone(), host.config.clone()];
    sessions.sessions_dir = host.path("closed/data/sessions");
    tools.readable = vec![host.path("closed/tools")];
    for config in [sessions, tools] {
        let refusal = Sandbox::open(config).err().unwrap();
        assert!(
            matches!(&refusal, Error::Unreachable { blocker, .. } if *blocker == host.path("closed")),
            "{refusal}"
        );
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn processes_are_limited() {
    let mut host = host_with_uids(2_900_100, 1);
    host.config.limits.processes = 4;
    let (_, started, stderr) = run(&host.cell(), "for i in 1 2 3 4; do sleep 600 & echo $i; done").await;
    assert_eq!(started, "1\n2\n3\n");
    assert!(stderr.contains("fork"), "{stderr}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn files_in_shared_directories_count_towards_the_disk_limit() {
    let mut host = host_with_uids(2_900_110, 1);
    host.config.limits.disk_bytes = MIB;
    let script = "for dir in /tmp /dev/shm; do head -c 600K /dev/zero >$(mktemp -p $dir); done; sleep 600";
    assert_eq!(run(&host.cell(), script).await.0, Exit::DiskLimit);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_socket_of_the_host_in_tmp_is_closed_where_the_kernel_can() {
    let host = host_with_uids(2_900_120, 1);
    let _listener = UnixListener::bind(host.path("socket")).unwrap();
    set_mode(host.path("socket"), 0o777);
    let connect = "perl -MIO::Socket::UNIX -e 'print IO::Socket::UNIX->new(shift) ? q(connected) : $!'";
    let kernel_can = strict_ruleset().handle_access(AccessFs::ResolveUnix).is_ok();
    let said = output(&host.cell(), &format!("{connect} {}", host.path("socket").display())).await;
    assert_eq!(said, if kernel_can { "Permission denied" } else { "connected" });
}
