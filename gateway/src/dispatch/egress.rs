//! Refuses a task whose egress no runner would enforce.

use terret_protocol::egress::Egress;
use terret_protocol::error::ErrorCode;

use super::Dispatcher;
use crate::error::{Error, Result};

impl Dispatcher {
    /// With no runner at all the task may wait, since the one that gets it checks again.
    pub fn check_egress(&self, egress: &Egress, needs_loopback: bool) -> Result<()> {
        if *egress == Egress::Open {
            return Ok(());
        }
        let fleet = &self.board.lock().fleet;
        let means: Vec<_> = fleet.ids().iter().filter_map(|id| Some(fleet.get(id)?.report.egress)).collect();
        if means.is_empty() || means.iter().any(|&by| egress.is_enforceable(by, needs_loopback)) {
            return Ok(());
        }
        let message = match needs_loopback {
            true => {
                "This harness limits its egress. For its base that takes a network namespace, which no runner can make."
            }
            false => "This harness limits its egress, and no runner can enforce that.",
        };
        Err(Error::new(ErrorCode::UnsupportedFeature, message).with("feature", "egress"))
    }
}
