//! Tells when a runner's lease has run out, without comparing any two clocks.

use std::collections::HashMap;
use std::time::Duration;

use terret_protocol::id::RunnerId;

use crate::store::runners::Runner;

/// For the runner to stop the processes of its tasks.
const GRACE: Duration = Duration::from_secs(1);

/// Only time in which the database was seen to work counts against a runner, so neither an outage nor a frozen
/// gateway costs it its tasks.
#[derive(Default)]
pub struct Leases(HashMap<RunnerId, Watched>);

struct Watched {
    renewal: (i64, u64),
    silent_for: Duration,
}

impl Leases {
    /// Takes the runners as they are at least `elapsed` after the last look, and returns those to give up.
    pub fn look<'a>(&mut self, runners: &'a [Runner], elapsed: Duration) -> Vec<&'a Runner> {
        let (before, mut expired) = (std::mem::take(&mut self.0), Vec::new());
        for runner in runners {
            let renewal = (runner.link.number, runner.renewals);
            let unchanged = before.get(&runner.link.runner).filter(|watched| watched.renewal == renewal);
            let silent_for = unchanged.map_or(Duration::ZERO, |watched| watched.silent_for + elapsed);
            if silent_for >= Duration::from_secs(runner.lease_seconds) + GRACE {
                expired.push(runner);
            }
            self.0.insert(runner.link.runner.clone(), Watched { renewal, silent_for });
        }
        expired
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::store::runners::LinkId;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_lease_ends_after_its_length_in_silence_and_no_sooner(steps in prop::collection::vec(0..12, 0..60)) {
            let mut runners = [Runner {
                link: LinkId { runner: RunnerId::generate(), number: 0 },
                connected: true,
                draining: false,
                report: Default::default(),
                renewals: 0,
                lease_seconds: 3,
                lease_expires_at_ms: 0,
            }];
            let (mut leases, mut silent_looks) = (Leases::default(), 0);
            for step in steps {
                match step {
                    0 => (runners[0].renewals, silent_looks) = (runners[0].renewals + 1, 0),
                    1 => (runners[0].link.number, silent_looks) = (runners[0].link.number + 1, 0),
                    _ => {
                        let expired = leases.look(&runners, Duration::from_secs(1));
                        prop_assert_eq!(expired.len(), usize::from(silent_looks >= 4));
                        silent_looks += 1;
                    }
                }
            }
        }
    }
}
