use rustix::process::Signal;

use super::{PASSWORD, Variables, program};
use crate::Process;
use crate::network::{is_listening, reserve_port};

/// It saves nothing, so a restart empties it.
pub struct Redis {
    pub url: String,
    pub process: Process,
    port: u16,
}

impl Redis {
    pub async fn start() -> Self {
        let (port, mut server) = (reserve_port(), program("TERRET_TEST_REDIS"));
        server.args([
            "--bind",
            "127.0.0.1",
            "--port",
            &port.to_string(),
            "--requirepass",
            PASSWORD,
            "--save",
            "",
        ]);
        let url = format!("redis://:{PASSWORD}@127.0.0.1:{port}");
        let mut redis = Self { url, process: Process::start(server, Signal::KILL), port };
        redis.until_ready().await;
        redis
    }

    pub async fn stop(&mut self) {
        self.process.kill().await;
    }

    pub async fn start_again(&mut self) {
        self.process.start_again();
        self.until_ready().await;
    }

    pub fn variables(&self) -> Variables {
        vec![("TERRET_REDIS_URL", self.url.clone())]
    }

    async fn until_ready(&mut self) {
        self.process.until("Redis", async || is_listening(self.port).await).await;
    }
}
