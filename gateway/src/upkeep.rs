//! What has to happen although no request asks for it.

use std::time::Duration;

use terret_protocol::now_ms;

use crate::Gateway;
use crate::error::Result;

const INTERVAL: Duration = Duration::from_secs(60);

impl Gateway {
    pub(crate) async fn keep_up(&self) {
        let retention =
            self.limits.session_retention_seconds.map(|seconds| Duration::from_secs(seconds.get()));
        let mut rounds =
            tokio::time::interval(retention.map_or(INTERVAL, |retention| retention.min(INTERVAL)));
        rounds.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let done = tokio::select! {
                _ = rounds.tick() => self.round(retention).await,
                () = self.store.trash_filled.notified() => self.blobs.empty_trash().await,
            };
            if let Err(error) = done {
                tracing::error!(%error, "upkeep failed and will be tried again");
            }
        }
    }

    /// Apart from the rest, which would otherwise wait for as long as a large erasure takes.
    pub(crate) async fn keep_purging(&self) {
        loop {
            let (words, rows) =
                (self.store.purge_erased_words_of_any_tenant(), self.store.finish_departures_of_any_tenant());
            if let Err(error) = words.await.and(rows.await) {
                tracing::error!(%error, "could not finish an erasure; trying again later");
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    async fn round(&self, retention: Option<Duration>) -> Result<()> {
        self.requests.forget_idle_subjects();
        self.passwords.forget_old_attempts();
        self.store.forget_expired_sign_ins_of_any_tenant(now_ms()).await?;
        self.store.erase_due_contents_of_any_tenant(now_ms()).await?;
        self.store.forget_old_allowances_of_any_tenant().await?;
        self.store.release_abandoned_blobs_of_any_tenant(now_ms()).await?;
        self.store.forget_old_memory_receipts_of_any_tenant(now_ms()).await?;
        self.prune_deliveries().await?;
        self.fail_overdue_builds().await?;
        if let Some(retention) = retention {
            self.expire_sessions(retention).await?;
            self.store.forget_old_runs_of_any_tenant(retention).await?;
        }
        self.blobs.empty_trash().await
    }
}
