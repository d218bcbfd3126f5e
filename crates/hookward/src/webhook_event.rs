use crate::{Delivery, FromDelivery, ParseError, doquill};

/// A typed event with the delivery that brought it.
///
/// `hookward-axum` and `hookward-actix` each have their own, which is also an extractor.
///
/// ```
/// use hookward::{WebhookEvent, doquill::Event};
/// # use hookward::{Provider, Verifier, testing::{Sender, doquill}};
/// # let sender = Sender::random(Provider::doquill());
/// # let signed = sender.request(doquill::ping()).id("evt_1").sign();
/// # let delivery = Verifier::new(Provider::doquill(), [sender.secret()])?.verify(&signed.headers, signed.body)?;
///
/// let webhook: WebhookEvent = delivery.parse()?;
/// assert!(matches!(webhook.event, Event::Ping(_)));
/// assert_eq!(webhook.delivery.id(), Some("evt_1"));
/// # Ok::<(), hookward::BoxError>(())
/// ```
#[derive(Debug, Clone)]
pub struct WebhookEvent<E = doquill::Event> {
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
