use std::{
    future::poll_fn,
    task::{Context, Poll},
};

use axum::{
    body::Body,
    extract::{DefaultBodyLimit, Request},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use hookward::{BoxError, Delivery, Receiver, adapter::Detach};
use http::request::Parts;
use tower_layer::Layer;
use tower_service::Service;

use crate::translate::{respond, verify};

/// What axum's own body extractors accept by default.
const AXUM_BODY_LIMIT: usize = 2 << 20;

/// Guards a route, a router or any tower service with a [`Receiver`].
///
/// It adds no error type: whatever it refuses becomes a response.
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

    /// Always ready: the inner service is asked only for a delivery, so that a stalled or forged
    /// request holds none of its capacity.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Self { receiver, mut inner } = self.clone();
        let (mut parts, body) = request.into_parts();
        let receiving = async move {
            let handled = async {
                let claimed = verify(&receiver, &parts, body).await?.claim().await?;
                let (parts, inner) = (&mut parts, &mut inner);
                let handler = |delivery| async move {
                    poll_fn(|cx| inner.poll_ready(cx)).await?;
                    let response = inner.call(with_delivery(parts, delivery));
                    response.await.map(IntoResponse::into_response)
                };
                claimed.run(handler).await
            };
            handled.await.unwrap_or_else(|reply| Ok(respond(reply)))
        };
        Self::Future::new(Box::pin(receiving), |rest| drop(tokio::spawn(rest)))
    }
}

/// Takes the parts through a reference, or the future would have room for them three times over.
fn with_delivery(parts: &mut Parts, delivery: Delivery) -> Request {
    let parts = std::mem::replace(parts, Request::new(()).into_parts().0);
    let mut request = Request::from_parts(parts, Body::from(delivery.body().clone()));
    if delivery.body().len() > AXUM_BODY_LIMIT {
        DefaultBodyLimit::disable().apply(&mut request);
    }
    request.extensions_mut().insert(delivery);
    request
}
