use std::{fmt, time::Duration};

use crate::BoxError;

/// Why a worker's handler failed, and whether to retry. Any error converts with `?`, and is retried
/// with backoff.
///
/// ```
/// # use hookward::{BoxError, Delivery, Provider, inbox::*, testing::*};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// # let store = MemoryInboxStore::new();
/// # let inbox = Inbox::new(store.clone(), "renders");
/// # let sender = Sender::random(Provider::doquill());
/// async fn handle(delivery: Delivery) -> Result<(), HandlerError> {
///     match delivery.id() {
///         Some("unknown") => Err(HandlerError::permanent("no such account")),
///         _ => Err("the connection was reset".into()),
///     }
/// }
///
/// for id in ["unknown", "flaky"] {
///     sender.request("{}").id(id).deliver(&inbox, None).await;
/// }
/// let entries = drain(Worker::new(inbox, handle).max_attempts(3)).await;
/// assert_eq!((entries[0].state, entries[0].attempts), (State::Dead, 1));
/// assert_eq!((entries[1].state, entries[1].attempts), (State::Dead, 3));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct HandlerError {
    error: BoxError,
    pub(super) retry: Retry,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Retry {
    WithBackoff,
    After(Duration),
    Never,
}

impl HandlerError {
    /// An error that retrying cannot fix. The delivery becomes dead at once.
    pub fn permanent(error: impl Into<BoxError>) -> Self {
        Self { error: error.into(), retry: Retry::Never }
    }

    /// Retries after `wait`, as a `Retry-After` header asks. This does not count as an attempt.
    ///
    /// Each wait is capped at 24 hours. Once a delivery's waits add up to 24 hours, counting each
    /// as at least a second, further ones count as attempts like any other failure.
    pub fn retry_after(error: impl Into<BoxError>, wait: Duration) -> Self {
        Self { error: error.into(), retry: Retry::After(wait) }
    }
}

impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self { error: error.into(), retry: Retry::WithBackoff }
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
