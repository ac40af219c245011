//! A terminal's frames on their way between a client and a runner.
//!
//! For each client, the runner dials a WebSocket of its own, so a flood of output never holds up the link. Binary
//! frames are the terminal's bytes, and an empty one is a heartbeat. Text frames are the controls below.

use std::num::NonZeroU16;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::id::{RequestId, ResponseId};

/// A WebSocket, with `?viewer=` from an [`Attach`].
pub const ROUTE: &str = "/internal/attempts/{id}/terminal";
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// Whoever hears nothing for this long hangs up.
pub const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub cols: NonZeroU16,
    pub rows: NonZeroU16,
}

/// Tells a runner that a client is waiting for the task's terminal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attach {
    pub task: ResponseId,
    pub attempt: u32,
    pub viewer: RequestId,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToShell {
    Resize(Size),
    Close,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromShell {
    /// Always first. That many of the bytes that follow were written before this client came.
    Ready { replay_bytes: usize },
    /// Another client has the terminal now.
    Replaced,
    /// The shell is gone, and its files are about to be saved. It has a code if it left by itself.
    Ended { exit_code: Option<i32> },
}
