//! Rate limits that gateways count together in Redis, and each by itself without it.

use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use redis::Script;
use terret_protocol::secret::sha256_hex;

use super::Cluster;

const MINUTE: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_millis(250);

/// The algorithm that `governor` uses, in microseconds of Redis's clock. It returns how long to wait.
static COUNT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
         local now = time[1] * 1000000 + time[2]
         local paid_until = math.max(tonumber(redis.call('GET', KEYS[1]) or 0), now) + ARGV[1]
         local wait = paid_until - ARGV[2] - now
         if wait > 0 then return wait end
         redis.call('SET', KEYS[1], string.format('%.0f', paid_until), 'PX', math.ceil((paid_until - now) / 1000) + 1)
         return 0",
    )
});

pub struct RateLimit {
    name: &'static str,
    per_minute: NonZeroU32,
    local: DefaultKeyedRateLimiter<String>,
}

impl RateLimit {
    pub fn new(name: &'static str, per_minute: NonZeroU32) -> Self {
        Self { name, per_minute, local: RateLimiter::keyed(Quota::per_minute(per_minute)) }
    }

    /// Counts one use, or says how long to wait.
    pub async fn count(&self, cluster: &Cluster, subject: &str) -> Result<(), Duration> {
        // Always counted here too, so that losing Redis hands out nothing that this gateway has seen used.
        let refusal = self.local.check_key(&subject.to_owned());
        refusal.map_err(|refusal| refusal.wait_time_from(self.local.clock().now()))?;
        let Some((bus, mut redis)) = cluster.bus.as_ref().and_then(|bus| Some((bus, bus.connection()?)))
        else {
            return Ok(());
        };
        let mut count = COUNT.key(format!("{}:{}:{}", bus.prefix, self.name, sha256_hex(subject)));
        count.arg((MINUTE / self.per_minute.get()).as_micros() as u64).arg(MINUTE.as_micros() as u64);
        match tokio::time::timeout(PATIENCE, count.invoke_async::<u64>(&mut redis)).await {
            Ok(Ok(wait @ 1..)) => Err(Duration::from_micros(wait)),
            _ => Ok(()),
        }
    }

    pub fn forget_idle_subjects(&self) {
        self.local.retain_recent();
    }
}
