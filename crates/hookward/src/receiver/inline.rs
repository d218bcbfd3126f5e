//! Handles one event inline: claims its id, runs the handler, and records the outcome.

use std::time::Duration;

use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::{
    Receiver, Reply, Response,
    outcome::{Failure, Outcome},
};
use crate::{
    Delivery,
    dedupe::{Claim, Key, Token},
    guard::{Interrupted, call_within, guarded},
    telemetry::metric,
};

/// A lease lasts for the handler timeout, the store timeout and this margin. It therefore outlives
/// the attempt and the recording of its outcome, and two attempts never overlap.
const LEASE_MARGIN: Duration = Duration::from_secs(2);

pub(super) struct InlineEvent<'a> {
    pub(super) receiver: &'a Receiver,
    pub(super) delivery: &'a Delivery,
    pub(super) span: &'a Span,
}

type Lease = Option<(Key, Token)>;

impl InlineEvent<'_> {
    /// Returns the handler's response, or as the error a [`Reply`] to send instead of it.
    pub(super) async fn handle<F: Future<Output: Response>>(
        &self,
        handler: impl FnOnce(Delivery) -> F,
    ) -> Result<F::Output, Reply> {
        let (shared, start) = (&self.receiver.0, Instant::now());
        let lease = self.claim().await?;
        let handling = handler(self.delivery.clone()).instrument(self.span.clone());
        let result = guarded(handling, start + shared.handler_timeout).await;
        metric!(histogram, "hookward_handler_seconds", "provider" => shared.rules.provider.name(); record(start.elapsed()));
        let succeeded = matches!(result.as_ref().map(Response::status), Ok(Some(200..=299)));
        self.record(lease, succeeded).await;
        self.answer(result)
    }

    async fn claim(&self) -> Result<Lease, Reply> {
        let shared = &self.receiver.0;
        let Some(id) = self.delivery.id() else { return Ok(None) };
        let (key, token) =
            (Key::new(&shared.endpoint, self.delivery.tenant(), id), Token::random());
        let lease = shared.handler_timeout + shared.store_timeout + LEASE_MARGIN;
        match call_within(shared.store_timeout, shared.store.claim_key(key, token, lease)).await {
            Ok(Claim::Won) => Ok(Some((key, token))),
            Ok(Claim::Done) => Err(self.succeeded(Outcome::Duplicate)),
            Ok(Claim::InFlight) => Err(self.failed(Outcome::InFlight.because(
                "another attempt is handling this id; if that is common, the handler is too slow",
            ))),
            Err(error) => {
                // The claim may still have been written, and would block retries for a whole lease.
                let Receiver(shared) = self.receiver.clone();
                tokio::spawn(async move {
                    call_within(shared.store_timeout, shared.store.release_key(key, token)).await
                });
                Err(self.failed(
                    Outcome::StoreFailed.because(format!("the dedupe store failed: {error}")),
                ))
            }
        }
    }

    async fn record(&self, lease: Lease, succeeded: bool) {
        let (Some((key, token)), Self { receiver, delivery, span }) = (lease, self) else { return };
        let (call, risk) = match succeeded {
            true => {
                (receiver.0.store.complete_key(key, token), "a later repeat may be handled again")
            }
            false => {
                (receiver.0.store.release_key(key, token), "retries get 503 until the lease ends")
            }
        };
        if let Err(error) = call_within(receiver.0.store_timeout, call).await {
            let cause = format!("the dedupe store did not record the outcome, so {risk}: {error}");
            receiver.0.reporter.warn(span, Some(delivery), Outcome::StoreFailed.because(cause));
        }
    }

    fn answer<R: Response>(&self, result: Result<R, Interrupted>) -> Result<R, Reply> {
        let provider = self.receiver.provider();
        let mut response = result.map_err(|why| {
            self.failed(match why {
                Interrupted::Panicked(_) => {
                    Outcome::HandlerPanicked.because("the handler panicked")
                }
                Interrupted::TimedOut => Outcome::HandlerTimedOut
                    .because("the handler was cancelled; raise handler_timeout or use the inbox"),
            })
        })?;
        let failed = |cause: String| self.failed(Outcome::HandlerFailed.because(cause));
        match response.status() {
            Some(200..=299) => {
                let reply = self.succeeded(Outcome::Handled);
                if provider.empty_reply || provider.success_status == Some(204) {
                    return Err(reply);
                }
                provider.success_status.into_iter().for_each(|status| response.set_status(status));
                reply
            }
            Some(status) if provider.final_statuses.contains(&status) => {
                response.set_status(500);
                failed(format!(
                    "the handler answered {status}, sent as 500 so that the event is retried; \
                     answer 2xx to discard it"
                ))
            }
            Some(status) => {
                failed(format!("the handler answered {status}; a retry will run it again"))
            }
            None => failed("the handler's service failed; a retry will run it again".to_owned()),
        };
        Ok(response)
    }

    fn succeeded(&self, outcome: Outcome) -> Reply {
        self.receiver.0.reporter.succeeded(self.span, outcome)
    }

    fn failed(&self, failure: Failure) -> Reply {
        self.receiver.0.reporter.failed(self.span, Some(self.delivery), failure)
    }
}
