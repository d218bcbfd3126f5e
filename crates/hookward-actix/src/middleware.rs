use std::{
    cell::Cell,
    future::{Ready, ready},
    rc::Rc,
};

use actix_web::{
    Error, HttpMessage, HttpResponse,
    body::EitherBody,
    dev::{Extensions, Service, ServiceRequest, ServiceResponse, Transform, forward_ready},
    error::InternalError,
    http::header::CONTENT_LENGTH,
    web::{FormConfig, JsonConfig, PayloadConfig},
};
use hookward::{
    Delivery, Outcome, Receiver,
    adapter::{Detach, Reply, Response},
};

use crate::translate::{as_error, respond, verify};

/// What the strictest of actix-web's body extractors, `Form`, accepts by default.
const SMALLEST_DEFAULT_LIMIT: usize = 16 << 10;

/// Guards an app, scope, resource or route with a [`Receiver`]. Pass it to `.wrap()`.
///
/// What it refuses has the [`Outcome`] in the response's extensions. The inner
/// service is called once for each event of a batch.
///
/// ```
/// # use actix_web::{App, HttpResponse, test, web};
/// # use hookward_actix::{Outcome, Provider, Receiver, Webhook, testing::{Sender, test_request}};
/// # actix_web::rt::System::new().block_on(async {
/// let sender = Sender::random(Provider::github());
/// let receiver = Receiver::builder(Provider::github()).secret(sender.secret()).build()?;
/// let route = web::post().to(HttpResponse::Ok).wrap(Webhook::new(receiver));
/// let app = test::init_service(App::new().route("/", route)).await;
///
/// let signed = sender.request("{}").sign();
/// test_request(&signed, "/").send_request(&app).await;
/// let repeat = test_request(&signed, "/").send_request(&app).await;
/// assert_eq!(repeat.response().extensions().get(), Some(&Outcome::Duplicate));
/// # Ok::<(), hookward::BoxError>(()) }).unwrap();
/// ```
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
    // An `Rc`, so that workers do not contend on the receiver's atomic reference count.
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
            let verified = match verify(&receiver, head, payload).await {
                Ok(verified) => verified,
                Err(reply) => {
                    return Ok(request.into_response(respond(reply)).map_into_right_body());
                }
            };
            let deliveries = verified.deliveries();
            raise_limits(&mut request, deliveries.iter().map(|event| event.body().len()).max());
            // Routing consumes the path, so it is restored for each event of a batch.
            let path = &(deliveries.len() > 1).then(|| request.match_info().clone());
            // actix-web's router panics if the request has been cloned. So each event takes the
            // only copy from `slot`, and puts it back when its handler responds.
            let (slot, inner) = (&Cell::new(Some(request.into_parts().0)), &inner);
            let handled = verified.handle(|delivery| async move {
                let Some(request) = slot.take() else {
                    return Answer::RequestLost;
                };
                let mut request = with_delivery(ServiceRequest::from_request(request), delivery);
                if let Some(path) = path {
                    *request.match_info_mut() = path.clone();
                }
                match inner.call(request).await.map(ServiceResponse::into_parts) {
                    Ok((request, response)) => {
                        slot.set(Some(request));
                        Answer::Response(response)
                    }
                    Err(error) => error.into(),
                }
            });
            match (handled.await, slot.take()) {
                (Ok(Answer::Response(response)), Some(request)) => {
                    Ok(ServiceResponse::new(request, response).map_into_left_body())
                }
                (Ok(Answer::Response(_) | Answer::RequestLost), _) => {
                    Err(as_error(Reply::new(Outcome::HandlerFailed)))
                }
                (Ok(Answer::Error(error, response)), _) => {
                    Err(InternalError::from_response(error, response).into())
                }
                (Err(reply), Some(request)) => {
                    Ok(ServiceResponse::new(request, respond(reply)).map_into_right_body())
                }
                (Err(reply), None) => Err(as_error(reply)),
            }
        };
        Self::Future::new(Box::pin(receiving), |rest| drop(actix_web::rt::spawn(rest)))
    }
}

fn raise_limits(request: &mut ServiceRequest, longest: Option<usize>) {
    if let Some(length) = longest.filter(|length| *length > SMALLEST_DEFAULT_LIMIT) {
        let mut limits = Extensions::new();
        raise_limit(request, &mut limits, PayloadConfig::new(length));
        raise_limit(request, &mut limits, JsonConfig::default().limit(length));
        raise_limit(request, &mut limits, FormConfig::default().limit(length));
        request.add_data_container(Rc::new(limits));
    }
}

fn with_delivery(mut request: ServiceRequest, delivery: Delivery) -> ServiceRequest {
    // For an event of a batch, the request's Content-Length no longer matches the body.
    if let Some(length) = request.headers().get(CONTENT_LENGTH)
        && length.to_str().ok().and_then(|text| text.parse().ok()) != Some(delivery.body().len())
    {
        request.headers_mut().insert(CONTENT_LENGTH, delivery.body().len().into());
    }
    request.set_payload(delivery.body().clone().into());
    request.extensions_mut().insert(delivery);
    request
}

/// Raises a built-in extractor's limit to fit the verified body, unless the app set its own limit.
fn raise_limit<C: 'static>(request: &ServiceRequest, limits: &mut Extensions, config: C) {
    if request.app_data::<C>().is_none() && request.app_data::<actix_web::web::Data<C>>().is_none()
    {
        limits.insert(config);
    }
}

/// What came of passing one event to the inner service.
enum Answer<B> {
    Response(HttpResponse<B>),
    /// An error is rendered immediately, because the status of its response can differ from its
    /// `status_code`.
    Error(Error, HttpResponse),
    /// An earlier event panicked, timed out or returned a service error, and so dropped the only
    /// copy of the request.
    RequestLost,
}

impl<B> From<Error> for Answer<B> {
    fn from(error: Error) -> Self {
        let response = error.error_response();
        Self::Error(error, response)
    }
}

impl<B> Response for Answer<B> {
    fn status(&self) -> Option<u16> {
        match self {
            Self::Response(response) => Some(response.status().as_u16()),
            Self::Error(_, response) => Some(response.status().as_u16()),
            Self::RequestLost => None,
        }
    }

    fn set_status(&mut self, status: u16) {
        let Ok(status) = status.try_into() else { return };
        match self {
            Self::Response(response) => *response.status_mut() = status,
            Self::Error(_, response) => *response.status_mut() = status,
            Self::RequestLost => {}
        }
    }

    fn is_unattempted(&self) -> bool {
        matches!(self, Self::RequestLost)
    }
}
