//! Claims deliveries while the worker has capacity, and queues them as jobs.

use tokio::time::Instant;

use super::{ClaimReply, Event, EventLoop};
use crate::{
    dedupe::Token,
    inbox::{
        InboxStore,
        driver::{ClaimParams, step},
        worker::outcome::Next,
    },
};

const MAX_CLAIM: u32 = 1024;
const MAX_CLAIM_BYTES: u64 = 8 << 20;

// Backpressure: claiming pauses while any of these limits is reached.
const MAX_HELD_BYTES: u64 = 64 << 20;
const MAX_UNRECORDED: usize = 2048;
/// Limited because each running dead letter callback keeps a body in memory.
const MAX_CALLBACKS: usize = 16;

impl<S: InboxStore> EventLoop<S> {
    pub(super) fn claim(&mut self) {
        let has_room = self.held_bytes < MAX_HELD_BYTES
            && self.busy.callbacks < MAX_CALLBACKS
            && self.unrecorded < MAX_UNRECORDED;
        let is_time = self.pacer.should_claim() && self.pacer.linger_until().is_none();
        if self.busy.claim || !has_room || self.is_shutting_down() || !is_time {
            return;
        }
        let prefetch = match self.source.batch_size {
            None => self.pacer.prefetch(self.pool.concurrency),
            Some(_) => 0,
        };
        // With jobs still queued, it claims only to refill the prefetch. Otherwise it first waits
        // for a free slot, so that it takes no work that another worker could start sooner.
        let slot = match self.queue.has_next(false) {
            true if self.queue.len() < prefetch / 2 => None,
            true => return,
            false => match self.take_slot() {
                None => return,
                slot => slot,
            },
        };
        let free = self.pool.slots.available_permits() as u32 + u32::from(slot.is_some());
        let limit = self.source.batch_size.unwrap_or((free + prefetch).min(MAX_CLAIM));

        self.busy.claim = true;
        let max_candidates = self.pacer.claim_started(limit);
        let (source, token, requested_at) = (self.source.clone(), Token::random(), Instant::now());
        let (from_lane, retries_first) = (self.pacer.next_lane.clone(), self.pacer.retries_first);
        self.tasks.spawn(async move {
            let params = ClaimParams {
                endpoint: source.endpoint(),
                token,
                lease: source.lease,
                limit,
                max_candidates,
                max_bytes: MAX_CLAIM_BYTES,
                tenant_limit: source.tenant_limit,
                from_lane: from_lane.as_deref(),
                retries_first,
            };
            let result = step(source.store().claim(params)).await;
            Event::Claimed(ClaimReply { token, requested_at, slot, result })
        });
    }

    pub(super) fn on_claimed(
        &mut self,
        ClaimReply { token, requested_at, slot, result }: ClaimReply,
    ) {
        self.busy.claim = false;
        self.slot = self.slot.take().or(slot);
        if result.is_err() {
            self.leases.abandon(token);
        }
        let claimed = self.ok_or_log("claim deliveries", result).unwrap_or_default();
        self.pacer.claim_ended(requested_at, &claimed);
        let numbers = claimed.deliveries.iter().map(|delivery| delivery.number).collect();
        let (lease, mut to_run) = (self.leases.add(token, requested_at, numbers), Vec::new());
        for delivery in claimed.deliveries {
            self.claimed += 1;
            self.held_bytes += delivery.record.body.len() as u64;
            match self.source.accept(delivery, token) {
                Next::Handle(held) => to_run.push(held),
                Next::Settle(outcome) => self.record(outcome),
            }
        }
        self.queue.add(to_run, &lease, self.source.batch_size.is_some());
    }
}
