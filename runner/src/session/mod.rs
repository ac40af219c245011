//! The sessions that are awake on this runner. Each is a task that owns its sandbox and its CLI, and
//! runs the session's turns one after another.

mod allowance;
mod ending;
mod files;
mod opening;
mod recovery;
mod startup;
mod turn;
mod witness;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use terret_protocol::link::Assignment;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use self::turn::Turn;
use crate::Runner;
use crate::agent::{Agent, Signal};
use crate::spool::Reporter;
use crate::workspace::{Workspace, is_saved};

#[derive(Default)]
pub struct Sessions {
    /// By directory.
    awake: Mutex<HashMap<String, Handle>>,
    tasks: TaskTracker,
    closing: CancellationToken,
}

struct Handle {
    orders: mpsc::UnboundedSender<Order>,
    idle_since: Option<Instant>,
}

enum Order {
    Run(Box<Assignment>, Reporter),
    Sleep,
    Evict,
    Discard,
}

struct Session {
    runner: Arc<Runner>,
    directory: String,
    workspace: Option<Workspace>,
    agent: Option<Agent>,
    /// The gateway may yet overrule its ending.
    last_task: Option<Reporter>,
}

impl Sessions {
    /// Removes the directory of a session that no longer exists.
    pub fn discard(&self, runner: &Arc<Runner>, directory: String) {
        self.order(&mut self.awake.lock(), runner, directory, Order::Discard);
    }

    /// Removes a session's directory if the session sleeps and a checkpoint can bring it back.
    pub fn evict(&self, runner: &Arc<Runner>, directory: String) {
        let mut awake = self.awake.lock();
        if !awake.contains_key(&directory) {
            self.order(&mut awake, runner, directory, Order::Evict);
        }
    }

    /// A directory is only ever touched by its session's task, so a removal cannot race with a turn.
    fn order(
        &self,
        awake: &mut HashMap<String, Handle>,
        runner: &Arc<Runner>,
        directory: String,
        order: Order,
    ) {
        let handle = awake.entry(directory).or_insert_with_key(|directory| {
            let (orders, received) = mpsc::unbounded_channel();
            let session = Session {
                runner: runner.clone(),
                directory: directory.clone(),
                workspace: None,
                agent: None,
                last_task: None,
            };
            self.tasks.spawn(session.live(received));
            Handle { orders, idle_since: None }
        });
        handle.idle_since = None;
        _ = handle.orders.send(order);
    }

    pub fn run(&self, runner: &Arc<Runner>, assignment: Assignment, reporter: Reporter) {
        let mut awake = self.awake.lock();
        self.order(
            &mut awake,
            runner,
            assignment.directory.clone(),
            Order::Run(Box::new(assignment), reporter),
        );
        if awake.len() > runner.settings.max_live_sessions
            && let Some(idlest) = awake
                .values_mut()
                .filter(|handle| handle.idle_since.is_some())
                .min_by_key(|handle| handle.idle_since)
        {
            idlest.idle_since = None;
            _ = idlest.orders.send(Order::Sleep);
        }
    }

    /// Resolves when every session has stopped its processes and given back its uid.
    pub async fn close(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Session {
    async fn live(mut self, mut orders: mpsc::UnboundedReceiver<Order>) {
        let runner = self.runner.clone();
        loop {
            match self.next_order(&mut orders).await {
                Order::Run(assignment, reporter) => {
                    let span = tracing::info_span!(parent: None, "task", id = %assignment.task);
                    let span = terret_telemetry::continue_trace(span, assignment.work.traceparent.as_deref());
                    Turn::new(&assignment, &reporter).run(&mut self).instrument(span).await;
                    self.last_task = Some(reporter);
                    if let Some(handle) = runner.sessions.awake.lock().get_mut(&self.directory) {
                        handle.idle_since = orders.is_empty().then(Instant::now);
                    }
                    continue;
                }
                Order::Sleep => self.sleep().await,
                Order::Evict if !is_saved(&self.root()) => {}
                Order::Evict | Order::Discard => self.remove().await,
            }
            // Under the lock, so that an order either is seen here or starts a new session.
            let mut awake = runner.sessions.awake.lock();
            if orders.is_empty() {
                awake.remove(&self.directory);
                return;
            }
        }
    }

    async fn next_order(&mut self, orders: &mut mpsc::UnboundedReceiver<Order>) -> Order {
        let runner = self.runner.clone();
        let idle = tokio::time::sleep(Duration::from_secs(runner.settings.idle_process_seconds.into()));
        tokio::pin!(idle);
        loop {
            let Some(agent) = &mut self.agent else { return orders.try_recv().unwrap_or(Order::Sleep) };
            let overruled = OptionFuture::from(self.last_task.as_ref().map(Reporter::overruled));
            tokio::select! {
                biased;
                // Only a task that ends completed may leave processes behind.
                Some(true) = overruled => return Order::Sleep,
                order = orders.recv() => return order.unwrap_or(Order::Sleep),
                () = runner.sessions.closing.cancelled() => return Order::Sleep,
                () = &mut idle => return Order::Sleep,
                // What a CLI says between turns belongs to no task.
                signal = agent.next() => if matches!(signal, Signal::Gone) {
                    return Order::Sleep;
                },
            }
        }
    }

    fn root(&self) -> PathBuf {
        self.runner.sessions_dir.join(&self.directory)
    }

    async fn close_agent(&mut self) {
        if let Some(agent) = self.agent.take() {
            agent.close().await;
        }
    }

    async fn sleep(&mut self) {
        self.close_agent().await;
        let Some(workspace) = self.workspace.take() else { return };
        if let Ok(Err(error)) = spawn_blocking(move || workspace.close()).await {
            tracing::warn!(directory = self.directory, "cannot store the workspace's index: {error:#}");
        }
        tracing::info!(directory = self.directory, "session went to sleep");
    }

    async fn remove(&mut self) {
        self.close_agent().await;
        let (runner, workspace, directory) =
            (self.runner.clone(), self.workspace.take(), self.directory.clone());
        let removal = move || {
            drop(workspace);
            match runner.sandbox.remove(&directory) {
                Ok(()) => tracing::info!(directory, "the workspace was removed"),
                // A conversion's, which removes it itself.
                Err(terret_sandbox::Error::InUse(_)) => {}
                Err(error) => tracing::warn!(directory, "cannot remove the workspace: {error}"),
            }
        };
        _ = spawn_blocking(removal).await;
    }
}
