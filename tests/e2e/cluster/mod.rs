//! Gateways and runners as separate processes, on real PostgreSQL, Redis and SeaweedFS.

mod any_gateway;
mod chaos;
mod client;
mod deploys;
mod history;
mod job;
mod leases;
mod links;
mod load;
mod moves;
mod outages;

use terret_testkit::{Builder, Stack};

/// No lease runs out, however slow the machine is.
fn with_long_leases(builder: Builder) -> Builder {
    builder.set("lease-seconds", 600)
}

/// For a test that waits for a lease to run out. A busy machine must still renew the others in time.
fn with_short_leases(builder: Builder) -> Builder {
    builder.set("lease-seconds", 10)
}

fn patient() -> Builder {
    with_long_leases(Stack::builder())
}

fn impatient() -> Builder {
    with_short_leases(Stack::builder())
}
