use axum::{extract::FromRequestParts, response::Response};
use hookward::{Delivery, FromDelivery, ParseError, adapter, doquill};
use http::request::Parts;

use crate::translate::respond;

/// Extracts the typed event. `E` is any [`FromDelivery`] type, by default Doquill's enum.
///
/// It answers 500 if the event does not parse, or if the route has no
/// [`WebhookLayer`](crate::WebhookLayer). An inbox worker takes the same type.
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

impl<E: FromDelivery, S: Sync> FromRequestParts<S> for WebhookEvent<E> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        adapter::extract(parts.extensions.get()).map_err(respond)
    }
}
