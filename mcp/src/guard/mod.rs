//! An HTTP client for URLs that tenants choose.

mod address;
mod policy;
#[cfg(test)]
mod tests;
mod tunnel;

use std::error::Error as _;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, RequestBuilder, Response};
use url::Url;

pub use self::policy::Allowance;
use self::policy::Policy;
use crate::Error;
use crate::limits::MAX_REDIRECTS;

/// Node and Uvicorn close a connection after five idle seconds, and a request that meets that close is lost.
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
const INVALID_URL: Error = Error::Invalid("the URL is not valid");

/// Sends requests only to public addresses and to those that the operator allows.
#[derive(Clone)]
pub struct Guard {
    client: reqwest::Client,
    policy: Policy,
}

pub(crate) struct Outbound {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    /// Headers that stay behind once a redirect leaves the origin of `url`.
    pub credentials: HeaderMap,
    pub body: Option<Bytes>,
}

impl Guard {
    /// A rustls crypto provider has to be installed first.
    pub fn new(allowed: Vec<Allowance>) -> Result<Self, Error> {
        let policy = Policy(allowed.into());
        let client = reqwest::Client::builder()
            .dns_resolver(policy.clone())
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
            .user_agent(concat!("terret/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(|error| {
                tracing::error!(?error, "could not build the HTTP client");
                Error::Invalid("TLS could not be set up; check the system's CA certificates")
            })?;
        Ok(Self { client, policy })
    }

    /// A request that follows no redirect. A literal address is checked now, and a name when it is resolved.
    /// The caller sets the time limit.
    pub fn request(&self, method: Method, url: &str) -> Result<RequestBuilder, Error> {
        let url = Url::parse(url).map_err(|_| INVALID_URL)?;
        self.policy.check(&url)?;
        Ok(self.client.request(method, url))
    }

    /// Why a request failed. The error's own text is not used, since it names the URL.
    pub fn classify(error: reqwest::Error) -> Error {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        match causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            Some(&refusal) => refusal,
            None if error.is_builder() => INVALID_URL,
            None if error.is_connect() => Error::Unreachable,
            None => Error::Interrupted,
        }
    }

    /// Follows the redirects that keep the method, checking each. The caller sets the time limit.
    pub(crate) async fn send(&self, outbound: Outbound) -> Result<Response, Error> {
        let Outbound { method, mut url, headers, mut credentials, body } = outbound;
        for _ in 0..=MAX_REDIRECTS {
            self.policy.check(&url)?;
            let mut request = self.client.request(method.clone(), url.clone());
            request = request.headers(credentials.clone()).headers(headers.clone());
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            let response = request.send().await.map_err(Self::classify)?;
            let Some(next) = redirection(&method, &response) else { return Ok(response) };
            if next.origin() != url.origin() {
                credentials.clear();
            }
            url = next;
        }
        Err(Error::TooManyRedirects)
    }
}

fn redirection(method: &Method, response: &Response) -> Option<Url> {
    let keeps_method = match response.status().as_u16() {
        307 | 308 => true,
        301..=303 => method == Method::GET,
        _ => false,
    };
    let location = response.headers().get(LOCATION).filter(|_| keeps_method)?;
    response.url().join(location.to_str().ok()?).ok()
}
