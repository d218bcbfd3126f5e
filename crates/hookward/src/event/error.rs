use std::fmt::Display;

/// An authentic delivery does not fit the type asked for.
///
/// The message says where and what was expected. It never quotes the body's values.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the event does not parse: {0}")]
pub struct ParseError(String);

impl ParseError {
    /// An error for your own [`FromDelivery`](crate::FromDelivery) type. `cause` is logged.
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    /// Keeps only the words of a serde message that come from the Rust type.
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
        // A path may hold the keys of a map, which are the sender's text.
        let path: String = path.to_string().escape_debug().take(200).collect();
        Self(format!("at {path}: {cause}"))
    }
}
