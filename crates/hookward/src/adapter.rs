//! For writing a framework adapter. An adapter translates, and decides nothing.
//!
//! It calls [`Verified::read`], [`Verified::claim`] and [`Claimed::run`] in turn, sends the first
//! [`Reply`] that any of them returns, and wraps the whole in [`Detach`].

use std::{
    borrow::Cow,
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

pub use crate::receiver::{Claimed, Verified};
use crate::{Delivery, FromDelivery, provider::Handshake, telemetry::LogLimit};

/// An answer that Hookward gives in place of a handler.
#[derive(Debug, Clone)]
pub struct Reply {
    status: u16,
    content_type: &'static str,
    body: Cow<'static, str>,
}

impl Reply {
    /// The reason is fixed by the status: the cause is the operator's business, not the caller's.
    pub(crate) fn with_status(status: u16) -> Self {
        let reason = match status {
            200 => "",
            401 => "webhook not verified",
            413 => "webhook body too large",
            415 => "webhook content encoding not supported",
            503 => "webhook not taken now, retry later",
            _ => "webhook not handled",
        };
        Self { status, content_type: "text/plain; charset=utf-8", body: reason.into() }
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The headers, with names in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let retry_after = (self.status == 503).then_some(("retry-after", "10"));
        [("content-type", self.content_type)].into_iter().chain(retry_after)
    }

    /// The body.
    pub fn into_body(self) -> String {
        self.body.into_owned()
    }
}

impl From<Handshake> for Reply {
    fn from(Handshake { status, content_type, body }: Handshake) -> Self {
        Self { status, content_type, body: body.into() }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.body)
    }
}

impl std::error::Error for Reply {}

/// What a handler answered.
pub trait Response {
    /// Its HTTP status, or `None` for an error that has none.
    fn status(&self) -> Option<u16>;

    /// Changes that status.
    fn set_status(&mut self, status: u16);
}

impl<B, E> Response for Result<http::Response<B>, E> {
    fn status(&self) -> Option<u16> {
        Some(self.as_ref().ok()?.status().as_u16())
    }

    fn set_status(&mut self, status: u16) {
        if let (Ok(response), Ok(status)) = (self, status.try_into()) {
            *response.status_mut() = status;
        }
    }
}

/// Does an extractor's work on the delivery that the middleware left in the request, if any.
pub fn extract<T: FromDelivery>(delivery: Option<&Delivery>) -> Result<T, Reply> {
    static LOG_LIMIT: LogLimit = LogLimit::new();
    let cause = match delivery.map(Delivery::parse) {
        Some(Ok(event)) => return Ok(event),
        Some(Err(error)) => format!("{error}; fix the handler's type, and a retry will reach it"),
        None => "WebhookEvent is used on a route without Hookward's layer or middleware".to_owned(),
    };
    if let Some(suppressed) = LOG_LIMIT.admit() {
        let (provider, id) = (delivery.map(Delivery::provider), delivery.and_then(Delivery::id));
        tracing::error!(provider, id, suppressed, "{cause}");
    }
    Err(Reply::with_status(500))
}

/// Call it once where `receiver` is mounted to store its deliveries in `inbox`.
///
/// # Panics
/// If the inbox is already mounted for another provider.
#[cfg(feature = "inbox")]
#[track_caller]
pub fn mount<S: crate::inbox::InboxStore>(
    receiver: &crate::Receiver,
    inbox: &crate::inbox::Inbox<S>,
) {
    #[expect(clippy::panic, reason = "a router refuses a wrong route this way, at start-up")]
    if let Err(error) = inbox.reserve_for(receiver.provider().name()) {
        panic!("{error}");
    }
}

/// A future that is handed to `spawn` if it is dropped part way, as when the sender hangs up.
#[must_use]
pub struct Detach<F: ?Sized> {
    future: Option<Pin<Box<F>>>,
    started: bool,
    spawn: fn(Pin<Box<F>>),
}

impl<F: ?Sized> Detach<F> {
    /// Wraps `future`.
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
