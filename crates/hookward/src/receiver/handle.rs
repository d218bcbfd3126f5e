//! Takes a verified request's events to an inline handler, or to the inbox.

use std::fmt;

use tracing::Span;

use super::{Receiver, Reply, Response, inline::InlineEvent, outcome::Failure, running::Slot};
use crate::Delivery;

/// An authentic request. [`Receiver::shutdown`] waits until it is dropped.
#[must_use]
pub struct Verified<'a> {
    pub(super) receiver: &'a Receiver,
    /// Never empty.
    pub(super) deliveries: Vec<Delivery>,
    pub(super) span: Span,
    pub(super) slot: Slot<'a>,
}

impl Verified<'_> {
    /// The events that the receiver wants: one, or several from a batch.
    pub fn deliveries(&self) -> &[Delivery] {
        &self.deliveries
    }

    /// Runs `handler` on each event that was not handled before, in order, and records the outcome.
    /// It returns the first failure, or else the last success. `Ok` is the handler's own response;
    /// `Err` is a [`Reply`] to send instead, which may be a success, such as for a duplicate.
    ///
    /// A batch stops early at the handler timeout, or at an [unattempted](Response::is_unattempted)
    /// event. Its retry starts there, and wraps around.
    ///
    /// A panic or a timeout is caught only inside the future that `handler` returns.
    pub async fn handle<F: Future<Output: Response>>(
        self,
        mut handler: impl FnMut(Delivery) -> F,
    ) -> Result<F::Output, Reply> {
        self.slot.admit_handler().map_err(|failure| self.failed(failure))?;
        match &self.deliveries[..] {
            [delivery] => {
                InlineEvent { receiver: self.receiver, delivery, span: &self.span }
                    .handle(handler)
                    .await
            }
            _ => self.handle_batch(&mut handler).await,
        }
    }

    /// Commits the events to an inbox, all or none. Its unique key drops repeats.
    #[cfg(feature = "inbox")]
    pub async fn store<S: crate::inbox::InboxStore>(self, inbox: &crate::inbox::Inbox<S>) -> Reply {
        let shared = &self.receiver.0;
        // Instrumented, so that the worker's span can link to this one.
        let storing =
            tracing::Instrument::instrument(inbox.enqueue_all(&self.deliveries), self.span.clone());
        if let Err(error) = crate::guard::call_within(shared.store_timeout, storing).await {
            let cause = format!("the inbox could not store the delivery: {error}");
            return self.failed(super::Outcome::StoreFailed.because(cause));
        }
        let stored = || shared.reporter.succeeded(&self.span, super::Outcome::Stored);
        self.deliveries.iter().skip(1).for_each(|_| drop(stored()));
        stored()
    }

    pub(super) fn failed(&self, failure: Failure) -> Reply {
        self.receiver.0.reporter.failed(&self.span, self.deliveries.first(), failure)
    }
}

impl fmt::Debug for Verified<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verified").field(&self.deliveries).finish()
    }
}
