//! A place on a runner or in the queue, for a task that is about to be stored. It is given back on drop.

use std::sync::Arc;

use terret_protocol::fold::Fold;
use terret_protocol::id::ResponseId;
use terret_protocol::link::Work;

use super::Dispatcher;
use super::assignment::Means;
use super::board::Seat;
use super::recorder::{Fresh, Start};
use crate::cluster::Signal;
use crate::store::runners::LinkId;
use crate::store::sessions::Session;
use crate::store::tasks::Task;
use crate::wakeups::Subscription;

pub struct Ticket {
    dispatcher: Arc<Dispatcher>,
    task: ResponseId,
    place: Option<Place>,
}

enum Place {
    /// It listens for a cancel from before there is a task, so that the recorder need not look for one.
    Seat(Seat, Subscription<ResponseId, ()>),
    Queue,
}

impl Ticket {
    pub(super) fn new(dispatcher: &Arc<Dispatcher>, task: &ResponseId, seat: Option<Seat>) -> Self {
        let place =
            seat.map_or(Place::Queue, |seat| Place::Seat(seat, dispatcher.cluster.stops.subscribe(task)));
        Self { dispatcher: dispatcher.clone(), task: task.clone(), place: Some(place) }
    }

    /// The runner to claim the task for as it is stored.
    pub fn link(&self) -> Option<&LinkId> {
        if let Some(Place::Seat(seat, _)) = &self.place { Some(&seat.link) } else { None }
    }

    /// Takes the task as it was stored, with all that admission read for it.
    pub async fn start(mut self, task: Task, session: Session, work: Work, fold: Fold, means: Means<'_>) {
        let Some(Place::Seat(seat, stops)) = self.place.take() else { return self.enqueue() };
        let start = match task.runner {
            None => Start::Waiting,
            Some(_) => match self.dispatcher.equip(&task, session, work, means).await {
                Ok(Ok(assignment)) => Start::Fresh(Box::new(Fresh { task, fold, assignment, stops })),
                _ => Start::Claimed(task),
            },
        };
        self.dispatcher.record(seat, start);
    }

    /// For when the database did not say whether it stored the task.
    pub fn doubt(mut self) {
        match self.place.take() {
            // The commit may still be under way. The runner's next hello waits for it, and finds the task.
            Some(Place::Seat(seat, _)) => self.dispatcher.change(|board| board.disconnect(&seat.link)),
            _ => self.enqueue(),
        }
    }

    fn enqueue(&self) {
        if self.dispatcher.change(|board| board.confirm(&self.task)) {
            self.dispatcher.cluster.queue.notify_one();
        }
        self.dispatcher.cluster.tell_others(Signal::Queue);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        match self.place.take() {
            Some(Place::Seat(seat, _)) => self.dispatcher.change(|board| board.vacate(&seat)),
            Some(Place::Queue) => self.dispatcher.board.lock().withdraw(&self.task),
            None => {}
        }
    }
}
