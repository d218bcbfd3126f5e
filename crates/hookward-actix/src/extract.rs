use std::future::{Ready, ready};

use actix_web::{Error, FromRequest, HttpMessage, HttpRequest, dev::Payload};
use hookward::{Delivery, FromDelivery, ParseError, adapter, doquill};

use crate::translate::as_error;

/// Extracts the typed event. `E` is any [`FromDelivery`] type, by default Doquill's enum.
///
/// It answers 500 if the event does not parse, or if the route has no [`Webhook`](crate::Webhook)
/// middleware. An inbox worker takes the same type. The [crate's example](crate) shows it in use.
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

impl<E: FromDelivery> FromRequest for WebhookEvent<E> {
    type Error = Error;
    type Future = Ready<Result<Self, Error>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(adapter::extract(request.extensions().get()).map_err(as_error))
    }
}
