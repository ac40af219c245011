use rustix::process::Signal;
use tempfile::TempDir;

use super::program;
use crate::network::{is_listening, reserve_port};
use crate::{Process, scratch_dir};

pub struct Nginx {
    pub port: u16,
    pub process: Process,
    _directory: TempDir,
}

impl Nginx {
    /// `http` goes in the `http` block, and `location` applies to every path.
    pub async fn start(http: &str, location: &str) -> Self {
        let (port, directory, mut server) = (reserve_port(), scratch_dir(), program("TERRET_TEST_NGINX"));
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let configuration = format!(
            "daemon off; master_process off; pid pid; events {{}}
             http {{ access_log off; {temp_paths} {http} server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }} }}"
        );
        std::fs::write(directory.path().join("nginx.conf"), configuration).unwrap();
        server.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory.path());
        let mut process = Process::start(server, Signal::KILL);
        process.until("nginx", async || is_listening(port).await).await;
        Self { port, process, _directory: directory }
    }

    /// Takes the servers in turn, request by request, and passes over one that refuses the connection.
    pub async fn round_robin(ports: impl Iterator<Item = u16>) -> Self {
        let servers: String = ports.map(|port| format!("server 127.0.0.1:{port} max_fails=0;")).collect();
        let http = format!(
            "upstream gateways {{ {servers} }} map $http_upgrade $upgrade_or_close {{ default upgrade; '' close; }}"
        );
        let location = "proxy_pass http://gateways; proxy_http_version 1.1; proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrade_or_close;
            proxy_buffering off; proxy_read_timeout 3h; client_max_body_size 0;";
        Self::start(&http, location).await
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}
