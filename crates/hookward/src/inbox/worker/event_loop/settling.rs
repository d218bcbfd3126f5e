//! Collects outcomes, writes them to the store in batches, and reports dead letters.

use std::mem::take;

use tokio::time::Instant;

use super::{Event, EventLoop};
use crate::{
    guard::guarded,
    inbox::{
        InboxStore, State,
        worker::{
            dead_letter::DeadLetter,
            outcome::Outcome,
            pacer::LINGER,
            settle::{Settled, settle},
        },
    },
};

impl<S: InboxStore> EventLoop<S> {
    pub(super) fn record(&mut self, outcome: Outcome) {
        self.leases.finished(outcome.change.token, outcome.change.number);
        self.unrecorded += 1;
        self.outcomes.push(outcome);
    }

    pub(super) fn settle(&mut self) {
        let is_under_load = self.queue.len() > 0 || self.pacer.linger_until().is_some();
        let is_time = !is_under_load || Instant::now() >= self.next_settle;
        if is_time && !self.outcomes.is_empty() && !self.busy.settle {
            self.busy.settle = true;
            self.next_settle = Instant::now() + LINGER;
            let (source, outcomes) = (self.source.clone(), take(&mut self.outcomes));
            self.tasks.spawn(async move { Event::Settled(settle(&source, outcomes).await) });
        }
    }

    pub(super) fn on_settled(&mut self, Settled { recorded, deferred, error }: Settled) {
        self.busy.settle = false;
        self.ok_or_log("record outcomes", error.map_or(Ok(()), Err));
        self.deferred.extend(deferred);
        for (Outcome { change, delivery }, state) in recorded {
            // This may have unblocked an order key, or taken a tenant below its limit.
            self.pacer.wake();
            self.leases.settled(change.token);
            self.quarantined.take_if(|(number, _)| *number == change.number);
            self.unrecorded -= 1;
            self.held_bytes -= delivery.body().len() as u64;
            if change.state == State::Dead && state == Some(State::Dead) {
                let (endpoint, error) =
                    (self.source.endpoint().to_owned(), change.error.unwrap_or_default());
                self.spawn_callback(DeadLetter {
                    number: change.number,
                    endpoint,
                    delivery,
                    error,
                });
            }
        }
    }

    fn spawn_callback(&mut self, letter: DeadLetter) {
        let Some(callback) = self.source.on_dead_letter.clone() else { return };
        let (number, deadline) = (letter.number, Instant::now() + self.source.timeout);
        let calling = async move {
            if let Err(why) = guarded(async { callback(letter).await }, deadline).await {
                tracing::error!(
                    number,
                    error = why.to_string(),
                    "the on_dead_letter callback failed"
                );
            }
            Event::CallbackFinished
        };
        self.busy.callbacks += 1;
        self.tasks.spawn_on(calling, &self.pool.runtime);
    }
}
