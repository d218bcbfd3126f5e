use std::{pin::pin, time::Duration};

use tokio::time::Instant;
use tracing::Instrument;

use super::{Receiver, Verified, outcome::Outcome};
use crate::{
    Delivery,
    adapter::{Reply, Response},
    dedupe::{Claim, Key, Token},
    guard::{Interrupted, call_within, guarded},
    telemetry::metric,
};

/// With the store timeout, covers the time to record an outcome, so that two attempts never overlap.
const LEASE_MARGIN: Duration = Duration::from_secs(2);

/// A delivery that no other attempt is handling or has handled.
#[derive(Debug)]
#[must_use]
pub struct Claimed<'a> {
    verified: Verified<'a>,
    claim: Option<(Key, Token)>,
    start: Instant,
}

impl<'a> Verified<'a> {
    /// Claims the delivery's id for an inline handler.
    pub async fn claim(self) -> Result<Claimed<'a>, Reply> {
        let shared = &self.receiver.0;
        if let Err(failure) = self.slot.admit_handler() {
            return Err(self.failed(failure));
        }
        let start = Instant::now();
        let Some(id) = self.delivery.id() else {
            return Ok(Claimed { verified: self, claim: None, start });
        };
        let (key, token) =
            (Key::new(&shared.endpoint, self.delivery.tenant(), id), Token::random());
        let lease = shared.handler_timeout + shared.store_timeout + LEASE_MARGIN;
        match call_within(shared.store_timeout, shared.store.claim_key(key, token, lease)).await {
            Ok(Claim::Won) => Ok(Claimed { verified: self, claim: Some((key, token)), start }),
            Ok(Claim::Done) => Err(self.succeeded(Outcome::Duplicate)),
            Ok(Claim::InFlight) => Err(self.failed(Outcome::InFlight.because(
                "another attempt is handling this id; if that is common, the handler is too slow",
            ))),
            Err(error) => {
                // The claim may land all the same, and would then block retries for a whole lease.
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
}

impl Claimed<'_> {
    /// Runs the handler and records its outcome. The error stands in for a handler that panicked
    /// or ran out of time, so `handler` must do all its work inside the future that it returns.
    pub async fn run<F: Future<Output: Response>>(
        self,
        handler: impl FnOnce(Delivery) -> F,
    ) -> Result<F::Output, Reply> {
        let shared = &self.verified.receiver.0;
        // The block drops a cancelled handler before its id is released.
        let result = {
            let handling = pin!(
                handler(self.verified.delivery.clone()).instrument(self.verified.span.clone())
            );
            guarded(handling, || self.start + shared.handler_timeout).await
        };
        metric!(histogram, "hookward_handler_seconds", "provider" => shared.rules.provider.name(); record(self.start.elapsed()));
        self.record(matches!(result.as_ref().map(Response::status), Ok(Some(200..=299)))).await;
        self.answer(result)
    }

    async fn record(&self, succeeded: bool) {
        let (Some((key, token)), Verified { receiver, delivery, span, .. }) =
            (self.claim, &self.verified)
        else {
            return;
        };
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
        let (verified, provider) = (&self.verified, &self.verified.receiver.0.rules.provider);
        let mut response = result.map_err(|why| {
            verified.failed(match why {
                Interrupted::Panicked(_) => {
                    Outcome::HandlerPanicked.because("the handler panicked")
                }
                Interrupted::TimedOut => Outcome::HandlerTimedOut
                    .because("the handler was cancelled; raise handler_timeout or use the inbox"),
            })
        })?;
        let failed = |cause: String| verified.failed(Outcome::HandlerFailed.because(cause));
        match response.status() {
            Some(200..=299) => {
                if provider.needs_200 {
                    response.set_status(200);
                }
                verified.succeeded(Outcome::Handled)
            }
            Some(status @ (400..=428 | 430..=499)) if provider.drops_on_4xx => {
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
}
