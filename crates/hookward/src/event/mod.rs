mod document;
mod error;
mod form;
mod seek;
pub(crate) mod strict;
mod surrogates;
mod variant;

use std::fmt;

#[cfg(any(feature = "sha1", feature = "testing"))]
pub(crate) use document::looks_like_json;
pub(crate) use document::{Document, is_form};
pub use error::ParseError;
#[cfg(feature = "sha1")]
pub(crate) use form::group_fields;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::Delivery;

/// A type that can be read from a delivery.
///
/// | Type | Is read from |
/// |---|---|
/// | [`doquill::Event`](crate::doquill::Event) | Doquill's envelope |
/// | [`OrUnknown<E>`] | the event type, which picks the variant of `E`, and the event's data |
/// | any `Deserialize` type | the whole body, JSON or form |
/// | [`Delivery`] | nothing: the body stays raw |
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

/// A typed event with the delivery that brought it.
///
/// `hookward-axum` and `hookward-actix` each have their own, which is also an extractor.
#[derive(Debug, Clone)]
pub struct WebhookEvent<E = crate::doquill::Event> {
    /// The event.
    pub event: E,
    /// Its id, tenant and raw body.
    pub delivery: Delivery,
}

impl<E: FromDelivery> FromDelivery for WebhookEvent<E> {
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
        Ok(Self { event: delivery.parse()?, delivery: delivery.clone() })
    }
}

/// An enum of your own, or an event of a type that it does not list.
///
/// `E` is a plain derived enum with no `tag`. A variant is named for an event type and holds that
/// event's [data](crate::Provider::data_path), or the whole body if the event has none, as with
/// Stripe's thin events. A listed type whose data does not fit is an error, never `Unknown`.
/// [`Delivery::field`] reads what stands beside the data.
///
/// ```
/// #[derive(serde::Deserialize)]
/// enum Billing {
///     #[serde(rename = "invoice.paid")]
///     Paid { amount: u64 },
///     #[serde(rename = "invoice.voided")]
///     Voided,
/// }
///
/// fn amount(event: hookward::OrUnknown<Billing>) -> u64 {
///     match event {
///         hookward::OrUnknown::Known(Billing::Paid { amount }) => amount,
///         _ => 0,
///     }
/// }
/// ```
#[derive(Debug, Clone)]
pub enum OrUnknown<E> {
    /// A type that `E` lists.
    Known(E),
    /// Any other type.
    Unknown(UnknownEvent),
}

impl<E: DeserializeOwned> FromDelivery for OrUnknown<E> {
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
        let document = delivery.document();
        let event_type = required_type(delivery)?;
        let data_path = &delivery.0.origin.data_path;
        if variant::names::<E>()?.contains(&event_type) {
            document.read_variant(data_path, event_type).map(Self::Known)
        } else {
            Ok(Self::Unknown(UnknownEvent {
                event_type: event_type.to_owned(),
                data: document.raw_data(data_path)?,
            }))
        }
    }
}

/// An authentic event of a type that the handler's enum does not list.
#[derive(Clone)]
#[non_exhaustive]
pub struct UnknownEvent {
    /// The type, as sent.
    pub event_type: String,
    /// The event's data as JSON, unparsed; the whole body if it has none.
    pub data: Box<RawValue>,
}

impl fmt::Debug for UnknownEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnknownEvent").field("event_type", &self.event_type).finish_non_exhaustive()
    }
}

pub(crate) fn required_type(delivery: &Delivery) -> Result<&str, ParseError> {
    delivery.event_type().ok_or_else(|| {
        let syntax_error = delivery.document().read::<serde::de::IgnoredAny>().err();
        syntax_error.unwrap_or_else(|| ParseError::new("it has no event type"))
    })
}
