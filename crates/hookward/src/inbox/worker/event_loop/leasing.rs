//! Renews this worker's leases, and rescues deliveries whose lease has expired.

use tokio::time::Instant;

use super::{Event, EventLoop};
use crate::{
    dedupe::Token,
    inbox::{
        InboxStore,
        driver::{RenewParams, RescueParams, StoreError, step},
        worker::outcome::LEASE_LOST,
    },
};

impl<S: InboxStore> EventLoop<S> {
    pub(super) fn renew(&mut self) {
        let tokens = self.leases.due_for_renewal();
        if !tokens.is_empty() && !self.busy.renew {
            self.busy.renew = true;
            let (source, requested_at) = (self.source.clone(), Instant::now());
            self.tasks.spawn(async move {
                let params = RenewParams {
                    endpoint: source.endpoint(),
                    tokens: &tokens,
                    lease: source.lease,
                };
                let result = step(source.store().renew(params)).await;
                Event::Renewed { tokens, requested_at, result }
            });
        }
    }

    pub(super) fn on_renewed(
        &mut self,
        tokens: &[Token],
        requested_at: Instant,
        result: Result<Vec<i64>, StoreError>,
    ) {
        self.busy.renew = false;
        if let Some(running) = self.ok_or_log("renew its leases", result) {
            self.leases.renewed(tokens, requested_at, &running.into_iter().collect());
        }
    }

    pub(super) fn rescue(&mut self) {
        if !self.is_shutting_down() && !self.busy.rescue {
            self.busy.rescue = true;
            let (source, held, abandoned) =
                (self.source.clone(), self.leases.held(), self.leases.abandoned());
            self.tasks.spawn(async move {
                let (endpoint, error) = (source.endpoint(), LEASE_LOST);
                let params = RescueParams { endpoint, held: &held, abandoned: &abandoned, error };
                Event::Rescued(step(source.store().rescue(params)).await)
            });
        }
    }

    /// A rescue is the one write that runs at every tick, so it also serves as the heartbeat.
    pub(super) fn on_rescued(&mut self, result: Result<u64, StoreError>) {
        self.busy.rescue = false;
        self.source.heartbeat.set(result.is_ok() && !self.is_shutting_down());
        if let Some(count @ 1..) = self.ok_or_log("look for expired leases", result) {
            let endpoint = self.source.endpoint();
            tracing::warn!(
                endpoint,
                count,
                "requeued deliveries whose lease expired; their worker died or lost its database connection"
            );
            self.pacer.wake();
        }
    }
}
