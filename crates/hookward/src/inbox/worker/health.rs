//! A worker's readiness, from a heartbeat for each of its inboxes.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// A worker writes to its store at least once a second, so an older heartbeat means that the store
/// or the worker hangs.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// A worker's readiness, for a health check. See [`Worker::health`](super::Worker::health).
#[derive(Debug, Clone)]
pub struct Health(pub(super) Vec<Heartbeat>);

impl Health {
    /// Whether the worker is running, is not shutting down, and has recently written to the store
    /// of each of its inboxes. It does not query the database, so it never blocks.
    pub fn is_ready(&self) -> bool {
        self.0.iter().all(|Heartbeat(last)| {
            last.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .is_some_and(|at| at.elapsed() < STALE_AFTER)
        })
    }
}

/// When one inbox's event loop last wrote to its store. `None` if that failed, or the loop is not
/// running.
#[derive(Debug, Clone, Default)]
pub(super) struct Heartbeat(Arc<Mutex<Option<Instant>>>);

impl Heartbeat {
    pub(super) fn set(&self, is_healthy: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = is_healthy.then(Instant::now);
    }
}

/// Clears the heartbeat when the event loop ends, even by a panic or cancellation.
pub(super) struct StopOnDrop<'a>(pub(super) &'a Heartbeat);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}
