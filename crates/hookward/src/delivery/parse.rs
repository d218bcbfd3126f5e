use serde::de::{DeserializeOwned, IgnoredAny};

use super::Delivery;
use crate::document::ParseError;

/// A type that can be read from a delivery.
///
/// | Type | Is read from |
/// |---|---|
/// | [`doquill::Event`](crate::doquill::Event) | Doquill's envelope |
/// | [`OrUnknown<E>`](crate::OrUnknown) | the event type, which picks the variant of `E`, and the event's data |
/// | any `Deserialize` type | the whole body, JSON or form |
/// | [`Delivery`] | nothing: the body stays raw |
///
/// Implement it to read a header, or a format other than JSON and forms:
///
/// ```
/// use hookward::{Delivery, FromDelivery, ParseError};
/// # use hookward::{Provider, testing::Sender};
///
/// struct Lines(Vec<String>);
///
/// impl FromDelivery for Lines {
///     fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
///         let text = str::from_utf8(delivery.body()).map_err(|_| ParseError::new("it is not UTF-8"))?;
///         Ok(Self(text.lines().map(str::to_owned).collect()))
///     }
/// }
///
/// # let sender = Sender::random(Provider::davi());
/// # let signed = sender.request("one\ntwo").sign();
/// # let delivery = hookward::Verifier::new(Provider::davi(), [sender.secret()])?.verify(&signed.headers, signed.body)?;
/// assert_eq!(delivery.parse::<Lines>()?.0, ["one", "two"]);
/// # Ok::<(), hookward::BoxError>(())
/// ```
pub trait FromDelivery: Sized {
    /// Reads the value.
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError>;
}

impl<T: DeserializeOwned> FromDelivery for T {
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
        delivery.document().read()
    }
}

impl FromDelivery for Delivery {
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
        Ok(delivery.clone())
    }
}

impl Delivery {
    /// The event type, or an error that says whether the body is malformed or only lacks one.
    pub(crate) fn required_type(&self) -> Result<&str, ParseError> {
        self.event_type().ok_or_else(|| {
            let syntax_error = self.document().read::<IgnoredAny>().err();
            syntax_error.unwrap_or_else(|| ParseError::new("it has no event type"))
        })
    }
}
