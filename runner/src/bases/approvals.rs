//! What a definition says about holding tool calls for approval.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde::Deserialize;

use super::recipe::Layer;

const KINDS: &[&str] = &["shell", "edit", "read", "web_search", "web_fetch", "mcp"];

/// The CLI's own tools of one kind, each with the arguments that patterns match.
pub type HeldTools = BTreeMap<String, Vec<String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// By kind. With `on`, the CLI asks before every call of these kinds.
    pub tools: BTreeMap<String, HeldTools>,
    pub on: Layer,
    /// Added with `on`, with `${server}`.
    pub each_mcp_server: Layer,
    /// Added instead of `on`, for what a later layer could not take back.
    pub off: Layer,
}

impl Approvals {
    pub fn check(&self) -> anyhow::Result<()> {
        for kind in self.tools.keys() {
            ensure!(
                KINDS.contains(&kind.as_str()),
                "`approvals.tools.{kind}` is none of {}",
                KINDS.join(", ")
            );
        }
        Ok(())
    }
}
