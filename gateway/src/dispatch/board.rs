//! This gateway's picture of the queue and the runners, and which task it would give to which of its links.
//! It only proposes: the database decides each claim.

use std::collections::{HashMap, HashSet};

use terret_protocol::id::{ResponseId, RunnerId, TenantId};
use terret_protocol::link::{BaseState, FromGateway, RunnerReport};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::fleet::Fleet;
use super::queue::FairQueue;
use super::recorder::Note;
use crate::store::runners::LinkId;

#[derive(Default)]
pub struct Board {
    pub queue: FairQueue<TenantId, ResponseId>,
    pub fleet: Fleet,
    waiting: HashMap<ResponseId, Waiting>,
    links: HashMap<RunnerId, Link>,
    /// Tenants that the database found at their quota, with what runs on other gateways.
    at_quota: HashSet<TenantId>,
    /// How many readings of the queue have begun.
    readings: u64,
}

/// What a task asks of a runner.
#[derive(Clone)]
pub struct Needs {
    pub tenant: TenantId,
    pub base: String,
    /// The runner that has the session's directory.
    pub home: Option<RunnerId>,
    /// True for every tenant but the default one.
    pub separation: bool,
    /// It waits while its tenant has this many tasks running.
    pub max_running: Option<u32>,
}

impl Needs {
    pub fn state_on(&self, runner: &RunnerReport) -> Option<BaseState> {
        let bases = (runner.separates_tenants || !self.separation).then_some(&runner.bases)?;
        bases.iter().find(|base| base.id == self.base).map(|base| base.state)
    }
}

struct Waiting {
    needs: Needs,
    /// The readings that had begun by the time it was stored, and so may lack it. None until it is stored.
    stored_after: Option<u64>,
}

struct Link {
    id: LinkId,
    report: RunnerReport,
    outbox: UnboundedSender<FromGateway>,
    tasks: HashMap<ResponseId, (TenantId, UnboundedSender<Note>)>,
}

/// A task's place on a link: what its recorder hears, and where it speaks.
pub struct Seat {
    pub task: ResponseId,
    pub tenant: TenantId,
    pub max_running: Option<u32>,
    pub link: LinkId,
    /// Weak, so that a link ends when the board lets go of it.
    pub outbox: mpsc::WeakUnboundedSender<FromGateway>,
    pub notes: UnboundedReceiver<Note>,
}

impl Link {
    fn seat(&mut self, task: &ResponseId, tenant: &TenantId, max_running: Option<u32>) -> Seat {
        let (recorder, notes) = mpsc::unbounded_channel();
        self.tasks.insert(task.clone(), (tenant.clone(), recorder));
        let (link, outbox) = (self.id.clone(), self.outbox.downgrade());
        Seat { task: task.clone(), tenant: tenant.clone(), max_running, link, outbox, notes }
    }

    fn dismiss_if_done(&self) {
        if self.report.leaving && self.tasks.is_empty() {
            _ = self.outbox.send(FromGateway::Dismissed);
        }
    }
}

impl Board {
    /// A seat at once if there is one, and otherwise a place in the queue until `confirm` or `withdraw`.
    ///
    /// It overtakes nobody, since whatever waits has been offered every seat that is free.
    pub fn reserve(&mut self, task: &ResponseId, needs: Needs) -> Option<Seat> {
        // A quota has to be counted under the tenant's lock, which acceptance does not take.
        let runner =
            needs.max_running.is_none().then(|| runner_for(&self.links, &self.fleet, &needs)).flatten();
        if let Some(link) = runner.and_then(|runner| self.links.get_mut(&runner)) {
            self.queue.adopt_running(&needs.tenant);
            return Some(link.seat(task, &needs.tenant, None));
        }
        self.queue.push(&needs.tenant, task.clone());
        self.waiting.insert(task.clone(), Waiting { needs, stored_after: None });
        None
    }

    /// Returns whether its base is known not to install.
    pub fn confirm(&mut self, task: &ResponseId) -> bool {
        let Some(waiting) = self.waiting.get_mut(task) else { return false };
        waiting.stored_after = Some(self.readings);
        self.fleet.hopeless(&waiting.needs).is_some()
    }

    pub fn withdraw(&mut self, task: &ResponseId) {
        if let Some(waiting) = self.waiting.remove(task) {
            self.queue.withdraw(&waiting.needs.tenant, task);
        }
    }

    /// Call it before reading the queue for `mirror`.
    pub fn begin_reading(&mut self) {
        self.readings += 1;
    }

    pub fn mirror(&mut self, stored: HashMap<ResponseId, Needs>) {
        let is_gone = |(task, waiting): &(&ResponseId, &Waiting)| {
            waiting.stored_after.is_some_and(|reading| reading < self.readings) && !stored.contains_key(task)
        };
        let gone: Vec<ResponseId> =
            self.waiting.iter().filter(is_gone).map(|(task, _)| task.clone()).collect();
        gone.iter().for_each(|task| self.withdraw(task));
        for (task, needs) in stored {
            if !self.links.values().any(|link| link.tasks.contains_key(&task)) {
                self.queue.push(&needs.tenant, task.clone());
                self.waiting.insert(task, Waiting { needs, stored_after: Some(0) });
            }
        }
        self.at_quota.clear();
    }

