//! `terret master-key`, which works on the database itself, also while Terret runs.

use terret_gateway::rotation::{self, Rotation};

use crate::data_dir::{DataDir, Database};
use crate::role;
use crate::storage::Keys;

#[derive(clap::Args)]
pub struct Records {
    #[command(flatten)]
    data_dir: DataDir,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Subcommand)]
pub enum MasterKey {
    /// Encrypt every secret anew: under TERRET_MASTER_KEY, or else under a new key in the data directory
    Rotate {
        #[command(flatten)]
        store: Records,
        #[command(flatten)]
        keys: Keys,
    },
    /// Let Terret start without a key that is lost. The secrets under it must be entered again
    Forget {
        /// As the gateway's refusal gives it
        fingerprint: String,
        #[command(flatten)]
        store: Records,
    },
}

impl MasterKey {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Rotate { store, keys } => {
                let state = store.database.enter(&store.data_dir)?;
                role::guard_memory()?;
                let Rotation { fingerprint, resealed } =
                    role::block_on(rotation::rotate(&state.database_url, &keys.read(&state)?))?;
                println!("Encrypted {resealed} records anew. The master key's fingerprint is {fingerprint}.");
                Ok(())
            }
            Self::Forget { fingerprint, store } => {
                let state = store.database.enter(&store.data_dir)?;
                role::block_on(rotation::forget(&state.database_url, &fingerprint))
            }
        }
    }
}
