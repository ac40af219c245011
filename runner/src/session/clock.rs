//! A task's time budget, which stands still while a person is being waited for.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

pub struct Clock(watch::Sender<State>);

#[derive(Clone, Copy, PartialEq)]
enum State {
    RunsUntil(Instant),
    StoppedWith(Duration),
}

impl Clock {
    pub fn start(budget: Duration) -> Self {
        Self(watch::Sender::new(State::RunsUntil(Instant::now() + budget)))
    }

    pub fn set_running(&self, runs: bool) {
        self.0.send_modify(|state| match *state {
            State::RunsUntil(deadline) if !runs => *state = State::StoppedWith(deadline - Instant::now()),
            State::StoppedWith(left) if runs => *state = State::RunsUntil(Instant::now() + left),
            _ => {}
        });
    }

    pub async fn ran_out(&self) {
        let mut state = self.0.subscribe();
        loop {
            let now = *state.borrow_and_update();
            match now {
                State::StoppedWith(_) => _ = state.changed().await,
                State::RunsUntil(deadline) if timeout_at(deadline, state.changed()).await.is_err() => return,
                State::RunsUntil(_) => {}
            }
        }
    }
}
