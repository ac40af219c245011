//! Refuses a task whose egress no runner would enforce.

use terret_protocol::egress::Egress;
use terret_protocol::error::ErrorCode;

use super::Dispatcher;
use crate::error::{Error, Result};

impl Dispatcher {
    /// With no runner at all the task may wait, since the one that gets it checks again.
    pub fn check_egress(&self, egress: &Egress) -> Result<()> {
        if *egress == Egress::Open {
            return Ok(());
        }
        let fleet = &self.board.lock().fleet;
        let ids = fleet.ids();
        if ids.is_empty()
            || ids.iter().filter_map(|id| fleet.get(id)).any(|runner| runner.report.egress.is_some())
        {
            return Ok(());
        }
        let message = "This harness limits its egress, and no runner can enforce that.";
        Err(Error::new(ErrorCode::UnsupportedFeature, message).with("feature", "egress"))
    }
}
