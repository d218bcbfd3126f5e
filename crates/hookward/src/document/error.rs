use std::fmt::Display;

/// An authentic delivery does not fit the type asked for.
///
/// The message says where and what was expected. It never quotes the body's values.
///
/// ```
/// # use hookward::{Provider, Verifier, testing::Sender};
/// # let sender = Sender::random(Provider::davi());
/// # let signed = sender.request(r#"{"total":"secret"}"#).sign();
/// # let delivery = Verifier::new(Provider::davi(), [sender.secret()])?.verify(&signed.headers, signed.body)?;
/// // The body is {"total":"secret"}.
/// let error = delivery.field::<u64>("total").unwrap_err();
/// assert_eq!(error.to_string(), "the event does not parse: at total: expected u64 at line 1 column 17");
/// # Ok::<(), hookward::BoxError>(())
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[error("the event does not parse: {0}")]
pub struct ParseError(String);

impl ParseError {
    /// An error for your own [`FromDelivery`](crate::FromDelivery) type. `cause` is logged.
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    /// Strips the body's values from a serde message, keeping only what the Rust type expected.
    pub(super) fn at(path: impl Display, error: impl Display) -> Self {
        let message = error.to_string();
        let about_a_value = ["invalid ", "unknown "].iter().any(|start| message.starts_with(start));
        let cause = match message.rsplit_once(", expected ") {
            Some((_, expected)) if about_a_value => format!("expected {expected}"),
            _ if message.starts_with("missing field") || message.starts_with("duplicate field") => {
                message
            }
            _ => "not a valid value".to_owned(),
        };
        // A path can contain map keys, which the sender chose, so it is escaped and truncated.
        let path: String = path.to_string().escape_debug().take(200).collect();
        Self(format!("at {path}: {cause}"))
    }
}