    pub fn note_at_quota(&mut self, tenant: &TenantId) {
        self.at_quota.insert(tenant.clone());
    }

    /// Seats the waiting task whose turn it is, if any can be.
    pub fn seat_next(&mut self) -> Option<Seat> {
        self.links.values().find(|link| has_room(link, &self.fleet))?;
        let place = |task: &ResponseId, running: usize| {
            let needs = &self.waiting.get(task).filter(|waiting| waiting.stored_after.is_some())?.needs;
            let within_quota =
                |limit: u32| running < limit as usize && !self.at_quota.contains(&needs.tenant);
            needs.max_running.is_none_or(within_quota).then(|| runner_for(&self.links, &self.fleet, needs))?
        };
        let (task, runner) = self.queue.start(place)?;
        let needs = self.waiting.remove(&task)?.needs;
        Some(self.links.get_mut(&runner)?.seat(&task, &needs.tenant, needs.max_running))
    }

    pub fn vacate(&mut self, seat: &Seat) {
        let Some(link) = link_mut(&mut self.links, &seat.link) else { return };
        if link.tasks.remove(&seat.task).is_some() {
            link.dismiss_if_done();
            self.queue.finish(&seat.tenant);
        }
    }

    /// Seats the tasks that the runner already holds. None if it has a newer link here.
    pub fn connect<'a>(
        &mut self,
        id: &LinkId,
        report: RunnerReport,
        outbox: UnboundedSender<FromGateway>,
        held: impl Iterator<Item = (&'a ResponseId, &'a TenantId)>,
    ) -> Option<Vec<Seat>> {
        match self.links.get(&id.runner).map(|link| link.id.clone()) {
            Some(other) if other.number > id.number => return None,
            Some(older) => self.disconnect(&older),
            None => {}
        }
        let mut link = Link { id: id.clone(), report, outbox, tasks: HashMap::new() };
        let mut seats = Vec::new();
        for (task, tenant) in held {
            self.withdraw(task);
            self.queue.adopt_running(tenant);
            seats.push(link.seat(task, tenant, None));
        }
        self.links.insert(id.runner.clone(), link);
        Some(seats)
    }

    /// Its recorders stop, and its tasks stay the runner's until its next link or the end of its lease.
    pub fn disconnect(&mut self, id: &LinkId) {
        if link_mut(&mut self.links, id).is_some()
            && let Some(link) = self.links.remove(&id.runner)
        {
            link.tasks.values().for_each(|(tenant, _)| self.queue.finish(tenant));
        }
    }

    pub fn update_report(&mut self, id: &LinkId, report: &RunnerReport) {
        if let Some(link) = link_mut(&mut self.links, id) {
            link.report = report.clone();
            link.dismiss_if_done();
        }
    }

    pub fn linked_runners(&self) -> Vec<RunnerId> {
        self.links.keys().cloned().collect()
    }

    /// Passes on what a runner says of a task, if the task is seated on that link.
    pub fn relay(&mut self, id: &LinkId, task: &ResponseId, note: Note) {
        if let Some((_, recorder)) = link_mut(&mut self.links, id).and_then(|link| link.tasks.get(task)) {
            _ = recorder.send(note);
        }
    }

    pub fn tell(&self, runner: &RunnerId, task: &ResponseId, note: Note) {
        if let Some((_, recorder)) = self.links.get(runner).and_then(|link| link.tasks.get(task)) {
            _ = recorder.send(note);
        }
    }

    /// False unless the runner is linked to this gateway.
    pub fn send(&self, runner: &RunnerId, message: FromGateway) -> bool {
        self.links.get(runner).is_some_and(|link| link.outbox.send(message).is_ok())
    }
}

fn link_mut<'a>(links: &'a mut HashMap<RunnerId, Link>, id: &LinkId) -> Option<&'a mut Link> {
    links.get_mut(&id.runner).filter(|link| link.id == *id)
}

fn takes_tasks(link: &Link, fleet: &Fleet) -> bool {
    !link.report.leaving && !fleet.get(&link.id.runner).is_some_and(|runner| runner.draining)
}

fn has_room(link: &Link, fleet: &Fleet) -> bool {
    link.tasks.len() < link.report.capacity && takes_tasks(link, fleet)
}

/// The session's own runner while that takes tasks, wherever it is linked, and otherwise the least busy one.
fn runner_for(links: &HashMap<RunnerId, Link>, fleet: &Fleet, needs: &Needs) -> Option<RunnerId> {
    let home = needs.home.as_ref().filter(|home| match links.get(home) {
        Some(link) => takes_tasks(link, fleet),
        None => fleet.get(home).is_some_and(|runner| !runner.draining && !runner.report.leaving),
    });
    let fits = |link: &&Link| {
        home.is_none_or(|home| *home == link.id.runner)
            && has_room(link, fleet)
            && needs.state_on(&link.report) == Some(BaseState::Installed)
    };
    links.values().filter(fits).min_by_key(|link| link.tasks.len()).map(|link| link.id.runner.clone())
}
