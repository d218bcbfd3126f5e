use axum::{extract::FromRequestParts, response::Response};
use hookward::{Delivery, FromDelivery, ParseError, adapter, doquill};
use http::request::Parts;

use crate::translate::respond;

/// Extracts the typed event. `E` is any [`FromDelivery`] type, by default Doquill's enum.
///
/// It answers 500 if the event does not parse, or if the route has no
/// [`WebhookLayer`](crate::WebhookLayer). An inbox worker takes the same type.
///
/// ```
/// # use axum::{Router, body::Body, routing::post};
/// # use hookward_axum::{Provider, Receiver, WebhookEvent, WebhookLayer, testing::Sender};
/// # use tower_service::Service;
/// #[derive(serde::Deserialize)]
/// struct Push {
///     after: String,
/// }
///
/// async fn on_push(WebhookEvent { event, delivery }: WebhookEvent<Push>) {
///     assert_eq!((delivery.event_type(), &*event.after), (Some("push"), "4f2a9c1"));
/// }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// # let sender = Sender::random(Provider::github());
/// # let receiver = Receiver::builder(Provider::github()).secret(sender.secret()).build()?;
/// # let mut app: Router = Router::new().route("/", post(on_push)).route_layer(WebhookLayer::new(receiver));
/// # let signed = sender.request(r#"{"after":"4f2a9c1"}"#).event_type("push").sign();
/// # assert_eq!(app.call(signed.to_http::<Body>("/")).await?.status(), 200);
/// # Ok(()) }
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

impl<E: FromDelivery, S: Sync> FromRequestParts<S> for WebhookEvent<E> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        adapter::extract(parts.extensions.get()).map_err(respond)
    }
}
