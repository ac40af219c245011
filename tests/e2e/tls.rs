//! Roles as separate processes: runners that join over TLS, and a console that drains.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;
use terret_scripted_model::ScriptedModel;
use terret_testkit::{
    API_KEY, Answer, Api, Beacon, Process, RUNNER_TOKEN, Stack, command, eventually, is_listening,
    reserve_port, scratch_dir, text,
};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::support::download;

const NEW_CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
const FOR_A_SERVER: &str = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";

struct Site {
    api: Api,
    port: u16,
    tls_port: u16,
    variables: BTreeMap<String, String>,
    directory: TempDir,
    _model: ScriptedModel,
}

impl Site {
    async fn new() -> Self {
        let (port, tls_port, directory) = (reserve_port(), reserve_port(), scratch_dir());
        let (_model, variables) = Stack::builder().prepare(directory.path()).await;
        let api = Api::new(&format!("http://127.0.0.1:{port}"), API_KEY, Some("stand-in"));
        let site = Self { api, port, tls_port, variables, directory, _model };
        site.certify("ca", "");
        site.certify("gateway", &format!("{FOR_A_SERVER} -CA ca.crt -CAkey ca.key"));
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Only its owner can read the key, so a gateway that is root must do so before it gives that up.
    fn certify(&self, name: &str, options: &str) {
        self.openssl(&format!(
            "{NEW_CERTIFICATE} -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        ));
    }

    fn openssl(&self, args: &str) {
        let output =
            Command::new("openssl").args(args.split_whitespace()).current_dir(&self.directory).output();
        let output = output.expect("these tests need openssl");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn role(&self, args: &str) -> Command {
        let mut role = command();
        role.args(args.split_whitespace()).arg("--log-format=json").current_dir(&self.directory);
        role.envs(&self.variables)
            .env("TERRET_RUNNER_TOKEN", RUNNER_TOKEN)
            .env("TERRET_DATA_DIR", self.path("data"));
        role
    }

    fn gateway(&self, args: &str) -> Command {
        self.role(&format!(
            "gateway --listen=127.0.0.1:{} --runner-listen=127.0.0.1:{} {args}",
            self.port, self.tls_port
        ))
    }

    async fn start_gateway(&self, name: &str) -> Process {
        let gateway = self.gateway(&format!("--tls-cert={name}.crt --tls-key={name}.key"));
        let mut gateway = Process::start(gateway, Signal::KILL);
        gateway.until("the gateway", async || is_listening(self.tls_port).await).await;
        self.api.get("/healthz").await.ok();
        gateway
    }

    fn runner(&self, ca: &str) -> Command {
        self.role(&format!("runner --gateway-url=https://127.0.0.1:{} --gateway-ca={ca}", self.tls_port))
    }

    async fn join(&self, ca: &str) -> Process {
        let mut runner = Process::start(self.runner(ca), Signal::INT);
        runner.until("the runner", async || self.api.get("/readyz").await.status == 200).await;
        self.api.until_bases_settle().await;
        runner
    }
}

async fn until_closed(port: u16) {
    eventually("a port to close", async || (!is_listening(port).await).then_some(())).await;
}

#[tokio::test]
async fn a_runner_joins_past_stalled_handshakes_and_its_files_travel_over_tls() {
    let site = Site::new().await;
    for name in ["ca.crt", "gateway.crt", "gateway.key"] {
        let pem = fs::read_to_string(site.path(name)).unwrap();
        fs::write(site.path(name), format!("\u{feff}{}", pem.replace('\n', "\r\n"))).unwrap();
    }
    let mut gateway = site.start_gateway("gateway").await;
    // Taken in turn, these would outlast the test's patience.
    let mut stalled = Vec::new();
    for _ in 0..30 {
        stalled.push(TcpStream::connect(("127.0.0.1", site.tls_port)).await.unwrap());
        stalled.last_mut().unwrap().write_all(&[0x16, 3, 1]).await.unwrap();
    }
    let _runner = site.join("ca.crt").await;

    let response = site.api.complete("[[sh:echo sealed > a.txt]]").await;
    assert_eq!(download(&site.api, &response, "a.txt").await, "sealed\n");
    site.api.with_key(RUNNER_TOKEN).get("/internal/link").await.refused(404, "terret_endpoint_not_found");

    let ca = reqwest::Certificate::from_pem(&fs::read(site.path("ca.crt")).unwrap()[3..]).unwrap();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build().unwrap();
    let link =
        client.get(format!("https://127.0.0.1:{}/internal/link", site.tls_port)).bearer_auth(RUNNER_TOKEN);
    Answer::to(link.header("terret-link-version", "2")).await.refused(400, "unsupported_protocol_version");
    let public = client.get(format!("https://127.0.0.1:{}/v1/bases", site.tls_port)).bearer_auth(API_KEY);
    assert_eq!(public.send().await.unwrap().status(), 404);
    assert!(gateway.end(Signal::TERM).await.success());
}

#[tokio::test]
async fn a_runner_that_cannot_join_says_why() {
    let site = Site::new().await;
    site.certify("other-ca", "");
    let _gateway = site.start_gateway("gateway").await;
    let mut wrong_token = site.runner("ca.crt");
    wrong_token.env("TERRET_RUNNER_TOKEN", "not-the-token-of-this-gateway");
    let runner = |url: String| site.role(&format!("runner --gateway-ca=ca.crt --gateway-url={url}"));
    for (launch, words) in [
        (site.runner("other-ca.crt"), "its certificate is not trusted"),
        (runner(format!("https://localhost:{}", site.tls_port)), "not valid for name"),
        (wrong_token, "it refused this TERRET_RUNNER_TOKEN"),
        (runner(format!("https://127.0.0.1:{}", site.port)), "it does not speak TLS"),
        (
            site.role(&format!("runner --gateway-url=http://127.0.0.1:{}", site.port)),
            "runners do not join there",
        ),
    ] {
        Process::start(launch, Signal::KILL).logged(words).await;
        assert!(site.api.runners().await.is_empty(), "{words}");
    }
}

#[tokio::test]
async fn unusable_settings_stop_the_start_with_their_cause() {
    let site = Site::new().await;
    site.openssl("x509 -in ca.crt -outform DER -out ca.der");
    site.openssl("pkey -in gateway.key -aes256 -passout pass:secret -out locked.key");
    fs::write(site.path("cut.crt"), &fs::read(site.path("ca.crt")).unwrap()[..200]).unwrap();
    let with_key = |key: &str| site.gateway(&format!("--tls-cert=gateway.crt --tls-key={key}"));
    for (mut launch, words) in [
        (site.gateway("--tls-cert=gateway.crt"), "give all three or none"),
        (with_key("absent.key"), "cannot use absent.key: No such file"),
        (with_key("gateway.crt"), "holds no whole PEM private key"),
        (with_key("locked.key"), "the key is encrypted"),
        (with_key("ca.key"), "not the key of the first certificate"),
        (site.runner("ca.der"), "cannot use ca.der: it must be PEM"),
        (site.runner("ca.key"), "holds no PEM certificate"),
        (site.runner("cut.crt"), "its PEM is damaged"),
        (site.role("runner --gateway-url=http://gateway.test:3001"), "http:// is for loopback only"),
        (
            site.role("runner --gateway-ca=ca.crt --gateway-url=http://127.0.0.1:20"),
            "URL starts with https://",
        ),
    ] {
        let output = launch.output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && complaint.contains(words), "{words}: {complaint}");
    }
}

#[tokio::test]
async fn a_console_finishes_open_requests_after_sigterm_unless_it_is_out_of_time() {
    let (site, beacon) = (Site::new().await, Beacon::new().await);
    // As `deploy/compose` does it: a certificate that vouches for itself.
    site.certify("alone", FOR_A_SERVER);
    let (_gateway, _runner) = (site.start_gateway("alone").await, site.join("alone.crt").await);
    for (seconds, with, finishes) in
        [(600, Signal::TERM, true), (0, Signal::TERM, false), (600, Signal::INT, false)]
    {
        let port = reserve_port();
        let addresses = format!("--listen=127.0.0.1:{port} --gateway-url=http://127.0.0.1:{}", site.port);
        let mut console = Process::start(
            site.role(&format!("console {addresses} --drain-seconds={seconds}")),
            Signal::KILL,
        );
        console.until("the console", async || is_listening(port).await).await;
        let api = Api::new(&format!("http://127.0.0.1:{port}"), API_KEY, Some("stand-in"));
        // A client's idle connection must not hold it up.
        let idle = Api::new(&format!("http://127.0.0.1:{port}"), API_KEY, None);
        idle.get("/healthz").await.ok();
        let answer = tokio::spawn(api.task(format!("[[sh:{}]][[say:Done.]]", beacon.command())).send());
        let command = beacon.called().await;

        if finishes {
            let while_draining = async {
                until_closed(port).await;
                command.release().await;
                answer.await.unwrap().unwrap().json().await.unwrap()
            };
            let (status, response) = tokio::join!(console.end(with), while_draining);
            assert_eq!((status.success(), text(&response)), (true, "Done.".into()));
        } else {
            assert!(console.end(with).await.success());
            assert!(answer.await.unwrap().is_err());
        }
    }
}
