//! `terret tenant` and `terret key`, which work on the database itself and so need no key.

use terret_gateway::{Admin, Scope};

use crate::data_dir::{DataDir, Database};
use crate::role;
use crate::settings::PER_CALL;

#[derive(clap::Args)]
pub struct Store {
    #[command(flatten)]
    data_dir: DataDir,
    #[command(flatten)]
    database: Database,
}

impl Store {
    /// Prints what `change` makes, alone on standard output.
    fn print(&self, change: impl AsyncFnOnce(Admin) -> anyhow::Result<String>) -> anyhow::Result<()> {
        let state = self.database.enter(&self.data_dir)?;
        println!("{}", role::block_on(async { change(Admin::open(&state.database_url).await?).await })?);
        Ok(())
    }
}

#[derive(clap::Subcommand)]
pub enum Tenant {
    /// Create a tenant and print its id
    Create {
        name: String,
        #[command(flatten)]
        store: Store,
    },
}

impl Tenant {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::Create { name, store } = self;
        store.print(async |admin| Ok(admin.create_tenant(&name).await?.to_string()))
    }
}

#[derive(clap::Subcommand)]
pub enum Key {
    /// Create a key and print it
    Create {
        /// The tenant's name or id
        #[arg(long, value_name = "NAME", default_value = "default", help_heading = PER_CALL)]
        tenant: String,
        /// A label for the key
        #[arg(long, default_value = "command line", help_heading = PER_CALL)]
        name: String,
        /// What it may do, separated by commas
        #[arg(
            long,
            value_enum,
            ignore_case = true,
            value_delimiter = ',',
            default_value = "read,run,manage",
            help_heading = PER_CALL
        )]
        scopes: Vec<Scope>,
        #[command(flatten)]
        store: Store,
    },
}

impl Key {
    pub fn run(self) -> anyhow::Result<()> {
        let Self::Create { tenant, name, scopes, store } = self;
        store.print(async |admin| {
            Ok(admin.create_key(&tenant, &name, scopes.into_iter().collect()).await?.expose().to_owned())
        })
    }
}
