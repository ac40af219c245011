//! Git's smart HTTP protocol, relayed from loopback to one repository with its credential added.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{
    ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, USER_AGENT,
};
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use terret_mcp::Guard;
use terret_protocol::git::Origin;
use terret_protocol::secret::Secret;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Result;

const DISCOVERY: &str = "/info/refs";
const MAX_REDIRECTS: usize = 3;
const MAX_REFUSAL_BYTES: usize = 8 << 10;
const FORWARDED: [HeaderName; 6] = [
    ACCEPT,
    CONTENT_ENCODING,
    CONTENT_LENGTH,
    CONTENT_TYPE,
    USER_AGENT,
    HeaderName::from_static("git-protocol"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    Fetch,
    Push,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::Fetch => "git-upload-pack",
            Self::Push => "git-receive-pack",
        }
    }
}

/// It serves until it is dropped.
pub struct Proxy {
    pub url: String,
    relay: Arc<Relay>,
    _serving: DropGuard,
}

struct Relay {
    guard: Guard,
    /// The `Authorization` that git must send. Every session on the host can reach the port.
    pass: Secret,
    authorization: Option<Secret>,
    services: &'static [Service],
    /// Without a slash at its end.
    upstream: Mutex<String>,
    fault: Mutex<Option<String>>,
}

impl Proxy {
    pub async fn start(
        guard: &Guard,
        origin: &Origin,
        services: &'static [Service],
    ) -> std::io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let relay = Arc::new(Relay {
            guard: guard.clone(),
            pass: Secret::generate("Bearer "),
            authorization: origin.authorization.clone(),
            services,
            upstream: origin.repository.url.trim_end_matches('/').to_owned().into(),
            fault: Mutex::default(),
        });
        let (router, over) =
            (Router::new().fallback(serve).with_state(relay.clone()), CancellationToken::new());
        tokio::spawn(
            axum::serve(listener, router)
                .with_graceful_shutdown(over.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self { url, relay, _serving: over.drop_guard() })
    }

    pub fn header(&self) -> String {
        format!("Authorization: {}", self.relay.pass.expose())
    }

    /// Why the last request failed, which git is not told. It is not redacted.
    pub fn take_fault(&self) -> Option<String> {
        self.relay.fault.lock().take()
    }
}

async fn serve(State(relay): State<Arc<Relay>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let given = parts.headers.get(AUTHORIZATION).and_then(|header| header.to_str().ok()).map(Secret::from);
    let route = parts.uri.path_and_query().map_or("", |route| route.as_str());
    let is_allowed = relay.services.iter().any(|service| match parts.method {
        Method::GET => route == format!("{DISCOVERY}?service={}", service.name()),
        Method::POST => route == format!("/{}", service.name()),
        _ => false,
    });
    if given.as_ref() != Some(&relay.pass) || !is_allowed {
        return StatusCode::FORBIDDEN.into_response();
    }
    let answer = match parts.method {
        Method::GET => relay.discover(route, &parts.headers).await,
        _ => relay.send(route, &parts.headers, Some(body)).await,
    };
    let passed = match answer {
        Ok(answer) => pass_on(answer).await,
        Err(fault) => Err(fault),
    };
    passed.unwrap_or_else(|fault| {
        *relay.fault.lock() = Some(fault);
        StatusCode::BAD_GATEWAY.into_response()
    })
}

impl Relay {
    async fn send(&self, route: &str, headers: &HeaderMap, body: Option<Body>) -> Result<reqwest::Response> {
        let url = format!("{}{route}", self.upstream.lock());
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = self.guard.request(method, &url).map_err(|error| error.to_string())?;
        for (name, value) in headers.iter().filter(|(name, _)| FORWARDED.contains(name)) {
            request = request.header(name, value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization.expose());
        }
        if let Some(body) = body {
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        request.send().await.map_err(|error| Guard::classify(error).to_string())
    }

    /// Hosts redirect this request to add `.git`, or for a repository that was renamed.
    async fn discover(&self, route: &str, headers: &HeaderMap) -> Result<reqwest::Response> {
        for _ in 0..=MAX_REDIRECTS {
            let answer = self.send(route, headers, None).await?;
            if !answer.status().is_redirection() {
                return Ok(answer);
            }
            let location = answer.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            let next = location.and_then(|location| answer.url().join(location).ok());
            let next = next.filter(|next| next.origin() == answer.url().origin());
            let moved = next.as_ref().and_then(|next| next.as_str().strip_suffix(route));
            *self.upstream.lock() =
                moved.ok_or("the server redirected elsewhere, which is not followed")?.to_owned();
        }
        Err(format!("the server redirected more than {MAX_REDIRECTS} times"))
    }
}

/// Only the smart protocol gets through: in the dumb one, a server can name further URLs for git to read.
async fn pass_on(mut answer: reqwest::Response) -> Result<Response> {
    let kind =
        answer.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default().to_owned();
    match answer.status() {
        StatusCode::OK if kind.starts_with("application/x-git-") => {
            Ok(([(CONTENT_TYPE, kind)], Body::from_stream(answer.bytes_stream())).into_response())
        }
        StatusCode::OK => Err("the server does not speak git's smart HTTP protocol at that URL".into()),
        status => {
            let mut words = Vec::new();
            while kind.starts_with("text/plain")
                && words.len() < MAX_REFUSAL_BYTES
                && let Ok(Some(chunk)) = answer.chunk().await
            {
                words.extend(chunk);
            }
            Err(format!("the server answered {status}. {}", String::from_utf8_lossy(&words)))
        }
    }
}

#[cfg(test)]
mod tests {
    use terret_protocol::git::Repository;

    use super::*;

    #[tokio::test]
    async fn only_its_own_git_gets_through_and_only_to_fetch() {
        #[expect(deprecated, reason = "it is the provider that Terret uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/a.git", server.local_addr().unwrap());
        let anything = Router::new().fallback(async || [(CONTENT_TYPE, "application/x-git-anything")]);
        tokio::spawn(axum::serve(server, anything).into_future());
        let repository = Repository { url, reference: None, credential: None, cloned: None };
        let guard = Guard::new(vec!["127.0.0.1".parse().unwrap()]).unwrap();
        let proxy = Proxy::start(&guard, &Origin { repository, authorization: None }, &[Service::Fetch])
            .await
            .unwrap();

        let pass = proxy.relay.pass.expose();
        for (method, route, pass, status) in [
            (Method::GET, "/info/refs?service=git-upload-pack", pass, 200),
            (Method::POST, "/git-upload-pack", pass, 200),
            (Method::POST, "/git-upload-pack", "Bearer another", 403),
            (Method::GET, "/info/refs?service=git-receive-pack", pass, 403),
            (Method::POST, "/git-receive-pack", pass, 403),
            (Method::GET, "/HEAD", pass, 403),
        ] {
            let request = guard.request(method, &format!("{}{route}", proxy.url)).unwrap();
            assert_eq!(request.header(AUTHORIZATION, pass).send().await.unwrap().status(), status, "{route}");
        }
    }
}
