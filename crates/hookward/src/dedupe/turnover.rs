use std::{
    collections::VecDeque,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

use crate::telemetry::{LogLimit, metric};

const MARKS: u64 = 100;

/// Warns when a full store evicts ids that the sender may still retry.
///
/// It records a timestamp each time another 1% of the capacity is inserted; once the store is full,
/// the oldest timestamp approximates the age of the ids being evicted. moka's eviction listener
/// would be exact, but makes every insert nearly 50% slower.
pub(super) struct Turnover {
    capacity: u64,
    retry_window: Duration,
    inserts: AtomicU64,
    marks: Mutex<VecDeque<Instant>>,
    log_limit: LogLimit,
}

impl Turnover {
    pub(super) fn new(capacity: u64, retry_window: Duration) -> Self {
        Self {
            capacity,
            retry_window,
            inserts: AtomicU64::new(0),
            marks: Mutex::default(),
            log_limit: LogLimit::new(),
        }
    }

    pub(super) fn count_insert(&self, now: Instant) {
        let step = self.capacity.div_ceil(MARKS).max(1);
        if !self.inserts.fetch_add(1, Relaxed).is_multiple_of(step) {
            return;
        }
        let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        marks.push_back(now);
        let is_full = (marks.len() as u64 - 1) * step >= self.capacity;
        if is_full && marks.pop_front().is_some_and(|evicted| now - evicted < self.retry_window) {
            metric!(counter, "hookward_dedupe_early_evictions_total"; increment(step));
            if let Some(suppressed) = self.log_limit.admit() {
                tracing::warn!(
                    capacity = self.capacity,
                    suppressed,
                    "evicted ids that their sender may still retry; use a larger MemoryStore or a shared store"
                );
            }
        }
    }
}
