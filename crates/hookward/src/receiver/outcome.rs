//! Every outcome of a request, with the HTTP status that it is sent as.

use std::{borrow::Cow, fmt};

use crate::VerifyError;

macro_rules! outcomes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $status:literal;)*) => {
        /// The result of a request, or of one event of a batch.
        ///
        /// A reply that Hookward itself makes has it in the response's extensions, for your own
        /// middleware to read. It displays as its name in logs and metrics.
        ///
        /// ```
        /// assert_eq!(hookward::Outcome::BadSignature.to_string(), "bad_signature");
        /// ```
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Outcome {
            $($(#[$doc])* $variant,)*
        }

        impl Outcome {
            pub(super) const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in logs and metrics, such as `bad_signature`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub(super) fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)*
                }
            }
        }
    };
}

// Some senders stop retrying after a 4xx, so nothing that may succeed later gets one.
outcomes! {
    /// The handler succeeded.
    Handled = "handled", 200;
    /// It is in the inbox.
    Stored = "stored", 200;
    /// Its id was handled before.
    Duplicate = "duplicate", 200;
    /// The receiver's `only` filter excludes its type.
    Ignored = "ignored", 200;
    /// The request was the sender's check of the endpoint.
    Handshake = "handshake", 200;
    /// The signature, or a part that it covers, is missing.
    Unsigned = "unsigned", 401;
    /// The signature is wrong.
    BadSignature = "bad_signature", 401;
    /// The signature matches no secret, during a rotation.
    Rotating = "rotating", 503;
    /// The time is malformed, or beyond the tolerance.
    BadTimestamp = "bad_timestamp", 401;
    /// The secret lookup knows no such tenant.
    UnknownTenant = "unknown_tenant", 401;
    /// The body, or the number of its events, is over the limit.
    TooLarge = "too_large", 413;
    /// The body is compressed.
    Encoded = "encoded", 415;
    /// Another attempt is handling its id.
    InFlight = "in_flight", 503;
    /// The body was cut short, or arrived too slowly.
    BodyIncomplete = "body_incomplete", 503;
    /// Too many handlers are running, or too many requests are waiting.
    Overloaded = "overloaded", 503;
    /// The receiver is shutting down.
    ShuttingDown = "shutting_down", 503;
    /// The secret lookup failed.
    LookupFailed = "lookup_failed", 503;
    /// The vendor could not be reached, for its keys or to confirm a subscription.
    KeysUnavailable = "keys_unavailable", 503;
    /// The dedupe store or the inbox failed.
    StoreFailed = "store_failed", 503;
    /// The handler did not answer 2xx.
    HandlerFailed = "handler_failed", 500;
    /// The handler ran out of time.
    HandlerTimedOut = "handler_timed_out", 503;
    /// The handler panicked.
    HandlerPanicked = "handler_panicked", 500;
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An outcome, and the log message that tells the operator its cause and remedy.
pub(crate) struct Failure {
    pub(super) outcome: Outcome,
    pub(super) cause: Cow<'static, str>,
    /// The tenant of a request that failed before it became a delivery.
    pub(super) tenant: Option<Box<str>>,
}

impl Failure {
    pub(super) fn for_tenant(self, tenant: Option<&str>) -> Self {
        Self { tenant: tenant.map(Box::from), ..self }
    }
}

impl Outcome {
    pub(crate) fn because(self, cause: impl Into<Cow<'static, str>>) -> Failure {
        Failure { outcome: self, cause: cause.into(), tenant: None }
    }
}

impl From<VerifyError> for Failure {
    fn from(error: VerifyError) -> Self {
        use VerifyError::{Early, MalformedTimestamp, Milliseconds, Missing, Stale};
        let outcome = match error {
            Missing(_) => Outcome::Unsigned,
            MalformedTimestamp | Milliseconds | Stale(_) | Early(_) => Outcome::BadTimestamp,
            VerifyError::TooManyEvents(_) => Outcome::TooLarge,
            VerifyError::KeysUnavailable(_) => Outcome::KeysUnavailable,
            _ => Outcome::BadSignature,
        };
        outcome.because(error.to_string())
    }
}
