//! When to claim, where, and how many.

use std::time::Duration;

use crate::inbox::driver::Claimed;

/// Quick handlers would spend most of their time waiting for claims, so this much work is claimed
/// before slots are free for it.
const LOOKAHEAD: Duration = Duration::from_millis(20);
const MAX_LOOKAHEAD: u32 = 512;
const MAX_EXAMINED: u32 = 2048;
/// What a handler is taken to last until it is known to be quicker.
const SLOW: Duration = Duration::from_secs(1);

pub(super) struct Pace {
    /// Whether something may have become due since this round over the tenants began.
    may_be_due: bool,
    /// Where the round goes on.
    pub(super) next_lane: Option<String>,
    pub(super) retries_first: bool,
    blocked: u32,
    /// A moving average.
    handler_time: Duration,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            may_be_due: true,
            next_lane: None,
            retries_first: true,
            blocked: 0,
            handler_time: SLOW,
        }
    }

    pub(super) fn wake(&mut self) {
        self.may_be_due = true;
    }

    pub(super) fn is_worth_claiming(&self) -> bool {
        self.may_be_due || self.next_lane.is_some()
    }

    pub(super) fn claim_started(&mut self) {
        if self.next_lane.is_none() {
            self.may_be_due = false;
            self.retries_first = !self.retries_first;
        }
    }

    pub(super) fn claim_ended(&mut self, claimed: &Claimed) {
        self.may_be_due |=
            !claimed.deliveries.is_empty() || claimed.blocked > 0 || claimed.has_more;
        self.next_lane.clone_from(&claimed.next_lane);
        self.blocked = claimed.blocked;
    }

    /// Looks further each time while claims meet deliveries that wait behind their key.
    pub(super) fn examine(&self, limit: u32) -> u32 {
        limit + self.blocked.min(MAX_EXAMINED / 2) * 2
    }

    pub(super) fn handler_took(&mut self, time: Duration) {
        self.handler_time = (self.handler_time * 7 + time.min(SLOW)) / 8;
    }

    pub(super) fn handlers_stalled(&mut self) {
        self.handler_time = SLOW;
    }

    /// How many deliveries `concurrency` handlers get through in [`LOOKAHEAD`].
    pub(super) fn lookahead(&self, concurrency: u32) -> u32 {
        let turns = LOOKAHEAD.as_micros() / self.handler_time.as_micros().max(1);
        (turns * u128::from(concurrency)).min(MAX_LOOKAHEAD.into()) as u32
    }
}
