//! Wakes those who wait on a subject, handing them its latest news.
//!
//! News is a shortcut, never the record: a waiter that is slow sees only the latest, and reads the
//! store for the rest.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

type Subjects<K, T> = Arc<Mutex<HashMap<K, watch::Sender<Option<T>>>>>;

pub struct Wakeups<K, T>(Subjects<K, T>);

pub struct Subscription<K: Hash + Eq, T> {
    subjects: Subjects<K, T>,
    subject: K,
    news: Option<watch::Receiver<Option<T>>>,
}

impl<K, T> Default for Wakeups<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq + Clone, T: Clone> Wakeups<K, T> {
    /// Subscribe before reading the store, so that nothing falls between the two.
    pub fn subscribe(&self, subject: &K) -> Subscription<K, T> {
        let news = self.0.lock().entry(subject.clone()).or_default().subscribe();
        Subscription { subjects: self.0.clone(), subject: subject.clone(), news: Some(news) }
    }

    pub fn subjects(&self) -> Vec<K> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn publish(&self, subject: &K, news: T) {
        if let Some(waiters) = self.0.lock().get(subject) {
            waiters.send_replace(Some(news));
        }
    }
}

impl<K: Hash + Eq, T: Clone> Subscription<K, T> {
    pub async fn next(&mut self) -> T {
        if let Some(receiver) = &mut self.news
            && receiver.changed().await.is_ok()
            && let Some(news) = receiver.borrow_and_update().clone()
        {
            return news;
        }
        // The sender lives as long as any subscription, and only ever sends news.
        std::future::pending().await
    }
}

impl<K: Hash + Eq, T> Drop for Subscription<K, T> {
    fn drop(&mut self) {
        let mut subjects = self.subjects.lock();
        self.news = None;
        if subjects.get(&self.subject).is_some_and(watch::Sender::is_closed) {
            subjects.remove(&self.subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_subject_lasts_as_long_as_its_last_waiter() {
        let wakeups = Wakeups::default();
        let (first, mut second) = (wakeups.subscribe(&"task"), wakeups.subscribe(&"task"));
        drop(first);
        wakeups.publish(&"task", 1);
        wakeups.publish(&"task", 2);
        assert_eq!(second.next().await, 2);
        drop(second);
        assert!(wakeups.0.lock().is_empty());
    }
}
