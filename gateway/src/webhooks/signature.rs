//! The symmetric scheme of Standard Webhooks.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use terret_protocol::secret::Secret;

const PREFIX: &str = "whsec_";

pub fn new_secret() -> Secret {
    format!("{PREFIX}{}", BASE64_STANDARD.encode(rand::random::<[u8; 32]>())).into()
}

/// The value of `webhook-signature`. None for a secret that `new_secret` could not have made.
pub fn sign(secret: &Secret, id: &str, timestamp: i64, body: &str) -> Option<String> {
    let key = BASE64_STANDARD.decode(secret.expose().strip_prefix(PREFIX)?).ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update(format!("{id}.{timestamp}.{body}"));
    Some(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_signs_as_another_implementation_of_hmac_does() {
        let signature =
            sign(&"whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX".into(), "evt_1", 1700000000, r#"{"a":"界"}"#);
        assert_eq!(signature.unwrap(), "v1,LvLVTMvc3+pGZXh4z1UWFoglaNtrPcbcQadn+C3w/N4=");
    }
}
