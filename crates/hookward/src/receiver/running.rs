use std::{
    pin::pin,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
};

use tokio::sync::Notify;

use super::outcome::{Failure, Outcome};

/// Counts the requests being handled, to enforce `max_handlers` and to wait for them at shutdown.
pub(super) struct Running {
    count: AtomicU32,
    limit: u32,
    closed: AtomicBool,
    idle: Notify,
}

pub(super) struct Slot<'a> {
    running: &'a Running,
    /// How many were running when it entered.
    others: u32,
}

impl Running {
    pub(super) fn new(limit: u32) -> Self {
        Self {
            count: AtomicU32::new(0),
            limit,
            closed: AtomicBool::new(false),
            idle: Notify::new(),
        }
    }

    pub(super) fn enter(&self) -> Result<Slot<'_>, Failure> {
        // Increment before reading `closed`: then either `close` waits for this slot, or it is refused.
        let others = self.count.fetch_add(1, SeqCst);
        let slot = Slot { running: self, others };
        if self.closed.load(SeqCst) {
            Err(Outcome::ShuttingDown
                .because("the receiver is shutting down; the sender should retry"))
        } else {
            Ok(slot)
        }
    }

    pub(super) async fn close(&self) {
        self.closed.store(true, SeqCst);
        let idle = pin!(self.idle.notified());
        if self.count.load(SeqCst) > 0 {
            idle.await;
        }
    }
}

impl Slot<'_> {
    /// Only inline handlers are bounded here. The inbox bounds its own queue.
    pub(super) fn admit_handler(&self) -> Result<(), Failure> {
        if self.others < self.running.limit {
            return Ok(());
        }
        Err(Outcome::Overloaded.because(
            "too many handlers are running; speed them up, raise max_handlers or use the inbox",
        ))
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        if self.running.count.fetch_sub(1, SeqCst) == 1 && self.running.closed.load(SeqCst) {
            self.running.idle.notify_waiters();
        }
    }
}
