//! A server may repeat the credential that it was sent.

use base64::prelude::{BASE64_STANDARD, Engine};
use terret_protocol::secret::Secret;

/// Some hosts take a token as the user's name. A shorter one is ordinary text.
const LEAST_SECRET_NAME_BYTES: usize = 16;

/// `text` without the credential of that `Authorization` header, encoded or not.
pub fn redact(authorization: Option<&Secret>, text: &str) -> String {
    let Some((scheme, token)) = authorization.and_then(|header| header.expose().split_once(' ')) else {
        return text.to_owned();
    };
    let login = BASE64_STANDARD.decode(token).ok().filter(|_| scheme == "Basic").unwrap_or_default();
    let login = String::from_utf8_lossy(&login);
    let (name, password) = login.split_once(':').unwrap_or_default();
    let name = if name.len() < LEAST_SECRET_NAME_BYTES { "" } else { name };
    [token, name, password].into_iter().fold(text.to_owned(), |text, part| Secret::from(part).redact(&text))
}
