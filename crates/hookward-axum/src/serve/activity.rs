//! Whether a connection is waiting for its client or for the application, and since when.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

/// Longer than any sender waits for its reply.
const HEAD_TIMEOUT: Duration = Duration::from_secs(35);
/// Less than this does not count as progress, so a client gains nothing by dripping bytes.
const PROGRESS_BYTES: usize = 4 << 10;

pub(super) struct Activity {
    state: Mutex<State>,
    pub(super) evicted: Notify,
}

struct State {
    /// Pending handlers and response bodies, minus pending request bodies. Above zero, the
    /// connection is waiting for the application; otherwise it is waiting for its client.
    work: isize,
    last_progress: Instant,
    bytes_since_progress: usize,
    head: Head,
}

#[derive(Clone, Copy)]
enum Head {
    Expected,
    ArrivingSince(Instant),
    Complete,
}

/// A guard that adds to a connection's `work` count until it is dropped.
pub(super) struct Work(Arc<Activity>, isize);

impl Activity {
    pub(super) fn new() -> Self {
        let (last_progress, head) = (Instant::now(), Head::Expected);
        let state = State { work: 0, last_progress, bytes_since_progress: 0, head };
        Self { state: Mutex::new(state), evicted: Notify::new() }
    }

    /// The time of the last progress, or `None` if the connection is waiting for the application.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        let state = self.lock();
        (state.work <= 0).then_some(state.last_progress)
    }

    /// Completes when the client has made no progress for `timeout`, or its headers are overdue.
    pub(super) async fn stalled(&self, timeout: Duration) {
        loop {
            let waited = self.waiting_since().map_or(Duration::ZERO, |since| since.elapsed());
            let head_age = match self.lock().head {
                Head::ArrivingSince(start) => start.elapsed(),
                Head::Expected | Head::Complete => Duration::ZERO,
            };
            match timeout.saturating_sub(waited).min(HEAD_TIMEOUT.saturating_sub(head_age)) {
                Duration::ZERO => return,
                time_left => sleep(time_left).await,
            }
        }
    }

    pub(super) fn record_read(&self, bytes: usize) {
        let mut state = self.lock();
        if let Head::Expected = state.head {
            state.head = Head::ArrivingSince(Instant::now());
        }
        state.count(bytes);
    }

    pub(super) fn record_write(&self, bytes: usize) {
        self.lock().count(bytes);
    }

    pub(super) fn record_progress(&self) {
        self.lock().progress();
    }

    pub(super) fn record_request(&self) {
        let mut state = self.lock();
        state.head = Head::Complete;
        state.progress();
    }

    /// A request body can still be arriving after its response was sent. Those bytes are not the
    /// start of the next request, so they must not start the header timeout.
    pub(super) fn record_body(&self) {
        let mut state = self.lock();
        if let Head::ArrivingSince(_) = state.head {
            state.head = Head::Expected;
        }
    }

    /// The next byte that is read starts the header timeout.
    pub(super) fn expect_head(&self) {
        self.lock().head = Head::Expected;
    }

    /// From now on the application decides when the connection ends.
    pub(super) fn record_upgrade(&self) {
        self.lock().work += 1;
    }

    pub(super) fn add_work(self: &Arc<Self>, amount: isize) -> Work {
        self.lock().work += amount;
        Work(self.clone(), amount)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn count(&mut self, bytes: usize) {
        self.bytes_since_progress += bytes;
        if self.bytes_since_progress >= PROGRESS_BYTES {
            self.progress();
        }
    }

    fn progress(&mut self) {
        (self.last_progress, self.bytes_since_progress) = (Instant::now(), 0);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.lock().work -= self.1;
    }
}
