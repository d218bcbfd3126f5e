//! Hookward and its peers as routes in each framework.

use std::{hint::black_box, rc::Rc, sync::Arc, time::Instant};

use actix_web::{App, HttpRequest, HttpResponse, dev::Service as _, test, web};
use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    routing::post,
};
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use hookward::{OrUnknown, Receiver, testing::SignedRequest};
use tower::Service;

use crate::{events::Whole, micros, peers::Peer};

pub const PATH: &str = "/webhooks/doquill";

/// What receives a request. Its methods take the sender's event type.
#[derive(Clone)]
pub enum Stack {
    /// Takes the body, and does nothing.
    Bare,
    DoquillEvent(Receiver),
    OrUnknown(Receiver),
    Struct(Receiver),
    Peer(Arc<Peer>),
}

/// Makes requests in turn, in process, and returns the microseconds for each.
pub type Driver = Box<dyn Fn(Vec<SignedRequest>) -> LocalBoxFuture<'static, f64>>;

impl Stack {
    pub fn axum<W: Whole>(self) -> Router {
        use hookward_axum::{WebhookEvent, WebhookLayer};
        async fn take<T>(value: T) {
            black_box(value);
        }
        // Taking the request apart spares a copy of its headers.
        async fn by_peer<W: Whole>(State(peer): State<Arc<Peer>>, request: Request) -> StatusCode {
            let (parts, body) = request.into_parts();
            let Ok(body) = axum::body::to_bytes(body, 2 << 20).await else {
                return StatusCode::BAD_REQUEST;
            };
            peer.in_axum::<W>(&parts.headers, &body).try_into().unwrap()
        }
        let route = match self {
            Self::Bare => post(async |request: Request| {
                take(axum::body::to_bytes(request.into_body(), 2 << 20).await).await;
            }),
            Self::DoquillEvent(receiver) => {
                post(take::<WebhookEvent>).route_layer(WebhookLayer::new(receiver))
            }
            Self::OrUnknown(receiver) => post(async |webhook: WebhookEvent<OrUnknown<W::Enum>>| {
                take(known(webhook.event)).await
            })
            .route_layer(WebhookLayer::new(receiver)),
            Self::Struct(receiver) => {
                post(take::<WebhookEvent<W>>).route_layer(WebhookLayer::new(receiver))
            }
            Self::Peer(peer) => post(by_peer::<W>).with_state(peer),
        };
        Router::new().route(PATH, route).with_state(())
    }

    pub fn actix<W: Whole>(self, app: &mut web::ServiceConfig) {
        use hookward_actix::{Webhook, WebhookEvent};
        async fn take<T>(value: T) -> HttpResponse {
            black_box(value);
            HttpResponse::Ok().finish()
        }
        async fn by_peer<W: Whole>(
            peer: web::Data<Peer>,
            request: HttpRequest,
            body: Bytes,
        ) -> HttpResponse {
            HttpResponse::new(peer.in_actix::<W>(&request, &body).try_into().unwrap())
        }
        let route = match self {
            Self::Bare => web::post().to(take::<Bytes>),
            Self::DoquillEvent(receiver) => {
                web::post().to(take::<WebhookEvent>).wrap(Webhook::new(receiver))
            }
            Self::OrUnknown(receiver) => web::post()
                .to(|webhook: WebhookEvent<OrUnknown<W::Enum>>| take(known(webhook.event)))
                .wrap(Webhook::new(receiver)),
            Self::Struct(receiver) => {
                web::post().to(take::<WebhookEvent<W>>).wrap(Webhook::new(receiver))
            }
            Self::Peer(peer) => {
                app.app_data(web::Data::from(peer));
                web::post().to(by_peer::<W>)
            }
        };
        app.route(PATH, route);
    }

    pub async fn driver<W: Whole>(self, framework: &str) -> Driver {
        if framework == "axum" {
            let app = self.axum::<W>();
            return Box::new(move |requests| {
                let requests = requests.iter().map(|signed| signed.to_http::<Body>(PATH));
                let mut app = app.clone();
                Box::pin(time(requests.collect(), async move |request| {
                    app.call(request).await.unwrap().status().as_u16()
                }))
            });
        }
        let app =
            Rc::new(test::init_service(App::new().configure(|app| self.actix::<W>(app))).await);
        Box::new(move |requests| {
            let build = |signed: &SignedRequest| {
                let request = test::TestRequest::post().uri(PATH).set_payload(signed.body.clone());
                let headers = signed.headers.iter().cloned();
                headers.fold(request, test::TestRequest::insert_header).to_request()
            };
            let app = app.clone();
            Box::pin(time(requests.iter().map(build).collect(), async move |request| {
                app.call(request).await.unwrap().status().as_u16()
            }))
        })
    }
}

/// An unknown event would also get 200, without having been parsed.
fn known<E>(event: OrUnknown<E>) -> E {
    match event {
        OrUnknown::Known(event) => event,
        OrUnknown::Unknown(event) => panic!("{event:?} is missing from the enum"),
    }
}

async fn time<R>(requests: Vec<R>, mut send: impl AsyncFnMut(R) -> u16) -> f64 {
    let (count, start) = (requests.len(), Instant::now());
    for request in requests {
        assert_eq!(send(request).await, 200);
    }
    micros(start.elapsed()) / count as f64
}

/// Runs `future` where both frameworks can.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    actix_web::rt::System::new().block_on(future)
}
