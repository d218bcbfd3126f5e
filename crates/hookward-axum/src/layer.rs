use std::{
    future::poll_fn,
    iter,
    task::{Context, Poll},
};

use axum::{
    body::Body,
    extract::{DefaultBodyLimit, Request},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use hookward::{
    BoxError, Delivery, Outcome, Receiver,
    adapter::{Detach, Reply},
};
use http::{header::CONTENT_LENGTH, request::Parts};
use tower_layer::Layer;
use tower_service::Service;

use crate::translate::{respond, verify};

/// What axum's own body extractors accept by default.
const AXUM_BODY_LIMIT: usize = 2 << 20;

/// Guards a route, a router or any tower service with a [`Receiver`].
///
/// It adds no error type: whatever it refuses becomes a response, with the
/// [`Outcome`] in its extensions. The inner service is called once for each
/// event of a batch. Where the provider's handshake is a `GET`, route with `any` instead of `post`.
///
/// ```
/// # use axum::{Router, body::Body, routing::post};
/// # use hookward_axum::{Outcome, Provider, Receiver, WebhookLayer, testing::Sender};
/// # use tower_service::Service;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// let sender = Sender::random(Provider::github());
/// let receiver = Receiver::builder(Provider::github()).secret(sender.secret()).build()?;
/// let mut app: Router = Router::new().route("/", post(async || "handled")).route_layer(WebhookLayer::new(receiver));
///
/// let signed = sender.request("{}").sign();
/// app.call(signed.to_http::<Body>("/")).await?;
/// let repeat = app.call(signed.to_http::<Body>("/")).await?;
/// assert_eq!(repeat.extensions().get(), Some(&Outcome::Duplicate));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
pub struct WebhookLayer(Receiver);

impl WebhookLayer {
    /// A layer for one endpoint.
    pub fn new(receiver: Receiver) -> Self {
        Self(receiver)
    }
}

impl<S> Layer<S> for WebhookLayer {
    type Service = WebhookService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        WebhookService { receiver: self.0.clone(), inner }
    }
}

/// A service behind a [`WebhookLayer`].
#[derive(Debug, Clone)]
pub struct WebhookService<S> {
    receiver: Receiver,
    inner: S,
}

impl<S, B> Service<Request<B>> for WebhookService<S>
where
    S: Service<Request, Response: IntoResponse, Error: Send, Future: Send> + Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Detach<dyn Future<Output = Result<Response, S::Error>> + Send>;

    /// Always ready. The inner service's readiness is awaited only after verification, so that a
    /// stalled or forged request reserves none of its capacity.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Self { receiver, inner } = self.clone();
        let (parts, body) = request.into_parts();
        let receiving = async move {
            let verified = match verify(&receiver, &parts, body).await {
                Ok(verified) => verified,
                Err(reply) => return Ok(respond(reply)),
            };
            // `repeat_n` moves its last item, so the usual single event clones nothing.
            let mut calls = iter::repeat_n((inner, parts), verified.deliveries().len());
            let handled = verified.handle(move |delivery| {
                let call =
                    calls.next().map(|(inner, parts)| (inner, with_delivery(parts, delivery)));
                async move {
                    let Some((mut inner, request)) = call else {
                        return Ok(respond(Reply::new(Outcome::HandlerFailed)));
                    };
                    poll_fn(|cx| inner.poll_ready(cx)).await?;
                    inner.call(request).await.map(IntoResponse::into_response)
                }
            });
            handled.await.unwrap_or_else(|reply| Ok(respond(reply)))
        };
        Self::Future::new(Box::pin(receiving), |rest| drop(tokio::spawn(rest)))
    }
}

fn with_delivery(mut parts: Parts, delivery: Delivery) -> Request {
    // For an event of a batch, the request's Content-Length no longer matches the body.
    if let Some(length) = parts.headers.get_mut(CONTENT_LENGTH)
        && length.to_str().ok().and_then(|text| text.parse().ok()) != Some(delivery.body().len())
    {
        *length = delivery.body().len().into();
    }
    let mut request = Request::from_parts(parts, Body::from(delivery.body().clone()));
    if delivery.body().len() > AXUM_BODY_LIMIT {
        DefaultBodyLimit::disable().apply(&mut request);
    }
    request.extensions_mut().insert(delivery);
    request
}
