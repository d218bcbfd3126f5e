use std::{borrow::Cow, fmt};

use super::Outcome;
use crate::provider::Handshake;

/// A response that Hookward sends instead of a handler's. It can be a success, such as the 200 for
/// a duplicate: see its [`outcome`](Self::outcome).
#[derive(Debug, Clone)]
pub struct Reply {
    outcome: Outcome,
    status: u16,
    content_type: &'static str,
    body: Cow<'static, str>,
}

impl Reply {
    /// The standard reply for `outcome`. Its body depends only on the status, so that it tells an
    /// attacker nothing; the cause goes to the log.
    pub fn new(outcome: Outcome) -> Self {
        let status = outcome.status();
        let reason = match status {
            200 => "",
            401 => "webhook not verified",
            413 => "webhook body too large",
            415 => "webhook content encoding not supported",
            503 => "webhook not taken now, retry later",
            _ => "webhook not handled",
        };
        Self { outcome, status, content_type: "text/plain; charset=utf-8", body: reason.into() }
    }

    pub(super) fn with_status(self, status: Option<u16>) -> Self {
        Self { status: status.unwrap_or(self.status), ..self }
    }

    /// The result of the request.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The headers, with names in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
        let extra = match self.outcome {
            // A handshake may echo the caller's text, which a browser must not render as HTML.
            Outcome::Handshake => Some(("x-content-type-options", "nosniff")),
            _ => (self.status == 503).then_some(("retry-after", "10")),
        };
        [("content-type", self.content_type)].into_iter().chain(extra)
    }

    /// The body.
    pub fn into_body(self) -> String {
        self.body.into_owned()
    }
}

impl From<Handshake> for Reply {
    fn from(Handshake { status, content_type, body }: Handshake) -> Self {
        Self { outcome: Outcome::Handshake, status, content_type, body: body.into() }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.body)
    }
}

impl std::error::Error for Reply {}

/// A handler's response, in a framework's own type.
pub trait Response {
    /// Its HTTP status, or `None` for an error that has none.
    fn status(&self) -> Option<u16>;

    /// Changes that status.
    fn set_status(&mut self, status: u16);

    /// Whether the adapter could not pass this event, or any later one of its batch, to the handler.
    /// The batch then stops, and its retry starts with this event. Its status must not be 2xx.
    fn is_unattempted(&self) -> bool {
        false
    }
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
