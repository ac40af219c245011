//! `git http-backend` on loopback, with one repository under several names.
//!
//! `app.git` demands a token, `public.git` none, and `slow.git` also waits to be released. `app` redirects to
//! `app.git`, and `away.git` to the same server on another port.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;
use terret_testkit::{isolate_network, scratch_dir, within_patience};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{plain, sh};

pub const TOKEN: &str = "git-token-that-no-agent-may-see";
pub const READ_ONLY_TOKEN: &str = "git-token-that-cannot-push";

const HISTORY: &str = r#"
    git init -q -b main work && cd work
    echo first > version && git add . && git commit -qm first && git tag -am v1 v1
    echo second > version && git commit -qam second
    git checkout -qb topic && echo topic > version && git commit -qam topic && git checkout -q main
    mkdir src node_modules && seq 1 40 > src/numbers.txt && printf 'a\0b' > logo.bin && echo old > old.txt
    printf '*.log\n/build/\n' > .gitignore && echo '*.bat text eol=crlf' > .gitattributes && echo one > run.bat
    echo kept > tracked.log && echo vendored > node_modules/tracked.js && echo third > version
    git add -f . && git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),module" && git commit -qm third
    cd .. && git clone -q --bare work app.git && git init -q --bare empty.git
    ln -s app.git public.git && ln -s app.git slow.git
"#;

#[derive(Clone)]
pub struct GitServer(Arc<Shared>);

struct Shared {
    root: TempDir,
    origins: [String; 2],
    /// Each as `HOST PATH`.
    requests: Mutex<Vec<String>>,
    waiting: Notify,
    released: CancellationToken,
}

pub fn encoded(token: &str) -> String {
    BASE64_STANDARD.encode(format!("x-access-token:{token}"))
}

impl GitServer {
    pub async fn start() -> Self {
        isolate_network();
        let root = scratch_dir();
        sh(root.path(), HISTORY);
        let listeners = [TcpListener::bind("127.0.0.1:0").await, TcpListener::bind("127.0.0.1:0").await]
            .map(Result::unwrap);
        let origins =
            listeners.each_ref().map(|listener| format!("http://{}", listener.local_addr().unwrap()));
        let (requests, waiting, released) = Default::default();
        let shared = Arc::new(Shared { root, origins, requests, waiting, released });
        for listener in listeners {
            tokio::spawn(
                axum::serve(listener, Router::new().fallback(serve).with_state(shared.clone())).into_future(),
            );
        }
        Self(shared)
    }

    pub fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.0.origins[0])
    }

    /// Runs a script in the bare repository.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.0.root.path().join("app.git"), script)
    }

    /// A new clone, on that branch.
    pub fn checkout(&self, branch: &str) -> PathBuf {
        let directory = tempfile::tempdir_in(&self.0.root).unwrap().keep();
        sh(&directory, &format!("git clone -q -b {branch} ../app.git ."));
        directory
    }

    pub fn requests(&self) -> Vec<String> {
        self.0.requests.lock().unwrap().clone()
    }

    pub async fn until_asked_for_slow(&self) {
        within_patience("a request for slow.git", self.0.waiting.notified()).await;
    }

    pub fn release_slow(&self) {
        self.0.released.cancel();
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let header = |name: &str| parts.headers.get(name).map_or("", |value| value.to_str().unwrap());
    let (path, query) = (parts.uri.path(), parts.uri.query().unwrap_or_default());
    shared.requests.lock().unwrap().push(format!("{} {path}", header("host")));
    let (name, rest) = path[1..].split_once('/').unwrap();
    let has = |token| header("authorization") == format!("Basic {}", encoded(token));
    let pushes = parts.uri.to_string().contains("git-receive-pack");
    match name {
        "app" => return Redirect::permanent(&format!("/app.git/{rest}?{query}")).into_response(),
        "away.git" => {
            return Redirect::permanent(&format!("{}/app.git/{rest}?{query}", shared.origins[1]))
                .into_response();
        }
        "page" => return "A web page.".into_response(),
        "public.git" => {}
        _ if has(TOKEN) || has(READ_ONLY_TOKEN) && !pushes => {}
        // As a careless server would.
        _ => {
            let sent = header("authorization");
            let login = BASE64_STANDARD.decode(sent.trim_start_matches("Basic ")).unwrap_or_default();
            let words = format!("Denied: {sent} ({})", String::from_utf8_lossy(&login));
            return (StatusCode::UNAUTHORIZED, words).into_response();
        }
    }
    if name == "slow.git" {
        shared.waiting.notify_one();
        shared.released.cancelled().await;
    }

    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let mut backend = tokio::process::Command::from(plain("git"));
    backend.arg("http-backend").env("GIT_PROJECT_ROOT", shared.root.path()).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "test"),
        ("REQUEST_METHOD", parts.method.as_str()),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut backend =
        backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdin = backend.stdin.take().unwrap();
    let (_, output) = tokio::join!(async move { stdin.write_all(&body).await }, backend.wait_with_output());
    from_cgi(&output.unwrap().stdout)
}

fn from_cgi(output: &[u8]) -> Response {
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let headers = str::from_utf8(&output[..end]).unwrap().lines().map(|line| line.split_once(": ").unwrap());
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(output[end + 4..].to_vec().into()).unwrap()
}
