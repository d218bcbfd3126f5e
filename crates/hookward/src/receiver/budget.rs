//! Bounds the memory held by requests that are not verified yet.
//!
//! A request is counted only while it waits, for its body or for its keys. When the budget is full,
//! the requests that have gone longest without progress are evicted and get 503. So stalled
//! connections cannot lock out a request that is still sending.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    task::Waker,
    time::Duration,
};

use tokio::time::Instant;

use super::outcome::{Failure, Outcome};
use crate::Head;

/// Ordinary deliveries are smaller than this.
pub(super) const SMALL_BODY: usize = 64 << 10;
/// By default there is room for this many bodies of the provider's largest size.
const DEFAULT_BODIES: usize = 10;
const MIN_DEFAULT_LIMIT: usize = 96 << 20;
/// Less than this does not count as progress, so a client gains nothing by dripping bytes.
const PROGRESS_BYTES: usize = 16 << 10;
/// Lets an ordinary delivery wait for a round trip or a lookup while large bodies pour in.
const SMALL_REQUEST_GRACE: Duration = Duration::from_secs(1);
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
    tickets_issued: u64,
    /// In eviction order: the first has been stalled longest.
    waiting: BTreeMap<Ticket, Entry>,
}

struct Entry {
    bytes: usize,
    waker: Waker,
    body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    stalled_from: Instant,
    number: u64,
}

/// One request's share of the budget. A request that never waits never locks the ledger.
pub(super) struct Charge<'a> {
    budget: &'a Budget,
    head: &'a Head<'a>,
    ticket: Option<Ticket>,
    bytes_since_ticket: usize,
}

impl Budget {
    pub(super) fn new(limit: Option<usize>, body_limit: usize) -> Self {
        let limit =
            limit.unwrap_or(MIN_DEFAULT_LIMIT.max(body_limit.saturating_mul(DEFAULT_BODIES)));
        Self { limit, ledger: Mutex::default() }
    }

    pub(super) fn charge<'a>(&'a self, head: &'a Head<'a>) -> Charge<'a> {
        Charge { budget: self, head, ticket: None, bytes_since_ticket: 0 }
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Charge<'_> {
    pub(super) fn record_arrival(&mut self, bytes: usize) {
        self.bytes_since_ticket += bytes;
    }

    /// Call it each time the request is about to wait. When there is no room, it evicts the
    /// requests that have gone longest without progress. It fails if this one was evicted.
    pub(super) fn wait(
        &mut self,
        body_bytes: usize,
        is_small: bool,
        waker: &Waker,
    ) -> Result<(), Failure> {
        let head_bytes: usize =
            self.head.lines().map(|(name, value)| name.len() + value.len() + HEADER_OVERHEAD).sum();
        let target_bytes = self.head.path().len() + self.head.query().map_or(0, str::len);
        let bytes = REQUEST_OVERHEAD + target_bytes + head_bytes + body_bytes;

        let mut ledger = self.budget.lock();
        if self.ticket.is_some_and(|ticket| ledger.remove(ticket).is_none()) {
            return Err(evicted());
        }
        let ticket = match self.ticket {
            Some(ticket) if self.bytes_since_ticket < PROGRESS_BYTES => ticket,
            _ => {
                self.bytes_since_ticket = 0;
                *self.ticket.insert(ledger.issue_ticket(is_small))
            }
        };
        while ledger.total + bytes > self.budget.limit {
            // One request alone is bounded by the body limit.
            let Some((&stalest, _)) = ledger.waiting.first_key_value() else { break };
            ledger.remove(stalest).into_iter().for_each(|entry| entry.waker.wake());
        }
        ledger.total += bytes;
        ledger.waiting.insert(ticket, Entry { bytes, waker: waker.clone(), body: Vec::new() });
        Ok(())
    }

    /// Awaits a lookup or a fetch, counting the request and `body_bytes` as waiting meanwhile.
    pub(super) async fn during<T>(
        &mut self,
        body_bytes: usize,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let poll = work.as_mut().poll(cx);
            if poll.is_pending() {
                self.wait(body_bytes, body_bytes <= SMALL_BODY, cx.waker())?;
            }
            poll
        })
        .await
    }

    /// Moves the body into the ledger after [`wait`](Self::wait), so that evicting the request
    /// frees it at once. Under a flood, the request's own task may not be polled for a long time.
    pub(super) fn park(&self, body: Vec<u8>) {
        let mut ledger = self.budget.lock();
        if let Some(entry) = self.ticket.and_then(|ticket| ledger.waiting.get_mut(&ticket)) {
            entry.body = body;
        }
    }

    /// Takes back what was parked, if anything. It fails if the request was evicted.
    pub(super) fn unpark(&self) -> Result<Vec<u8>, Failure> {
        let Some(ticket) = self.ticket else { return Ok(Vec::new()) };
        let mut ledger = self.budget.lock();
        Ok(std::mem::take(&mut ledger.waiting.get_mut(&ticket).ok_or_else(evicted)?.body))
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
    fn issue_ticket(&mut self, is_small: bool) -> Ticket {
        let grace = if is_small { SMALL_REQUEST_GRACE } else { Duration::ZERO };
        self.tickets_issued += 1;
        Ticket { stalled_from: Instant::now() + grace, number: self.tickets_issued }
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Entry> {
        self.waiting.remove(&ticket).inspect(|entry| self.total -= entry.bytes)
    }
}

fn evicted() -> Failure {
    Outcome::Overloaded.because(
        "unfinished requests have filled the buffer; if they are legitimate, raise buffer_limit",
    )
}
