use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

/// A future that keeps running if it is dropped unfinished, as happens when the sender disconnects.
///
/// Otherwise a handler could be cancelled halfway through its work, with its id still claimed.
#[must_use]
pub struct Detach<F: ?Sized> {
    future: Option<Pin<Box<F>>>,
    started: bool,
    spawn: fn(Pin<Box<F>>),
}

impl<F: ?Sized> Detach<F> {
    /// Wraps `future`. If it is dropped after its first poll, `spawn` is given the rest to run.
    pub fn new(future: Pin<Box<F>>, spawn: fn(Pin<Box<F>>)) -> Self {
        Self { future: Some(future), started: false, spawn }
    }
}

impl<F: Future + ?Sized> Future for Detach<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.started = true;
        let Some(future) = &mut self.future else { return Poll::Pending };
        let output = ready!(future.as_mut().poll(cx));
        self.future = None;
        Poll::Ready(output)
    }
}

impl<F: ?Sized> Drop for Detach<F> {
    fn drop(&mut self) {
        if let Some(future) = self.future.take()
            && self.started
            && !std::thread::panicking()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            (self.spawn)(future);
        }
    }
}

impl<F: ?Sized> fmt::Debug for Detach<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detach").finish_non_exhaustive()
    }
}
