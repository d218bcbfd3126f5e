//! Each contender as a route in each framework, called in process.

use std::{hint::black_box, sync::Arc, time::Instant};

use actix_web::{App, HttpRequest, HttpResponse, dev::Service as _, test, web};
use axum::{Router, body::Body, extract::State, http::StatusCode, routing::post};
use bytes::Bytes;
use futures_util::{StreamExt, future::LocalBoxFuture, stream};
use hookward::{Receiver, testing::SignedRequest};
use tower::Service;

use crate::{
    inputs::receiver,
    micros,
    peers::{Kind, Peer},
};

pub const PATH: &str = "/webhooks/doquill";

#[derive(Clone)]
pub enum Contender {
    /// Takes the body, and does nothing.
    Bare,
    Hookward(Receiver),
    Peer {
        peer: Arc<Peer>,
        prints: bool,
    },
}

/// Sends requests in turn, each whole or in chunks, and returns the microseconds for each.
pub type Driver = Box<dyn Fn(Vec<SignedRequest>, bool) -> LocalBoxFuture<'static, f64>>;

impl Contender {
    pub fn all() -> [Self; 5] {
        let peer = |kind| Self::Peer { peer: Arc::new(Peer::new(kind)), prints: false };
        [
            Self::Bare,
            Self::Hookward(receiver()),
            peer(Kind::StandardWebhooks),
            peer(Kind::WebhookVerify),
            peer(Kind::WebhookVerifyWithoutEnvelope),
        ]
    }

    pub fn axum(self) -> Router {
        use hookward_axum::{WebhookEvent, WebhookLayer};
        let route = match self {
            Self::Bare => post(async |body: Bytes| drop(black_box(body))),
            Self::Hookward(receiver) => {
                post(async |webhook: WebhookEvent| drop(black_box(webhook)))
                    .route_layer(WebhookLayer::new(receiver))
            }
            Self::Peer { peer, prints } => {
                // Taking the request apart spares a copy of its headers.
                let handler = move |State(peer): State<Arc<Peer>>,
                                    request: axum::extract::Request| async move {
                    let (parts, body) = request.into_parts();
                    let Ok(body) = axum::body::to_bytes(body, 2 << 20).await else {
                        return StatusCode::BAD_REQUEST;
                    };
                    StatusCode::from_u16(peer.in_axum(&parts.headers, &body, prints)).unwrap()
                };
                post(handler).with_state(peer)
            }
        };
        Router::new().route(PATH, route).with_state(())
    }

    pub fn actix(self, app: &mut web::ServiceConfig) {
        use hookward_actix::{Webhook, WebhookEvent};
        async fn take<T>(value: T) -> HttpResponse {
            black_box(value);
            HttpResponse::Ok().finish()
        }
        let route = match self {
            Self::Bare => web::post().to(take::<Bytes>),
            Self::Hookward(receiver) => {
                web::post().to(take::<WebhookEvent>).wrap(Webhook::new(receiver))
            }
            Self::Peer { peer, prints } => {
                app.app_data(web::Data::from(peer));
                web::post().to(
                    move |peer: web::Data<Peer>, request: HttpRequest, body: Bytes| async move {
                        HttpResponse::new(
                            peer.in_actix(&request, &body, prints).try_into().unwrap(),
                        )
                    },
                )
            }
        };
        app.app_data(web::PayloadConfig::new(2 << 20)).route(PATH, route);
    }

    pub async fn driver(self, framework: &str) -> Driver {
        if framework == "axum" {
            let app = self.axum();
            return Box::new(move |requests, chunked| {
                let build = |signed: &SignedRequest| match chunked {
                    true => signed
                        .to_http::<Body>(PATH)
                        .map(|_| Body::from_stream(chunks::<std::io::Error>(&signed.body))),
                    false => signed.to_http(PATH),
                };
                let mut app = app.clone();
                Box::pin(time(requests.iter().map(build).collect(), async move |request| {
                    app.call(request).await.unwrap().status().as_u16()
                }))
            });
        }
        let app =
            std::rc::Rc::new(test::init_service(App::new().configure(|app| self.actix(app))).await);
        Box::new(move |requests, chunked| {
            let build = |signed: &SignedRequest| {
                let request = test::TestRequest::post().uri(PATH).set_payload(signed.body.clone());
                let request = signed
                    .headers
                    .iter()
                    .cloned()
                    .fold(request, test::TestRequest::insert_header)
                    .to_request();
                if chunked {
                    request.replace_payload(chunks(&signed.body).boxed_local().into()).0
                } else {
                    request
                }
            };
            let app = app.clone();
            Box::pin(time(requests.iter().map(build).collect(), async move |request| {
                app.call(request).await.unwrap().status().as_u16()
            }))
        })
    }
}

fn chunks<E>(body: &Bytes) -> stream::Iter<std::vec::IntoIter<Result<Bytes, E>>> {
    stream::iter(Vec::from_iter(
        body.chunks(body.len().div_ceil(8)).map(|chunk| Ok(body.slice_ref(chunk))),
    ))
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
