use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{Delivery, FromDelivery, ParseError, document::variant_names};

/// An enum of your own, or an event of a type that it does not list.
///
/// `E` is a plain derived enum with no `tag`. A variant is named for an event type and holds that
/// event's [data](crate::Provider::data_path), or the whole body if the event has none, as with
/// Stripe's thin events. A listed type whose data does not fit is an error, never `Unknown`.
/// [`Delivery::field`] reads the envelope's other fields.
///
/// ```
/// use hookward::OrUnknown;
/// # use hookward::{BoxError, Delivery, Provider, Verifier, testing::Sender};
/// # fn from_stripe(body: &'static str) -> Result<Delivery, BoxError> {
/// #     let sender = Sender::random(Provider::stripe());
/// #     let signed = sender.request(body).sign();
/// #     Ok(Verifier::new(Provider::stripe(), [sender.secret()])?.verify(&signed.headers, signed.body)?)
/// # }
///
/// #[derive(serde::Deserialize)]
/// enum Billing {
///     #[serde(rename = "invoice.paid")]
///     Paid { object: Invoice },
///     #[serde(rename = "invoice.voided")]
///     Voided,
/// }
///
/// #[derive(serde::Deserialize)]
/// struct Invoice {
///     total: u64,
/// }
///
/// let paid = from_stripe(r#"{"data":{"object":{"total":900}},"type":"invoice.paid"}"#)?;
/// assert!(matches!(paid.parse()?, OrUnknown::Known(Billing::Paid { object }) if object.total == 900));
///
/// let other = from_stripe(r#"{"data":{},"type":"payout.paid"}"#)?.parse::<OrUnknown<Billing>>()?;
/// assert!(matches!(other, OrUnknown::Unknown(event) if event.event_type == "payout.paid"));
/// # Ok::<(), BoxError>(())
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
        let event_type = delivery.required_type()?;
        let data_path = &delivery.0.origin.data_path;
        if variant_names::<E>()?.contains(&event_type) {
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
