//! One attempt at one delivery, and what becomes of the delivery after it.

use std::{fmt, pin::pin};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;
use tracing::Instrument;

use super::{Change, InboxStore, Leased, Record, State, Transaction, Worker, record::storable};
use crate::{BoxError, dedupe::Token, guard::guarded, telemetry::metric};

const MAX_ERROR_CHARS: usize = 2000;

/// Why a worker's handler failed. Any error converts with `?`, and is retried.
#[derive(Debug)]
pub struct HandlerError {
    error: BoxError,
    permanent: bool,
}

impl HandlerError {
    /// An error that no retry can mend. The delivery is dead at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { error: error.into(), permanent: true }
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self { error: error.into(), permanent: false }
    }
}

/// Shows the error and its sources.
impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.error)?;
        std::iter::successors(self.error.source(), |error| error.source())
            .try_for_each(|source| write!(f, ": {source}"))
    }
}

impl<S: InboxStore> Worker<S> {
    /// Returns the change to apply, or nothing if the handler's transaction settled the matter.
    pub(super) async fn attempt(
        &self,
        Leased { number, attempts, record }: Leased,
        token: Token,
    ) -> Option<Change> {
        let endpoint = &self.inbox.0.endpoint;
        let id = record.id.clone();
        let span = tracing::info_span!(
            "webhook",
            provider = record.provider,
            tenant = record.tenant,
            id,
            r#type = record.event_type,
            attempts
        );
        let change = |state| Change::new(number, token, state);
        if attempts > self.max_attempts {
            let error = "its worker died, or lost the database, during the last attempt";
            tracing::error!(parent: &span, endpoint, number, id, "the delivery is dead: {error}");
            metric!(counter, "hookward_inbox_attempts_total", "endpoint" => endpoint, "outcome" => "dead"; increment(1));
            return Some(Change {
                error: Some(error.to_owned()),
                refund: true,
                ..change(State::Dead)
            });
        }

        let start = Instant::now();
        let handling = self.handle(record, change(State::Done)).instrument(span.clone());
        let result = guarded(pin!(handling), || start + self.timeout).await;
        metric!(histogram, "hookward_inbox_handler_seconds", "endpoint" => endpoint; record(start.elapsed()));
        let failure = match result.unwrap_or_else(|why| Err(format!("the handler {why}").into())) {
            Ok(rest) => {
                tracing::debug!(parent: &span, "webhook handled");
                metric!(counter, "hookward_inbox_attempts_total", "endpoint" => endpoint, "outcome" => "done"; increment(1));
                return rest;
            }
            Err(failure) => failure,
        };

        let error: String = storable(&failure.to_string()).chars().take(MAX_ERROR_CHARS).collect();
        let next = if failure.permanent || attempts == self.max_attempts {
            tracing::error!(parent: &span, endpoint, number, id, attempts, error, "the delivery is dead; mend the cause, then retry it");
            change(State::Dead)
        } else {
            let delays = ExponentialBuilder::new()
                .with_min_delay(self.first_delay)
                .with_max_delay(self.longest_delay);
            let delay = delays
                .with_jitter()
                .without_max_times()
                .build()
                .take(attempts.min(64) as usize)
                .last()
                .unwrap_or_default();
            tracing::warn!(parent: &span, endpoint, number, id, attempts, error, "the attempt failed; the next is in {delay:.1?}");
            Change { delay, ..change(State::Pending) }
        };
        metric!(counter, "hookward_inbox_attempts_total", "endpoint" => endpoint, "outcome" => if next.state == State::Dead { "dead" } else { "retry" }; increment(1));
        Some(Change { error: Some(error), ..next })
    }

    async fn handle(&self, record: Record, done: Change) -> Result<Option<Change>, HandlerError> {
        let store = &self.inbox.0.store;
        let (transaction, returned) = Transaction::new(store.clone());
        let handling = (self.handler)(record.into_delivery()?, transaction)?;
        handling.await?;
        match returned.await? {
            None => Ok(Some(done)),
            Some(open) => match store.commit(open, &done).await? {
                true => Ok(None),
                false => Err("its lease was lost, so its transaction was rolled back".into()),
            },
        }
    }
}
