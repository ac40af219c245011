//! What gateways tell each other. A signal only says where to look: the database has the facts, so a signal
//! that is lost costs a delay and nothing else.

mod bus;
mod rate_limit;
mod watchdog;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use terret_protocol::id::{HarnessId, KeyId, RequestId, ResponseId, RunId, TenantId};
use terret_protocol::secret::Secret;
use tokio::sync::Notify;

use self::bus::Bus;
pub use self::rate_limit::RateLimit;
use crate::Gateway;
use crate::store::log::Batch;
use crate::wakeups::Wakeups;

/// Readers take a larger batch from the log, where it counts against their tenant's share.
const MAX_HANDED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// The task's log has grown.
    Commit(ResponseId),
    /// The task has been cancelled or steered, or one of its calls decided.
    Intervention(ResponseId),
    End(ResponseId),
    Arrival(HarnessId),
    Spending(TenantId),
    Revocation(KeyId),
    /// A runner has finished a conversion or a push.
    Errand(RequestId),
    /// One of that terminal viewer's mailboxes has been filled or emptied.
    Mail(RequestId),
    /// The run has changed.
    Run(RunId),
    Queue,
    Runners,
    Orders,
}

/// News of a task for those who read it.
#[derive(Clone)]
pub struct Commit {
    /// None when readers have to look at the store to see what changed.
    pub batch: Option<Arc<Batch>>,
    pub finished: bool,
}

#[derive(Default)]
pub struct Cluster {
    pub commits: Wakeups<ResponseId, Commit>,
    pub endings: Wakeups<ResponseId, ()>,
    /// A cancel, a steer or a decision has been stored, or the task was ended behind its recorder's back.
    pub stops: Wakeups<ResponseId, ()>,
    /// A harness has a new task.
    pub arrivals: Wakeups<HarnessId, ()>,
    /// What is left of one of the tenant's budgets may have changed.
    pub spending: Wakeups<TenantId, ()>,
    pub revocations: Wakeups<KeyId, ()>,
    pub errands: Wakeups<RequestId, ()>,
    pub mail: Wakeups<RequestId, ()>,
    pub runs: Wakeups<RunId, ()>,
    /// A run or a schedule may be due. Any gateway can advance it, so the others are not told.
    pub automation: Notify,
    pub queue: Notify,
    pub runners: Notify,
    pub orders: Notify,
    /// A delivery may be due. Any gateway can send it, so the others are not told.
    pub webhooks: Notify,
    bus: Option<Bus>,
}

impl Cluster {
    /// `name` keeps clusters that share a Redis apart.
    pub fn new(redis_url: Option<&Secret>, name: &str) -> anyhow::Result<Self> {
        Ok(Self { bus: redis_url.map(|url| Bus::new(url, name)).transpose()?, ..Self::default() })
    }

    /// Wakes those who wait for it on every gateway.
    pub fn announce(&self, signal: Signal) {
        self.wake(&signal);
        self.tell_others(signal);
    }

    pub fn tell_others(&self, signal: Signal) {
        if let Some(bus) = &self.bus {
            bus.send(signal);
        }
    }

    /// Hands this gateway's readers the batch itself, and tells the others to read it.
    pub fn committed(&self, task: &ResponseId, batch: Option<Arc<Batch>>, finished: bool) {
        let batch = batch.filter(|batch| batch.events.len() <= MAX_HANDED_BYTES);
        self.commits.publish(task, Commit { batch, finished });
        if finished {
            self.endings.publish(task, ());
        }
        self.tell_others(if finished { Signal::End(task.clone()) } else { Signal::Commit(task.clone()) });
    }

    fn wake(&self, signal: &Signal) {
        match signal {
            Signal::Commit(task) => self.commits.publish(task, Commit { batch: None, finished: false }),
            Signal::Intervention(task) => self.stops.publish(task, ()),
            Signal::End(task) => {
                self.commits.publish(task, Commit { batch: None, finished: true });
                self.endings.publish(task, ());
                self.stops.publish(task, ());
            }
            Signal::Arrival(harness) => self.arrivals.publish(harness, ()),
            Signal::Spending(tenant) => self.spending.publish(tenant, ()),
            Signal::Revocation(key) => self.revocations.publish(key, ()),
            Signal::Errand(id) => self.errands.publish(id, ()),
            Signal::Mail(id) => self.mail.publish(id, ()),
            Signal::Run(id) => self.runs.publish(id, ()),
            Signal::Queue => self.queue.notify_one(),
            Signal::Runners => self.runners.notify_one(),
            Signal::Orders => self.orders.notify_one(),
        }
    }

    /// None without Redis.
    pub fn redis_is_up(&self) -> Option<bool> {
        self.bus.as_ref().map(|bus| bus.connection().is_some())
    }
}

impl Gateway {
    /// Never resolves.
    pub(crate) async fn keep_in_touch(&self) {
        let cluster = &self.cluster;
        let listening = async {
            if let Some(bus) = &cluster.bus {
                bus.run(|signal| cluster.wake(signal)).await;
            }
        };
        tokio::join!(listening, watchdog::run(cluster, &self.store));
    }
}
