//! Bounds calls into user code and stores, so that a hang or a panic there becomes an error.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};

use crate::BoxError;

/// Why a future gave no output.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Interrupted {
    #[error("panicked: {0}")]
    Panicked(Box<str>),
    #[error("timed out")]
    TimedOut,
}

/// Runs `future` until the `deadline`, and catches a panic in it. `future` has been dropped by the
/// time this completes, so the caller can then release whatever it was using.
pub(crate) fn guarded<F: Future>(
    future: F,
    deadline: Instant,
) -> impl Future<Output = Result<F::Output, Interrupted>> {
    timeout_at(deadline, AssertUnwindSafe(future).catch_unwind()).map(|result| match result {
        Ok(caught) => caught.map_err(|panic| Interrupted::Panicked(message(&*panic).into())),
        Err(_) => Err(Interrupted::TimedOut),
    })
}

/// Calls a store or a secret lookup.
pub(crate) async fn call_within<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    guarded(call, Instant::now() + timeout).await?
}

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
