//! Decides when to claim, from which lane, and how many deliveries to prefetch.

use std::time::Duration;

use tokio::time::Instant;

use crate::inbox::driver::Claimed;

/// Fast handlers would spend most of their time waiting for claims, so the worker prefetches: it
/// claims enough work to last for four claims' latency, within these bounds.
const MIN_PREFETCH_TIME: Duration = Duration::from_millis(20);
const MAX_PREFETCH_TIME: Duration = Duration::from_millis(200);
const MAX_PREFETCH: u32 = 512;
const MAX_EXTRA_CANDIDATES: u32 = 2048;
/// The first and highest estimate of a handler's duration. At this value nothing is prefetched.
const SLOW_HANDLER: Duration = Duration::from_secs(1);
/// Under load, claims are at least this far apart, and so are settles. Fewer, larger batches leave
/// the database more time for storing deliveries.
pub(super) const LINGER: Duration = Duration::from_millis(10);
/// The inbox counts as under load when a claim returns this many while more keep arriving.
const UNDER_LOAD_CLAIM_SIZE: usize = 8;

pub(super) struct Pacer {
    /// Whether a delivery may have become due since the current round over the tenants began.
    may_be_due: bool,
    /// Whether deliveries were stored since the last claim ended.
    has_arrivals: bool,
    /// The lane at which the current round continues.
    pub(super) next_lane: Option<String>,
    pub(super) retries_first: bool,
    /// The last claim's limit.
    limit: u32,
    /// How many blocked deliveries the last claim found.
    blocked: u32,
    linger_until: Instant,
    claim_time: Duration,
    /// An exponential moving average.
    handler_time: Duration,
}

impl Pacer {
    pub(super) fn new() -> Self {
        Self {
            may_be_due: true,
            has_arrivals: false,
            next_lane: None,
            retries_first: true,
            limit: 0,
            blocked: 0,
            linger_until: Instant::now(),
            claim_time: Duration::ZERO,
            handler_time: SLOW_HANDLER,
        }
    }

    pub(super) fn wake(&mut self) {
        self.may_be_due = true;
    }

    pub(super) fn deliveries_arrived(&mut self) {
        (self.may_be_due, self.has_arrivals) = (true, true);
    }

    pub(super) fn should_claim(&self) -> bool {
        self.may_be_due || self.next_lane.is_some()
    }

    /// When the next claim may start, or `None` if it may start now.
    pub(super) fn linger_until(&self) -> Option<Instant> {
        Some(self.linger_until).filter(|until| Instant::now() < *until)
    }

    /// Returns how many candidates the claim should read. That grows with the number that the last
    /// claim found blocked behind their order key.
    pub(super) fn claim_started(&mut self, limit: u32) -> u32 {
        if self.next_lane.is_none() {
            self.may_be_due = false;
            self.retries_first = !self.retries_first;
        }
        self.limit = limit;
        limit + self.blocked.min(MAX_EXTRA_CANDIDATES / 2) * 2
    }

    pub(super) fn claim_ended(&mut self, requested_at: Instant, claimed: &Claimed) {
        let Claimed { deliveries, blocked, has_more, next_lane } = claimed;
        self.may_be_due |= !deliveries.is_empty() || *blocked > 0 || *has_more;
        (self.next_lane, self.blocked) = (next_lane.clone(), *blocked);
        self.claim_time = requested_at.elapsed();
        let has_caught_up = next_lane.is_none() && deliveries.len() < self.limit as usize / 2;
        if std::mem::take(&mut self.has_arrivals)
            && has_caught_up
            && deliveries.len() >= UNDER_LOAD_CLAIM_SIZE
        {
            self.linger_until = requested_at + LINGER;
        }
    }

    pub(super) fn handler_took(&mut self, time: Duration) {
        self.handler_time = (self.handler_time * 7 + time.min(SLOW_HANDLER)) / 8;
    }

    pub(super) fn handlers_stalled(&mut self) {
        self.handler_time = SLOW_HANDLER;
    }

    /// How many deliveries `concurrency` handlers are expected to finish in the prefetch time.
    pub(super) fn prefetch(&self, concurrency: u32) -> u32 {
        let time = (self.claim_time * 4).clamp(MIN_PREFETCH_TIME, MAX_PREFETCH_TIME);
        let per_handler = time.as_micros() / self.handler_time.as_micros().max(1);
        (per_handler * u128::from(concurrency)).min(MAX_PREFETCH.into()) as u32
    }
}
