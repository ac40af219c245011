//! What must be gone once a cluster is idle.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use terret_testkit::{Beacon, Cluster, PATIENCE};

/// The default `--lock-dir`, which every Terret on the host shares.
const LOCK_DIR: &str = "/run/terret";

pub async fn assert_none(cluster: &Cluster) {
    // A task in mid-work shows that both searches can find something.
    let beacon = Beacon::new().await;
    let mut stream = cluster.api.stream(format!("[[sh:{}]]", beacon.command())).await;
    let command = beacon.called().await;
    assert!(!stray_processes(cluster).is_empty() && !claimed_uids(cluster).is_empty());
    command.release().await;
    stream.finish().await;

    let left = || [stray_processes(cluster), claimed_uids(cluster)].concat();
    let gone = async {
        while !left().is_empty() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    assert!(tokio::time::timeout(PATIENCE, gone).await.is_ok(), "leaked: {:#?}", left());
}

/// Every process in the test's own network, but for the servers and PostgreSQL's children.
fn stray_processes(cluster: &Cluster) -> Vec<String> {
    let Cluster { gateways, runners, nginx, postgres, redis, s3, .. } = cluster;
    let roles = gateways.iter().map(|it| &it.process).chain(runners.iter().map(|it| &it.process));
    let servers = roles.chain([&nginx.process, &postgres.process, &redis.process, &s3.process]);
    let known: Vec<u32> = servers.map(|server| server.pid()).chain([std::process::id()]).collect();
    let network = fs::read_link("/proc/thread-self/ns/net").unwrap();
    let describe = |process: &Path| {
        let pid: u32 = process.file_name()?.to_str()?.parse().ok()?;
        if known.contains(&pid) || fs::read_link(process.join("ns/net")).ok()? != network {
            return None;
        }
        let status = fs::read_to_string(process.join("status")).ok()?;
        let command = fs::read_to_string(process.join("cmdline")).ok()?.replace('\0', " ");
        (!status.contains(&format!("\nPPid:\t{}\n", postgres.process.pid())))
            .then(|| format!("{pid}: {command}"))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| describe(&entry.path())).collect()
}

/// A uid is claimed while its file is locked, and the file names the session's directory.
fn claimed_uids(cluster: &Cluster) -> Vec<String> {
    let describe = |lock: &Path| {
        let holder = fs::read_to_string(lock).ok()?;
        (Path::new(&holder).starts_with(cluster.directory()) && File::open(lock).ok()?.try_lock().is_err())
            .then(|| format!("{}: {holder}", lock.display()))
    };
    fs::read_dir(LOCK_DIR).unwrap().flatten().filter_map(|entry| describe(&entry.path())).collect()
}
