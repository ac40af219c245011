//! A cell for one job that belongs to no session.

use std::sync::Arc;

use terret_protocol::id::RequestId;
use terret_sandbox::Cell;
use tokio::task::spawn_blocking;

use crate::Runner;

/// Removes the cell once `work` is over.
pub async fn in_own_cell<F: Future>(
    runner: &Arc<Runner>,
    id: &RequestId,
    work: impl FnOnce(Arc<Cell>) -> F,
) -> anyhow::Result<F::Output> {
    let (claimer, name) = (runner.clone(), id.clone());
    let cell = Arc::new(spawn_blocking(move || claimer.sandbox.claim(name.as_str())).await??);
    let done = work(cell.clone()).await;
    let (remover, name) = (runner.clone(), id.clone());
    // What cannot be removed now belongs to no session, so the next sweep takes it.
    _ = spawn_blocking(move || {
        drop(cell);
        remover.sandbox.remove(name.as_str())
    })
    .await;
    Ok(done)
}
