//! When to claim, where, and how many.

use std::time::Duration;

use tokio::time::Instant;

use crate::inbox::driver::Claimed;

/// Quick handlers would spend most of their time waiting for claims, so work is claimed before slots
/// are free for it: enough for the time of four claims, but within these bounds.
const LOOKAHEAD: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(200)];
const MAX_LOOKAHEAD: u32 = 512;
const MAX_EXAMINED: u32 = 2048;
/// What a handler is taken to last until it is known to be quicker.
const SLOW: Duration = Duration::from_secs(1);
/// Under load, claims and outcomes gather for this long, because many small steps would take the
/// database's time from storing deliveries.
pub(super) const GATHER: Duration = Duration::from_millis(10);
/// A claim of this many, while more arrive, is a sign of such load.
const CROWD: usize = 8;

pub(super) struct Pace {
    /// Whether something may have become due since this round over the tenants began.
    may_be_due: bool,
    has_arrivals: bool,
    /// Where the round goes on.
    pub(super) next_lane: Option<String>,
    pub(super) retries_first: bool,
    limit: u32,
    blocked: u32,
    gathers_until: Instant,
    claim_time: Duration,
    /// A moving average.
    handler_time: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            may_be_due: true,
            has_arrivals: false,
            next_lane: None,
            retries_first: true,
            limit: 0,
            blocked: 0,
            gathers_until: Instant::now(),
            claim_time: Duration::ZERO,
            handler_time: SLOW,
        }
    }

    pub(super) fn wake(&mut self) {
        self.may_be_due = true;
    }

    pub(super) fn deliveries_arrived(&mut self) {
        (self.may_be_due, self.has_arrivals) = (true, true);
    }

    pub(super) fn is_worth_claiming(&self) -> bool {
        self.may_be_due || self.next_lane.is_some()
    }

    /// When the next claim may start, if that is not now.
    pub(super) fn gathers_until(&self) -> Option<Instant> {
        Some(self.gathers_until).filter(|until| Instant::now() < *until)
    }

    /// Returns how many deliveries to examine, which grows while many wait behind their key.
    pub(super) fn claim_started(&mut self, limit: u32) -> u32 {
        if self.next_lane.is_none() {
            self.may_be_due = false;
            self.retries_first = !self.retries_first;
        }
        self.limit = limit;
        limit + self.blocked.min(MAX_EXAMINED / 2) * 2
    }

    pub(super) fn claim_ended(&mut self, asked_at: Instant, claimed: &Claimed) {
        let Claimed { deliveries, blocked, has_more, next_lane } = claimed;
        self.may_be_due |= !deliveries.is_empty() || *blocked > 0 || *has_more;
        (self.next_lane, self.blocked) = (next_lane.clone(), *blocked);
        self.claim_time = asked_at.elapsed();
        let has_caught_up = next_lane.is_none() && deliveries.len() < self.limit as usize / 2;
        if std::mem::take(&mut self.has_arrivals) && has_caught_up && deliveries.len() >= CROWD {
            self.gathers_until = asked_at + GATHER;
        }
    }

    pub(super) fn handler_took(&mut self, time: Duration) {
        self.handler_time = (self.handler_time * 7 + time.min(SLOW)) / 8;
    }

    pub(super) fn handlers_stalled(&mut self) {
        self.handler_time = SLOW;
    }

    /// How many deliveries `concurrency` handlers get through in the [`LOOKAHEAD`].
    pub(super) fn lookahead(&self, concurrency: u32) -> u32 {
        let time = (self.claim_time * 4).clamp(LOOKAHEAD[0], LOOKAHEAD[1]);
        let turns = time.as_micros() / self.handler_time.as_micros().max(1);
        (turns * u128::from(concurrency)).min(MAX_LOOKAHEAD.into()) as u32
    }
}
