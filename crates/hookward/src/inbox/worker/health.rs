//! Whether a worker can do its work.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// A worker writes to its store each second, so this much silence means that something hangs.
const STALE_AFTER: Duration = Duration::from_secs(10);

/// What a readiness route asks. See [`Worker::health`](super::Worker::health).
#[derive(Debug, Clone)]
pub struct Health(pub(super) Vec<Pulse>);

impl Health {
    /// Whether the worker is running, is not shutting down, and has just written to the store of
    /// each of its inboxes. It asks nothing of the database, so it answers at once.
    pub fn is_ready(&self) -> bool {
        self.0.iter().all(|Pulse(last)| {
            last.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .is_some_and(|at| at.elapsed() < STALE_AFTER)
        })
    }
}

/// When one inbox's loop last heard that all was well.
#[derive(Debug, Clone, Default)]
pub(super) struct Pulse(Arc<Mutex<Option<Instant>>>);

impl Pulse {
    pub(super) fn set(&self, is_well: bool) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = is_well.then(Instant::now);
    }
}

/// Stops the pulse however its loop ends.
pub(super) struct StopOnDrop<'a>(pub(super) &'a Pulse);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set(false);
    }
}
