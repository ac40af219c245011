//! The web app, from the files that `build.rs` embedded.

use axum::extract::Request;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

include!(concat!(env!("OUT_DIR"), "/app.rs"));

const APP_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; \
    img-src 'self' data:; connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

/// The page that becomes an agent's HTML: it may run its own scripts, but has no origin and loads nothing.
const FRAME: &str = "/frame.html";
const FRAME_POLICY: &str = "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; \
    style-src 'unsafe-inline'; img-src data: blob:; font-src data:; media-src data: blob:; form-action 'none'; \
    frame-ancestors 'self'";

/// Names here hold a hash of the content.
const ASSETS: &str = "/assets/";

/// None leaves the request to the gateway.
pub fn answer(request: &Request) -> Option<Response> {
    let path = request.uri().path();
    let accept = request.headers().get(ACCEPT).and_then(|accept| accept.to_str().ok());
    let is_browser = accept.is_some_and(|accept| accept.contains("text/html"));
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return None;
    }
    if is_api(path) {
        // A share's link is JSON for a program, and people open it too.
        let share = path
            .strip_prefix("/v1/shares/")
            .filter(|id| is_browser && MISSING.is_none() && !id.contains('/'));
        return share.map(|id| Redirect::to(&format!("/share/{id}")).into_response());
    }
    // A client that left `/v1` out of its URL should get the API's error, not a page.
    let is_page = matches!(path, "/" | "/docs")
        || path.starts_with("/share/")
        || is_browser && !path.starts_with(ASSETS);
    file(path).or_else(|| is_page.then(|| file("/index.html").unwrap_or_else(explanation)))
}

fn is_api(path: &str) -> bool {
    let segments: Vec<_> = path.split('/').skip(1).take(2).collect();
    matches!(segments[..], ["v1" | "api" | "openapi.json" | "healthz" | "readyz" | "metrics", ..] | [_, "v1"])
}

fn file(path: &str) -> Option<Response> {
    let (_, content) = FILES.iter().find(|(name, _)| *name == path)?;
    let kind = mime_guess::from_path(path).first_or_octet_stream();
    let headers = [
        (CONTENT_TYPE, kind.as_ref()),
        (CONTENT_SECURITY_POLICY, if path == FRAME { FRAME_POLICY } else { APP_POLICY }),
        (
            CACHE_CONTROL,
            if path.starts_with(ASSETS) { "public, max-age=31536000, immutable" } else { "no-cache" },
        ),
        // A share link's address is its credential.
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Some((headers, *content).into_response())
}

fn explanation() -> Response {
    let text = format!(
        "This Terret was built without its web console: {}.\n\nThe API works, and /openapi.json describes it. \
         To get the console, install Node.js and build Terret again with TERRET_BUILD_CONSOLE=require.\n",
        MISSING.unwrap_or("its page is missing")
    );
    (StatusCode::NOT_IMPLEMENTED, [(CACHE_CONTROL, "no-store")], text).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_take_only_what_is_not_for_the_api() {
        let (browser, program) = ("text/html,*/*;q=0.8", "*/*");
        for (method, path, accept, is_page) in [
            ("GET", "/", program, true),
            ("HEAD", "/docs", program, true),
            ("GET", "/share/abc", program, true),
            ("GET", "/tasks/sess_1/files?file=1", browser, true),
            ("GET", "/models", program, false),
            ("POST", "/", browser, false),
            ("GET", "/assets/gone.js", browser, false),
            ("GET", "/v1/shares/abc", browser, MISSING.is_none()),
            ("GET", "/v1/shares/abc", program, false),
            ("GET", "/v1/shares/abc/files/f/content", browser, false),
            ("GET", "/v1", browser, false),
            ("GET", "/v1/nothing", browser, false),
            ("GET", "/codex/v1/models", browser, false),
            ("GET", "/api/harness/codex/v1/models", browser, false),
            ("GET", "/openapi.json", browser, false),
            ("GET", "/healthz", browser, false),
            ("GET", "/readyz", browser, false),
            ("GET", "/metrics", browser, false),
        ] {
            let request = Request::builder().method(method).uri(path).header(ACCEPT, accept);
            assert_eq!(
                answer(&request.body(Default::default()).unwrap()).is_some(),
                is_page,
                "{method} {path}"
            );
        }
    }
}
