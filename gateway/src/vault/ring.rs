//! The cipher: one key that seals, and others that only open.

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use terret_protocol::id::TenantId;
use terret_protocol::secret::{Secret, sha256_hex};

use crate::error::{Error, Result};
use crate::store::master_keys::KnownKeys;

/// Names the scheme, so that another can follow.
const VERSION: &str = "v1:";
const NONCE_BYTES: usize = 24;
const FINGERPRINT_DIGITS: usize = 16;

pub struct Key {
    cipher: XChaCha20Poly1305,
    pub fingerprint: String,
}

pub struct Ring {
    pub current: Key,
    pub others: Vec<Key>,
}

impl Key {
    pub fn new(secret: &Secret) -> anyhow::Result<Self> {
        let bytes = hex::decode(secret.expose()).unwrap_or_default();
        let cipher = XChaCha20Poly1305::new_from_slice(&bytes)
            .ok()
            .context("a master key must be 64 hexadecimal digits, as `openssl rand -hex 32` prints")?;
        let fingerprint = sha256_hex(&bytes)[..FINGERPRINT_DIGITS].to_owned();
        Ok(Self { cipher, fingerprint })
    }

    /// The tenant is authenticated with it, so a row that is copied to another tenant does not open.
    pub fn seal(&self, tenant: &TenantId, secret: &Secret) -> Result<String> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let payload = Payload { msg: secret.expose().as_bytes(), aad: tenant.as_str().as_bytes() };
        let sealed = self.cipher.encrypt(&nonce.into(), payload).map_err(Error::internal)?;
        Ok(format!("{VERSION}{}", BASE64_STANDARD.encode([&nonce[..], &sealed].concat())))
    }

    pub fn open(&self, tenant: &TenantId, sealed: &str) -> Option<Secret> {
        let bytes = BASE64_STANDARD.decode(sealed.strip_prefix(VERSION)?).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let payload = Payload { msg, aad: tenant.as_str().as_bytes() };
        String::from_utf8(self.cipher.decrypt(&XNonce::from(*nonce), payload).ok()?).ok().map(Secret::from)
    }
}

impl Ring {
    pub fn new(current: &Secret, others: &[Secret]) -> anyhow::Result<Self> {
        let current = Key::new(current)?;
        let mut others = others.iter().map(Key::new).collect::<anyhow::Result<Vec<_>>>()?;
        others.retain(|other| other.fingerprint != current.fingerprint);
        Ok(Self { current, others })
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        [&self.current].into_iter().chain(&self.others)
    }

    pub fn open(&self, tenant: &TenantId, sealed: &str) -> Option<Secret> {
        self.keys().find_map(|key| key.open(tenant, sealed))
    }

    pub fn others_fingerprints(&self) -> Vec<&str> {
        self.others.iter().map(|key| key.fingerprint.as_str()).collect()
    }

    /// Fails unless it opens everything. Where nothing is sealed yet, it must still share a key with other gateways.
    pub fn check(&self, known: &KnownKeys) -> anyhow::Result<()> {
        let lacks = |fingerprint: &&String| self.keys().all(|key| key.fingerprint != **fingerprint);
        let unshared = known.uses.keys().next().filter(|_| known.uses.keys().all(|known| lacks(&known)));
        match known.in_use().find(lacks).or(unshared) {
            None => Ok(()),
            Some(missing) => anyhow::bail!(
                "the database needs the master key with fingerprint {missing}: set TERRET_MASTER_KEY to it, \
                 or add it to TERRET_OTHER_MASTER_KEYS. If it is lost, see `terret master-key forget`"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_and_in_its_tenant() {
        let ([first, second], tenant) = (["", ""].map(Secret::generate), TenantId::generate());
        let sealed = Key::new(&first).unwrap().seal(&tenant, &"value".into()).unwrap();
        let shouted = first.expose().to_uppercase().into();
        let both = Ring::new(&second, &[shouted]).unwrap();
        assert_eq!(both.open(&tenant, &sealed), Some("value".into()));
        assert_eq!(both.others[0].fingerprint, Key::new(&first).unwrap().fingerprint);
        assert_eq!(both.open(&TenantId::generate(), &sealed), None);
        assert_eq!(Ring::new(&second, &[]).unwrap().open(&tenant, &sealed), None);
    }
}
