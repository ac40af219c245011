use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{PASSWORD, Variables, program};
use crate::mounts::Mounts;
use crate::network::{is_listening, reserve_port};
use crate::stack::cleared;
use crate::{Process, scratch_dir};

const ACCESS_KEY: &str = "terret-test";
const REGION: &str = "us-east-1";
const BUCKET: &str = "terret";

/// SeaweedFS, with one bucket.
pub struct S3 {
    pub endpoint: String,
    pub process: Process,
    pub(crate) port: u16,
    _directory: TempDir,
}

impl S3 {
    pub async fn start() -> Self {
        let (port, directory, mut server) = (reserve_port(), scratch_dir(), program("TERRET_TEST_WEED"));
        server.args(["server", "-ip=127.0.0.1", "-s3", "-s3.port.iceberg=0", &format!("-s3.port={port}")]);
        server.args(["-master.telemetry=false", "-master.peers=none", "-master.resumeState"]);
        server.args(["-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0"]);
        let other_ports = ["master.port", "volume.port", "filer.port"].into_iter();
        let grpc_ports = ["master", "volume", "filer", "s3"].map(|part| format!("{part}.port.grpc"));
        let flags = other_ports.chain(grpc_ports.iter().map(String::as_str));
        server.args(flags.map(|flag| format!("-{flag}={}", reserve_port())));
        server.arg("-dir").arg(directory.path());
        server.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", PASSWORD);
        // It would make seven volumes.
        server.env("WEED_MASTER_VOLUME_GROWTH_COPY_1", "1");
        // It leaves sockets there, under names that another test's server would take too.
        Mounts::default().bind(directory.path(), Path::new("/tmp")).apply_to(&mut server);

        let (endpoint, process) = (format!("http://127.0.0.1:{port}"), Process::start(server, Signal::KILL));
        let mut s3 = Self { endpoint, process, port, _directory: directory };
        s3.put(BUCKET).await;
        s3.until_ready().await;
        s3
    }

    pub async fn stop(&mut self) {
        self.process.kill().await;
    }

    pub async fn start_again(&mut self) {
        self.process.start_again();
        self.until_ready().await;
    }

    pub fn variables(&self) -> Variables {
        vec![
            ("TERRET_BLOB_URL", format!("s3://{BUCKET}/blobs")),
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", REGION.into()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD.into()),
        ]
    }

    /// It listens well before it can store anything. Then it takes one object, and no other for its first 15 seconds.
    async fn until_ready(&mut self) {
        for object in ["first", "second"] {
            self.put(&format!("{BUCKET}/{object}")).await;
        }
    }

    /// Makes a bucket, or an object in one.
    async fn put(&mut self, path: &str) {
        let mut curl = tokio::process::Command::from(cleared(Path::new("curl")));
        curl.env("PATH", "/usr/local/bin:/usr/bin:/bin").args(["--fail", "--request", "PUT"]);
        curl.args([
            "--aws-sigv4",
            &format!("aws:amz:{REGION}:s3"),
            "--user",
            &format!("{ACCESS_KEY}:{PASSWORD}"),
        ]);
        curl.args([
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &format!("{}/{path}", self.endpoint),
        ]);
        if path != BUCKET {
            curl.args(["--data", "ready"]);
        }
        let stored = async || is_listening(self.port).await && curl.output().await.unwrap().status.success();
        self.process.until("SeaweedFS", stored).await;
    }
}
