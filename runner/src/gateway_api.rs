//! What a runner asks of the gateway. It has no other way to a tenant's data.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, Response};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use terret_protocol::error::ErrorEnvelope;
use terret_protocol::link::{MAX_MESSAGE_BYTES, VERSION, VERSION_HEADER};
use terret_protocol::secret::Secret;
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Error};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};
use url::{Host, Url};

pub type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

/// No request has a time limit, since a transfer can be gigabytes. Callers give up when their task does.
pub struct GatewayApi {
    /// Without a slash at its end.
    url: String,
    token: Secret,
    tls: Arc<ClientConfig>,
    http: reqwest::Client,
}

impl GatewayApi {
    /// `roots` take the place of the system's certificates.
    pub fn new(url: &str, roots: Option<RootCertStore>, token: Secret) -> anyhow::Result<Self> {
        let url = safe_url(url).context("cannot use the gateway's URL")?;
        let provider = CryptoProvider::get_default().context("no cryptography is installed")?;
        let tls =
            ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let tls = match (url.scheme(), roots) {
            ("https", Some(roots)) => tls.with_root_certificates(roots),
            ("https", None) => {
                tls.with_platform_verifier().context("cannot load the system's certificates")?
            }
            (_, Some(_)) => bail!("--gateway-ca is for a gateway whose URL starts with https://"),
            (_, None) => tls.with_root_certificates(RootCertStore::empty()),
        };
        let tls = tls.with_no_client_auth();
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let http = http.tls_backend_preconfigured(tls.clone()).build()?;
        Ok(Self { url: url.as_str().trim_end_matches('/').to_owned(), token, tls: Arc::new(tls), http })
    }

    pub(crate) async fn dial(&self, route: &str) -> anyhow::Result<Socket> {
        let request =
            ClientRequestBuilder::new(format!("{}{route}", self.url.replacen("http", "ws", 1)).parse()?)
                .with_header("authorization", format!("Bearer {}", self.token.expose()))
                .with_header(VERSION_HEADER, VERSION);
        let limit = Some(MAX_MESSAGE_BYTES);
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        let tls = Connector::Rustls(self.tls.clone());
        let dialled =
            tokio_tungstenite::connect_async_tls_with_config(request, Some(config), true, Some(tls));
        Ok(dialled.await.map_err(explain)?.0)
    }

    /// A request for one of the routes in [`terret_protocol::internal`].
    pub(crate) fn request(&self, method: Method, route: &str, id: &str) -> RequestBuilder {
        let url = format!("{}{}", self.url, route.replace("{id}", id));
        let request = self.http.request(method, url).bearer_auth(self.token.expose());
        match terret_telemetry::traceparent() {
            Some(parent) => request.header(terret_telemetry::TRACEPARENT, parent),
            None => request,
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str, id: &str) -> reqwest::Result<T> {
        send(self.request(Method::GET, route, id)).await?.json().await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        id: &str,
        body: &(impl Serialize + ?Sized),
    ) -> reqwest::Result<T> {
        send(self.request(Method::POST, route, id).json(body)).await?.json().await
    }
}

pub async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    request.send().await?.error_for_status()
}

fn safe_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("it must be like https://HOST:PORT")?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    ensure!(!has_login && url.query().or(url.fragment()).is_none(), "it must be just https://HOST:PORT");
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    ensure!(
        url.scheme() == "https" || is_loopback,
        "providers' keys travel on the link, so http:// is for loopback only: \
         start the gateway with --runner-listen, and give its https:// URL"
    );
    Ok(url)
}

fn explain(error: Error) -> anyhow::Error {
    match error {
        Error::Http(answer) if answer.status() == 401 => anyhow!("it refused this TERRET_RUNNER_TOKEN"),
        Error::Http(answer) if answer.status() == 400 => {
            let refusal = answer.body().as_deref().and_then(|body| serde_json::from_slice(body).ok());
            let why = refusal.map(|ErrorEnvelope { error }| error.message).unwrap_or_default();
            anyhow!("it refused this runner, which speaks version {VERSION} of the link. {why}")
        }
        Error::Http(answer) if answer.status() == 404 => {
            anyhow!(
                "runners do not join there: give the gateway's own address, or its --runner-listen if it has one"
            )
        }
        Error::Io(error) => match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => {
                anyhow!("its certificate is not trusted ({why}): check --gateway-ca and the URL's host")
            }
            Some(rustls::Error::InvalidMessage(_)) => anyhow!("it does not speak TLS on that port"),
            _ => error.into(),
        },
        other => other.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::safe_url;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for url in ["http://127.0.0.9:1", "HTTP://LocalHost:1/", "http://[::1]:1", "https://gateway.test:1\r"]
        {
            assert!(safe_url(url).is_ok(), "{url}");
        }
        for url in
            ["http://192.0.2.1", "http://gateway.test", "http://localhost.test", "http://127.0.0.1.test"]
        {
            assert!(safe_url(url).unwrap_err().to_string().contains("loopback only"), "{url}");
        }
        for url in ["", "localhost:1", "ws://localhost", "http://localhost@gateway.test", "https://a.test?b"]
        {
            assert!(safe_url(url).unwrap_err().to_string().contains("https://HOST:PORT"), "{url}");
        }
    }
}
