//! Keeps code that we do not control from hanging or unwinding through ours.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

use tokio::time::{Instant, timeout_at};

use crate::BoxError;

#[cfg(feature = "inbox")]
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a future gave no output.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Interrupted {
    #[error("panicked")]
    Panicked,
    #[error("timed out")]
    TimedOut,
}

/// Runs `future` until the `deadline`, which is asked for only if the future has to wait.
pub(crate) async fn guarded<F: Future>(
    mut future: Pin<&mut F>,
    deadline: impl FnOnce() -> Instant,
) -> Result<F::Output, Interrupted> {
    let mut caught =
        poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
            Ok(poll) => poll.map(Ok),
            Err(_) => Poll::Ready(Err(Interrupted::Panicked)),
        });
    if let Poll::Ready(output) = poll_fn(|cx| Poll::Ready(Pin::new(&mut caught).poll(cx))).await {
        return output;
    }
    // Boxed, like all that only a slow request needs: past 1 KiB, a future is much slower to allocate.
    Box::pin(timeout_at(deadline(), caught)).await.unwrap_or(Err(Interrupted::TimedOut))
}

/// Calls a store or a secret lookup.
pub(crate) async fn call_within<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    guarded(pin!(call), || Instant::now() + timeout).await?
}

/// Calls a store on the inbox's own behalf.
#[cfg(feature = "inbox")]
pub(crate) async fn call_store<T>(
    call: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    call_within(STORE_TIMEOUT, call).await
}
