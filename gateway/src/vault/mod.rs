//! Encrypts secrets for the database.
//!
//! A column that holds sealed values must be in `SEALED_COLUMNS`, which is where a rotation looks.

mod ring;
pub mod rotation;
mod source;

use anyhow::Context;
use parking_lot::RwLock;
use terret_protocol::id::TenantId;
use terret_protocol::secret::Secret;

pub use self::ring::Key;
use self::ring::Ring;
pub use self::source::MasterKeys;
use crate::error::{Error, Result};
use crate::store::Store;

/// A rotation can replace the key's file at any time, so it is read again to seal, and when a value does not open.
pub struct Vault {
    store: Store,
    source: MasterKeys,
    ring: RwLock<Ring>,
}

impl Vault {
    /// Fails unless the keys open everything in the store. A new store takes any key, or has one made.
    pub async fn unlock(store: Store, source: MasterKeys) -> anyhow::Result<Self> {
        if !source.exist()? && store.master_keys().await?.uses.is_empty() {
            source.replace(&Secret::generate(""))?;
        }
        let known = store.master_keys().await?;
        let ring = source.ring().with_context(|| match known.in_use().chain(known.uses.keys()).next() {
            Some(fingerprint) => format!("the database needs the master key with fingerprint {fingerprint}"),
            None => "cannot use the master key".to_owned(),
        })?;
        store.adopt_first_master_key(&ring.current.fingerprint).await?;
        ring.check(&store.master_keys().await?)?;
        store.note_master_key(&ring.current.fingerprint, 0).await?;
        Ok(Self { store, source, ring: RwLock::new(ring) })
    }

    pub async fn seal(&self, tenant: &TenantId, secret: &Secret) -> Result<String> {
        let key = self.source.ring().map_err(|error| Error::internal(format!("{error:#}")))?.current;
        self.store.note_master_key(&key.fingerprint, 1).await?;
        key.seal(tenant, secret)
    }

    pub fn open(&self, tenant: &TenantId, sealed: &str) -> Option<Secret> {
        let opened = self.ring.read().open(tenant, sealed);
        opened.or_else(|| {
            let ring = self.source.ring().ok()?;
            let opened = ring.open(tenant, sealed)?;
            *self.ring.write() = ring;
            Some(opened)
        })
    }
}
