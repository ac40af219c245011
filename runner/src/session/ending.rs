//! How each kind of failure ends a task.

use terret_broker::ProviderFailure;
use terret_protocol::error::{ErrorBody, ErrorCode};
use terret_protocol::fact::{Outcome, WorkspaceState};
use terret_protocol::text::one_line;
use terret_sandbox::Exit;

use crate::agent::Remains;

pub fn provider_failed(ProviderFailure { status, reason }: ProviderFailure) -> Outcome {
    let error = ErrorBody::new(ErrorCode::ProviderError, format!("The model provider failed: {reason}"));
    Outcome::Failed(error.with("provider_status", status))
}

pub fn said_it_failed(reason: &str) -> Outcome {
    // An error's message must show no host or path of this machine.
    let is_location =
        |word: &str| word.contains("://") || word.trim_start_matches(['\'', '"', '(', '`']).starts_with('/');
    let line = one_line(reason, 400);
    let words: Vec<&str> =
        line.split(' ').map(|word| if is_location(word) { "[location]" } else { word }).collect();
    Outcome::harness_failed("cli_error", format!("The CLI failed: {}", words.join(" ")))
}

/// For a CLI that had not been prompted, and so cannot have acted.
pub fn died_starting(remains: &Remains) -> Outcome {
    let message = format!("The CLI {} before its handshake was over.", remains.exit);
    stopped_at_a_limit(remains).unwrap_or_else(|| Outcome::harness_failed("cli_exited", message))
}

pub fn died(remains: &Remains) -> Outcome {
    let cause = format!("its CLI {}", remains.exit);
    stopped_at_a_limit(remains).unwrap_or_else(|| Outcome::interrupted(&cause, WorkspaceState::Kept))
}

fn stopped_at_a_limit(Remains { exit, stderr_tail }: &Remains) -> Option<Outcome> {
    tracing::warn!(stderr = one_line(stderr_tail, 2000), "the CLI {exit}");
    let reason = match exit {
        Exit::MemoryLimit => "memory_limit",
        Exit::DiskLimit => "disk_limit",
        Exit::Code(_) | Exit::Signal(_) | Exit::Stopped => return None,
    };
    Some(Outcome::harness_failed(reason, format!("The CLI {exit} before its turn was over.")))
}

/// For a fault of the runner's own, whose cause belongs in the log.
pub fn cannot(action: &'static str) -> impl Fn(anyhow::Error) -> Outcome {
    move |error| {
        tracing::error!("cannot {action}: {error:#}");
        Outcome::harness_failed(
            "runner_error",
            format!("The runner could not {action}; the server's log says why."),
        )
    }
}

/// Does `work` on a thread, as `cannot` names it.
pub async fn blocking<T: Send + 'static>(
    action: &'static str,
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Outcome> {
    tokio::task::spawn_blocking(work).await.map_err(Into::into).flatten().map_err(cannot(action))
}
