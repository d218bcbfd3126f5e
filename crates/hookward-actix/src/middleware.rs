use std::{
    future::{Ready, ready},
    rc::Rc,
};

use actix_web::{
    Error, HttpMessage, HttpResponse,
    body::EitherBody,
    dev::{Extensions, Service, ServiceRequest, ServiceResponse, Transform, forward_ready},
    error::InternalError,
    web::{FormConfig, JsonConfig, PayloadConfig},
};
use hookward::{
    Delivery, Receiver,
    adapter::{Detach, Response},
};

use crate::translate::{as_error, respond, verify};

/// What the strictest of actix-web's body extractors, `Form`, accepts by default.
const SMALLEST_DEFAULT_LIMIT: usize = 16 << 10;

/// Guards an app, scope, resource or route with a [`Receiver`]. Pass it to `.wrap()`.
#[derive(Debug, Clone)]
pub struct Webhook(Receiver);

impl Webhook {
    /// Middleware for one endpoint. Build the receiver outside the app factory and clone it in.
    pub fn new(receiver: Receiver) -> Self {
        Self(receiver)
    }
}

impl<S, B: 'static> Transform<S, ServiceRequest> for Webhook
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Transform = WebhookService<S>;
    type InitError = ();
    type Future = Ready<Result<Self::Transform, ()>>;

    fn new_transform(&self, inner: S) -> Self::Future {
        ready(Ok(WebhookService { receiver: Rc::new(self.0.clone()), inner: Rc::new(inner) }))
    }
}

/// A service behind [`Webhook`].
#[derive(Debug)]
pub struct WebhookService<S> {
    // An `Rc` keeps workers from contending for the receiver's own count.
    receiver: Rc<Receiver>,
    inner: Rc<S>,
}

impl<S, B: 'static> Service<ServiceRequest> for WebhookService<S>
where
    S: Service<ServiceRequest, Response = ServiceResponse<B>, Error = Error> + 'static,
{
    type Response = ServiceResponse<EitherBody<B>>;
    type Error = Error;
    type Future = Detach<dyn Future<Output = Result<Self::Response, Error>>>;

    forward_ready!(inner);

    fn call(&self, mut request: ServiceRequest) -> Self::Future {
        let (receiver, inner) = (self.receiver.clone(), self.inner.clone());
        let receiving = async move {
            let (head, payload) = request.parts_mut();
            let claimed =
                match async { verify(&receiver, head, payload).await?.claim().await }.await {
                    Ok(claimed) => claimed,
                    Err(reply) => {
                        return Ok(request.into_response(respond(reply)).map_into_right_body());
                    }
                };
            // The router panics if a clone of the request is held here, so a handler that is lost
            // with the request has to be answered for through an error.
            let answer = claimed.run(|delivery| async move {
                Answer::new(inner.call(with_delivery(request, delivery)).await)
            });
            match answer.await.map_err(as_error)?.0 {
                Ok(response) => Ok(response.map_into_left_body()),
                Err((error, response)) => Err(InternalError::from_response(error, response).into()),
            }
        };
        Self::Future::new(Box::pin(receiving), |rest| drop(actix_web::rt::spawn(rest)))
    }
}

fn with_delivery(mut request: ServiceRequest, delivery: Delivery) -> ServiceRequest {
    let length = delivery.body().len();
    if length > SMALLEST_DEFAULT_LIMIT {
        let mut limits = Extensions::new();
        lift(&request, &mut limits, PayloadConfig::new(length));
        lift(&request, &mut limits, JsonConfig::default().limit(length));
        lift(&request, &mut limits, FormConfig::default().limit(length));
        request.add_data_container(Rc::new(limits));
    }
    request.set_payload(delivery.body().clone().into());
    request.extensions_mut().insert(delivery);
    request
}

/// Lets a stock extractor take a body that was already accepted, unless the app set its own limit.
fn lift<C: 'static>(request: &ServiceRequest, limits: &mut Extensions, config: C) {
    if request.app_data::<C>().is_none() && request.app_data::<actix_web::web::Data<C>>().is_none()
    {
        limits.insert(config);
    }
}

/// An error is rendered at once, because its `status_code` need not be the status that it sends.
struct Answer<B>(Result<ServiceResponse<B>, (Error, HttpResponse)>);

impl<B> Answer<B> {
    fn new(result: Result<ServiceResponse<B>, Error>) -> Self {
        Self(result.map_err(|error| {
            let response = error.error_response();
            (error, response)
        }))
    }
}

impl<B> Response for Answer<B> {
    fn status(&self) -> Option<u16> {
        Some(
            self.0
                .as_ref()
                .map_or_else(|(_, response)| response.status(), ServiceResponse::status)
                .as_u16(),
        )
    }

    fn set_status(&mut self, status: u16) {
        let Ok(status) = status.try_into() else { return };
        match &mut self.0 {
            Ok(response) => *response.response_mut().status_mut() = status,
            Err((_, response)) => *response.status_mut() = status,
        }
    }
}
