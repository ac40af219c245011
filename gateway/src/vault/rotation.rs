//! Moves every sealed value to the current master key, beside running gateways.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use terret_protocol::secret::Secret;

use super::MasterKeys;
use super::ring::Ring;
use crate::store::Store;
use crate::store::master_keys::{SEALED_COLUMNS, Sealed};

/// For a request that has sealed or copied a value under the old key to store it.
const SETTLING: Duration = Duration::from_secs(2);
const MAX_PASSES: usize = 10;

pub struct Rotation {
    /// Of the key that everything is now sealed under.
    pub fingerprint: String,
    /// Rows that were sealed anew.
    pub resealed: u64,
}

/// A key in a file is replaced by a new one first. One in the settings is the new one already.
pub async fn rotate(database_url: &str, source: &MasterKeys) -> Result<Rotation> {
    let store = Store::open(database_url).await.context("cannot open the database")?;
    let known = store.master_keys().await?;
    source.ring()?.check(&known)?;
    if source.current.is_none() {
        source.replace(&Secret::generate(""))?;
    }
    let ring = source.ring()?;
    let fingerprint = ring.current.fingerprint.clone();
    ensure!(
        source.current.is_none() || known.uses.contains_key(&fingerprint),
        "no gateway has started with this TERRET_MASTER_KEY, so none could open what it seals: restart them with it first"
    );
    store.note_master_key(&fingerprint, 0).await?;

    let mut resealed = reseal_all(&store, &ring).await?;
    for _ in 0..MAX_PASSES {
        let before = store.master_keys().await?;
        tokio::time::sleep(SETTLING).await;
        let late = reseal_all(&store, &ring).await?;
        resealed += late;
        if late == 0 && store.retire_master_keys(&before, &ring.others_fingerprints()).await? {
            return Ok(Rotation { fingerprint, resealed });
        }
    }
    anyhow::bail!("a gateway still seals under an old key: restart it with the new one, and run this again")
}

/// Lets gateways start without a key that is lost. What it sealed stays unreadable.
pub async fn forget(database_url: &str, fingerprint: &str) -> Result<()> {
    let store = Store::open(database_url).await.context("cannot open the database")?;
    let was_known = store.forget_master_key(&fingerprint.trim().to_ascii_lowercase()).await?;
    ensure!(was_known, "the database needs no master key with that fingerprint");
    Ok(())
}

async fn reseal_all(store: &Store, ring: &Ring) -> Result<u64> {
    let mut count = 0;
    for column in SEALED_COLUMNS {
        let mut page = store.sealed_of_any_tenant(column, None).await?;
        while !page.is_empty() {
            for row in &page {
                let text = resealed(ring, row)?;
                if text != row.text {
                    store.note_master_key(&ring.current.fingerprint, 1).await?;
                    // If someone has changed it meanwhile, the count brings another pass.
                    store.replace_sealed(column, row, &text).await?;
                    count += 1;
                }
            }
            page = store.sealed_of_any_tenant(column, page.last()).await?;
        }
    }
    Ok(count)
}

/// The text is one sealed value, or JSON in which some strings are.
fn resealed(ring: &Ring, Sealed { tenant, text, .. }: &Sealed) -> Result<String> {
    let piece = |piece: &str| match ring.others.iter().find_map(|key| key.open(tenant, piece)) {
        Some(secret) => ring.current.seal(tenant, &secret),
        None => Ok(piece.to_owned()),
    };
    Ok(text.split('"').map(piece).collect::<Result<Vec<_>, _>>()?.join("\""))
}
