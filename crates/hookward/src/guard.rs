//! Keeps code that we do not control from hanging or unwinding through ours.

use std::{
    any::Any,
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    task::Poll,
    time::Duration,
};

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

/// Runs `future` until the `deadline`, which is asked for only if the future has to wait.
pub(crate) async fn guarded<F: Future>(
    mut future: Pin<&mut F>,
    deadline: impl FnOnce() -> Instant,
) -> Result<F::Output, Interrupted> {
    let mut caught =
        poll_fn(|cx| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(cx))) {
            Ok(poll) => poll.map(Ok),
            Err(panic) => Poll::Ready(Err(Interrupted::Panicked(message(&*panic).into()))),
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

fn message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
