//! Bounds the memory of requests that are waiting and not yet verified.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Waker,
};

use super::outcome::{Failure, Outcome};
use crate::Head;

const DEFAULT_LIMIT: usize = 96 << 20;
/// Roughly what a framework and this crate hold for a request, apart from its headers and body.
const REQUEST_OVERHEAD: usize = 4 << 10;
const HEADER_OVERHEAD: usize = 128;

pub(super) struct Budget {
    limit: usize,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    total: usize,
    tickets: u64,
    /// By ticket, so the longest waiting comes first.
    waiting: BTreeMap<u64, (usize, Waker)>,
}

/// One request's part. A request that never waits never touches the ledger.
pub(super) struct Charge<'a> {
    budget: &'a Budget,
    head: &'a Head<'a>,
    ticket: Option<u64>,
}

impl Budget {
    pub(super) fn new(limit: Option<usize>, body_limit: usize) -> Self {
        let limit = limit.unwrap_or(DEFAULT_LIMIT.max(body_limit.saturating_mul(2)));
        Self { limit, ledger: Mutex::default() }
    }

    pub(super) fn charge<'a>(&'a self, head: &'a Head<'a>) -> Charge<'a> {
        Charge { budget: self, head, ticket: None }
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Charge<'_> {
    /// Call it each time the request is about to wait. When there is no room, a large request is
    /// refused and a small one displaces those that have waited longest, so stalled requests of
    /// any size cannot lock out ordinary deliveries.
    pub(super) fn wait(
        &mut self,
        body_bytes: usize,
        is_small: bool,
        waker: &Waker,
    ) -> Result<(), Failure> {
        let full = || {
            Outcome::Overloaded.because(
                "unfinished requests fill the buffer; if they are real, raise buffer_limit",
            )
        };
        let head_bytes: usize =
            self.head.lines().map(|(name, value)| name.len() + value.len() + HEADER_OVERHEAD).sum();
        let target_bytes = self.head.path().len() + self.head.query().map_or(0, str::len);
        let bytes = REQUEST_OVERHEAD + target_bytes + head_bytes + body_bytes;

        let mut ledger = self.budget.lock();
        let ticket = match self.ticket {
            Some(ticket) => ledger.remove(ticket).map(|_| ticket).ok_or_else(full)?,
            None => {
                ledger.tickets += 1;
                *self.ticket.insert(ledger.tickets)
            }
        };
        while ledger.total + bytes > self.budget.limit {
            // One request alone is bounded by the body limit.
            let Some((&oldest, _)) = ledger.waiting.first_key_value() else { break };
            if !is_small {
                return Err(full());
            }
            ledger.remove(oldest).into_iter().for_each(Waker::wake);
        }
        ledger.total += bytes;
        ledger.waiting.insert(ticket, (bytes, waker.clone()));
        Ok(())
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.budget.lock().remove(ticket);
        }
    }
}

impl Ledger {
    fn remove(&mut self, ticket: u64) -> Option<Waker> {
        let (bytes, waker) = self.waiting.remove(&ticket)?;
        self.total -= bytes;
        Some(waker)
    }
}
