//! The files that one release leaves for later versions to be tested against.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use terret_protocol::error::ErrorCode;
use terret_protocol::secret::sha256_hex;
use terret_testkit::{Stack, description, run_sql};

use super::endpoint::Endpoint;
use super::reads::{self, Read};
use super::writing;
use crate::backup::terret;

const DATA: &str = "data.tar.gz";
const BACKUP: &str = "data.backup";
const READS: &str = "reads.jsonl";
/// The ids and dummy keys that the tests need, the digest of each migration, and the error codes.
const NOTES: &str = "notes.json";
const DESCRIPTION: &str = "openapi.json";
const SESSION_UID: u32 = 40000;

pub struct Release(PathBuf);

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn children(directory: PathBuf) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn tar(directory: &Path, archive: &Path, args: &[&str]) {
    let status = Command::new("tar").current_dir(directory).arg("-zf").arg(archive).args(args).status();
    assert!(status.unwrap().success());
}

/// The digest of each, in order.
pub fn migrations() -> Vec<Value> {
    let digest = |file| sha256_hex(fs::read(file).unwrap()).into();
    children(in_repository("gateway/migrations")).into_iter().map(digest).collect()
}

/// Each with its status. The API description does not list them.
pub fn error_codes() -> Value {
    ErrorCode::ALL.iter().map(|code| (code.as_str(), code.status())).collect()
}

impl Release {
    pub fn all() -> Vec<Self> {
        let releases = children(in_repository("tests/releases"));
        assert!(!releases.is_empty());
        releases.into_iter().map(Self).collect()
    }

    /// Fills a new Terret, and saves what it then holds and answers in `directory`.
    pub async fn write(mut stack: Stack, directory: &Path) -> Self {
        let (release, data_dir, _endpoint) =
            (Self(directory.to_owned()), stack.data_dir.clone(), Endpoint::start().await);
        let (mut notes, unlisted) = writing::one_of_everything(&stack.api).await;
        let reads = reads::everything(&stack.api, unlisted).await;
        stack.stop().await;
        writing::leave_an_unsaved_file(&data_dir);

        terret(&data_dir, &["backup", release.backup().to_str().unwrap()], &[]).await.ok();
        // The log is ten times the size of the database.
        run_sql(&stack.sqlite_url(), "PRAGMA wal_checkpoint(TRUNCATE)").await;
        // A turn's note names this machine's boot, and serves only after a crash.
        let options =
            ["-c", "--owner=0", "--group=0", "--numeric-owner", "--exclude=turn", "--exclude=*-shm", "."];
        tar(&data_dir, &release.0.join(DATA), &options);
        notes["data_dir"] = json!(data_dir.canonicalize().unwrap());
        notes["master_key"] = fs::read_to_string(data_dir.join("state/master.key")).unwrap().trim().into();
        notes["migrations"] = migrations().into();
        notes["error_codes"] = error_codes();
        let lines = reads.iter().map(|read| format!("{}\n", json!(read)));
        fs::write(release.0.join(READS), lines.collect::<String>()).unwrap();
        fs::write(release.0.join(NOTES), format!("{notes:#}\n")).unwrap();
        fs::write(release.0.join(DESCRIPTION), format!("{:#}\n", description())).unwrap();
        release
    }

    /// Makes these the files of this version.
    pub fn keep(&self) {
        let kept = in_repository(concat!("tests/releases/", env!("CARGO_PKG_VERSION")));
        fs::create_dir_all(&kept).unwrap();
        for name in [DATA, BACKUP, READS, NOTES, DESCRIPTION] {
            // Not a copy, which would keep the backup's private mode.
            fs::write(kept.join(name), fs::read(self.0.join(name)).unwrap()).unwrap();
        }
    }

    pub fn advice(&self) -> String {
        format!("This breaks {}. See docs/compatibility.md.", self.0.display())
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    pub fn notes(&self) -> Value {
        serde_json::from_str(&self.text(NOTES)).unwrap()
    }

    pub fn description(&self) -> Value {
        serde_json::from_str(&self.text(DESCRIPTION)).unwrap()
    }

    pub fn reads(&self) -> Vec<Read> {
        self.text(READS).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn backup(&self) -> PathBuf {
        self.0.join(BACKUP)
    }

    /// The files become this user's and get today's times, so that no workspace counts as idle.
    pub fn unpack_over(&self, data_dir: &Path) {
        fs::remove_dir_all(data_dir).unwrap();
        fs::create_dir(data_dir).unwrap();
        tar(data_dir, &self.0.join(DATA), &["-x", "--no-same-owner", "--same-permissions", "--touch"]);
        // A session is not given root's files that have several names, as they could be the host's.
        for entry in walkdir::WalkDir::new(data_dir).into_iter().map(Result::unwrap) {
            let metadata = entry.metadata().unwrap();
            if metadata.is_file() && metadata.nlink() > 1 && metadata.uid() == 0 {
                lchown(entry.path(), Some(SESSION_UID), Some(SESSION_UID)).unwrap();
            }
        }
    }

    /// The backup's tables, and then its objects without the line of its digest.
    fn backup_parts(&self) -> (String, Vec<u8>) {
        let mut bytes = fs::read(self.backup()).unwrap();
        let starts = |key: &'static [u8]| move |window: &[u8]| window.starts_with(key);
        bytes.truncate(bytes.windows(16).rposition(starts(br#"{"sha256":"#)).unwrap());
        let objects = bytes.split_off(bytes.windows(16).position(starts(b"\n{\"object\":")).unwrap());
        (String::from_utf8(bytes).unwrap(), objects)
    }

    pub fn empty_tables(&self) -> Vec<String> {
        let (tables, _) = self.backup_parts();
        let lines: Vec<Value> = tables.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let lacks_rows = |index: &usize| lines.get(index + 1).is_none_or(|next| next.get("row").is_none());
        let name = |index: usize| lines[index]["table"]["name"].as_str().map(str::to_owned);
        (0..lines.len()).filter(lacks_rows).filter_map(name).collect()
    }

    /// A copy of the backup in which the environment's build, which runs nowhere else, was made in `data_dir`.
    pub async fn backup_moved_to(&self, data_dir: &Path) -> PathBuf {
        terret(data_dir, &["restore", "--check", self.backup().to_str().unwrap()], &[]).await.ok();
        let parent = data_dir.parent().unwrap().canonicalize().unwrap();
        let (old, new) = (self.notes()["data_dir"].take(), parent.join(data_dir.file_name().unwrap()));
        let mount = |directory: &str| format!(r#"\"mount\":\"{directory}"#);
        let (tables, objects) = self.backup_parts();
        let tables = tables.replace(&mount(old.as_str().unwrap()), &mount(new.to_str().unwrap()));
        let body = [tables.into_bytes(), objects].concat();
        let digest = format!("{}\n", json!({ "sha256": sha256_hex(&body) }));
        fs::write(parent.join(BACKUP), [body, digest.into_bytes()].concat()).unwrap();
        parent.join(BACKUP)
    }
}
