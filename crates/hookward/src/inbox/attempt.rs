//! One attempt at one delivery, and what becomes of the delivery after it.

use std::{fmt, pin::pin};

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;
use tracing::Instrument;

use super::{Attempt, Change, InboxStore, Record, State, Transaction, Worker, record::storable};
use crate::{BoxError, guard::guarded, telemetry::metric};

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
        let mut text = self.error.to_string();
        for source in std::iter::successors(self.error.source(), |error| error.source()) {
            // Many errors already quote their source.
            if !text.contains(&source.to_string()) {
                text = format!("{text}: {source}");
            }
        }
        f.write_str(&text)
    }
}

impl<S: InboxStore> Worker<S> {
    /// Returns the change to apply, or nothing if the handler's transaction settled the matter.
    pub(super) async fn attempt(&self, attempt: Attempt, record: Record) -> Option<Change> {
        let Record { provider, tenant, id, event_type, .. } = &record;
        let span = tracing::info_span!("webhook", provider, tenant, id, r#type = event_type);
        let start = Instant::now();
        let handling = self.handle(record, Change::new(attempt, State::Done));
        let result =
            guarded(pin!(handling.instrument(span.clone())), || start + self.timeout).await;
        metric!(histogram, "hookward_inbox_handler_seconds", "endpoint" => self.inbox.0.endpoint; record(start.elapsed()));

        let _entered = span.enter();
        match result.unwrap_or_else(|why| Err(format!("the handler {why}").into())) {
            Ok(rest) => {
                tracing::debug!("webhook handled");
                self.count("done");
                rest
            }
            Err(failure) => Some(self.after_failure(attempt, &failure)),
        }
    }

    pub(super) fn after_failure(&self, attempt: Attempt, failure: &HandlerError) -> Change {
        let (endpoint, Attempt { number, attempts, .. }) = (&self.inbox.0.endpoint, attempt);
        let error: String = storable(&failure.to_string()).chars().take(MAX_ERROR_CHARS).collect();
        let next = if failure.permanent || attempts >= self.max_attempts {
            tracing::error!(
                endpoint,
                number,
                attempts,
                error,
                "the delivery is dead; mend the cause, then retry it"
            );
            self.count("dead");
            Change::new(attempt, State::Dead)
        } else {
            let backoff = ExponentialBuilder::new()
                .with_min_delay(self.first_delay)
                .with_max_delay(self.longest_delay);
            let delays = backoff.with_jitter().with_max_times(attempts.min(64) as usize).build();
            let delay = delays.last().unwrap_or_default();
            tracing::warn!(
                endpoint,
                number,
                attempts,
                error,
                "the attempt failed; the next is in {delay:.1?}"
            );
            self.count("retry");
            Change { delay, ..Change::new(attempt, State::Pending) }
        };
        Change { error: Some(error), ..next }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    fn count(&self, outcome: &'static str) {
        metric!(counter, "hookward_inbox_attempts_total", "endpoint" => self.inbox.0.endpoint, "outcome" => outcome; increment(1));
    }

    async fn handle(&self, record: Record, done: Change) -> Result<Option<Change>, HandlerError> {
        let store = &self.inbox.0.store;
        let (transaction, returned) = Transaction::new(store.clone());
        let handling = (self.handler)(record.into_delivery()?, transaction)?;
        handling.await?;
        match returned.await? {
            None => Ok(Some(done)),
            // Boxed, or every task would be allocated and copied with room for it.
            Some(open) => match Box::pin(store.commit(open, &done)).await? {
                true => Ok(None),
                false => Err("its lease was lost, so its transaction was rolled back".into()),
            },
        }
    }
}
