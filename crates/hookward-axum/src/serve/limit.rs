//! Bounds the connections that are waiting for their clients, by evicting the longest waiting.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::sleep_until;

use super::activity::Activity;

const MAX_WAITING: usize = 4096;
/// How many are evicted at a time, so that the list is not sorted on every accept.
const BATCH: usize = 256;
/// An evicted connection that is still making progress may finish its request.
pub(super) const EVICTION_GRACE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct ConnectionLimit {
    connections: Vec<Weak<Activity>>,
    /// An upper bound: the connections that were waiting at the last count, plus all accepted since.
    maybe_waiting: usize,
}

impl ConnectionLimit {
    pub(super) fn admit(&mut self) -> Arc<Activity> {
        let activity = Arc::new(Activity::new());
        self.connections.push(Arc::downgrade(&activity));
        self.maybe_waiting += 1;
        activity
    }

    pub(super) async fn enforce_limit(&mut self) {
        if self.maybe_waiting >= MAX_WAITING + BATCH {
            self.evict(|waiting| waiting.saturating_sub(MAX_WAITING)).await;
        }
    }

    pub(super) async fn free_descriptors(&mut self) {
        self.evict(|waiting| waiting.div_ceil(2)).await;
    }

    async fn evict(&mut self, how_many: impl FnOnce(usize) -> usize) {
        self.connections.retain(|activity| activity.strong_count() > 0);
        let mut waiting: Vec<_> = (self.connections.iter())
            .filter_map(|activity| Some((activity.upgrade()?.waiting_since()?, activity)))
            .collect();
        waiting.sort_unstable_by_key(|(since, _)| *since);
        let excess = how_many(waiting.len());
        self.maybe_waiting = waiting.len() - excess;
        waiting.truncate(excess);

        // In a burst even the oldest connections are new, so pause accepting until their grace ends.
        if let Some((newest, _)) = waiting.last() {
            sleep_until(*newest + EVICTION_GRACE).await;
        }
        for activity in waiting.iter().filter_map(|(_, activity)| activity.upgrade()) {
            activity.evicted.notify_one();
        }
    }
}
