//! The tasks that wait for a runner, taken in an order that is fair between tenants.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

pub struct FairQueue<Tenant, Task> {
    lanes: HashMap<Tenant, Lane<Task>>,
    waiting: usize,
    turns: u64,
}

struct Lane<Task> {
    /// Tasks sort by age, so one that comes back gets its old place.
    waiting: BTreeSet<Task>,
    running: usize,
    last_turn: u64,
}

impl<Tenant, Task> Default for FairQueue<Tenant, Task> {
    fn default() -> Self {
        Self { lanes: HashMap::new(), waiting: 0, turns: 0 }
    }
}

impl<Tenant: Hash + Eq + Clone, Task: Ord + Clone> FairQueue<Tenant, Task> {
    pub fn waiting(&self) -> usize {
        self.waiting
    }

    pub fn waiting_for(&self, tenant: &Tenant) -> usize {
        self.lanes.get(tenant).map_or(0, |lane| lane.waiting.len())
    }

    fn lane(&mut self, tenant: &Tenant) -> &mut Lane<Task> {
        self.lanes.entry(tenant.clone()).or_insert_with(|| Lane {
            waiting: BTreeSet::new(),
            running: 0,
            last_turn: 0,
        })
    }

    pub fn push(&mut self, tenant: &Tenant, task: Task) {
        self.waiting += usize::from(self.lane(tenant).waiting.insert(task));
    }

    /// Starts the oldest task that `place` can place, of the tenant with the fewest running. Tenants
    /// with equally many take turns. `place` is also told how many the task's tenant has running.
    pub fn start<Place>(&mut self, place: impl Fn(&Task, usize) -> Option<Place>) -> Option<(Task, Place)> {
        let candidates = self.lanes.values_mut().filter_map(|lane| {
            let (task, place) = lane
                .waiting
                .iter()
                .find_map(|task| place(task, lane.running).map(|place| (task.clone(), place)))?;
            Some((lane, task, place))
        });
        let (lane, task, place) = candidates.min_by_key(|(lane, ..)| (lane.running, lane.last_turn))?;
        self.turns += 1;
        self.waiting -= 1;
        lane.running += 1;
        lane.last_turn = self.turns;
        Some((lane.waiting.take(&task)?, place))
    }

    /// Counts a task that runs without having waited here.
    pub fn adopt_running(&mut self, tenant: &Tenant) {
        self.turns += 1;
        let turn = self.turns;
        let lane = self.lane(tenant);
        (lane.running, lane.last_turn) = (lane.running + 1, turn);
    }

    pub fn finish(&mut self, tenant: &Tenant) {
        self.lane(tenant).running -= 1;
        self.forget_if_idle(tenant);
    }

    pub fn withdraw(&mut self, tenant: &Tenant, task: &Task) {
        self.waiting -= usize::from(self.lane(tenant).waiting.remove(task));
        self.forget_if_idle(tenant);
    }

    fn forget_if_idle(&mut self, tenant: &Tenant) {
        if self.lanes.get(tenant).is_some_and(|lane| lane.running == 0 && lane.waiting.is_empty()) {
            self.lanes.remove(tenant);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn one_slot_alternates_between_tenants() {
        let mut queue = FairQueue::default();
        for task in ["a1", "a2", "a3", "b1", "b2"] {
            queue.push(&&task[..1], task);
        }
        let mut tenants = String::new();
        while let Some((task, ())) = queue.start(|_, _| Some(())) {
            tenants += &task[..1];
            queue.finish(&&task[..1]);
        }
        assert!(["ababa", "babaa"].contains(&tenants.as_str()), "{tenants}");
    }

    #[test]
    fn a_task_that_never_waited_uses_its_tenants_turn() {
        let mut queue = FairQueue::default();
        queue.adopt_running(&"a");
        queue.push(&"a", 1);
        queue.push(&"b", 2);
        queue.finish(&"a");
        assert!(queue.lanes["a"].last_turn > queue.lanes["b"].last_turn);
        assert_eq!(queue.start(|_, _| Some(())), Some((2, ())));
    }

    #[test]
    fn a_task_that_cannot_be_placed_holds_up_no_other() {
        let mut queue = FairQueue::default();
        queue.push(&"a", 1);
        queue.push(&"a", 2);
        assert_eq!(queue.start(|&task, _| (task == 2).then_some("runner")), Some((2, "runner")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_least_served_tenant_goes_first_and_nothing_is_lost(steps in prop::collection::vec((0..4, 0..3usize), 0..80)) {
            let mut queue = FairQueue::default();
            let mut waiting: [VecDeque<usize>; 3] = Default::default();
            let mut running = [0; 3];
            for (number, (step, tenant)) in steps.into_iter().enumerate() {
                match step {
                    0 => {
                        queue.push(&tenant, (tenant, number));
                        waiting[tenant].push_back(number);
                    }
                    1 => {
                        let fewest = (0..3).filter(|&tenant| !waiting[tenant].is_empty()).map(|tenant| running[tenant]).min();
                        let started = queue.start(|_, _| Some(())).map(|(task, ())| task);
                        prop_assert_eq!(started.map(|(tenant, _)| running[tenant]), fewest);
                        if let Some((tenant, number)) = started {
                            prop_assert_eq!(waiting[tenant].pop_front(), Some(number));
                            running[tenant] += 1;
                        }
                    }
                    2 if running[tenant] > 0 => {
                        queue.finish(&tenant);
                        running[tenant] -= 1;
                    }
                    _ => queue.withdraw(&tenant, &(tenant, waiting[tenant].pop_back().unwrap_or(usize::MAX))),
                }
                prop_assert_eq!(queue.waiting(), waiting.iter().map(VecDeque::len).sum::<usize>());
                prop_assert_eq!(queue.lanes.len(), (0..3).filter(|&t| running[t] > 0 || !waiting[t].is_empty()).count());
            }
        }
    }
}
