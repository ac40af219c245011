//! Real throwaway servers in the test's own network, for tests in the `cluster` suite.

mod nginx;
mod postgres;
mod redis;
mod s3;

use std::process::Command;

pub use nginx::Nginx;
pub use postgres::Postgres;
pub use redis::Redis;
pub use s3::S3;

/// What points Terret at a server.
pub type Variables = Vec<(&'static str, String)>;

const PASSWORD: &str = "password-of-a-throwaway-server";

/// The program that the suite names in that variable.
fn program(variable: &str) -> Command {
    crate::stack::cleared(crate::suite_variable(variable).as_ref())
}
