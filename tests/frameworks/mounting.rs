//! Every way to put the middleware in place.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use actix_web::{App, HttpServer, dev::Service, web};
use axum::{Router, extract::Request, routing::post};
use hookward::{
    Provider,
    testing::{Sender, doquill},
};
use hookward_actix::{Webhook, testing::test_request};
use hookward_axum::WebhookLayer;
use hookward_tests::{client::Client, pair};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::net::TcpListener;
use tower::Layer;

async fn assert_guarded(address: std::net::SocketAddr, sender: &Sender) {
    let (client, signed) = (Client::new(address), sender.request(doquill::ping()).id("A").sign());
    assert_eq!(client.status("/hooks/7", &signed.clone().tampered()).await, 401);
    for reply in ["A", "", ""] {
        let answer = client.post("/hooks/7", &signed).await;
        assert_eq!((answer.status, &answer.body[..]), (200, reply.as_bytes()));
    }
}

#[tokio::test]
async fn axum_takes_the_layer_anywhere() {
    let handler =
        async |webhook: hookward_axum::WebhookEvent| webhook.delivery.id().unwrap().to_owned();
    for mount in 0..3 {
        let (sender, builder) = pair(Provider::doquill());
        let layer = WebhookLayer::new(builder.build().unwrap());
        let app = match mount {
            0 => Router::new().route("/hooks/{n}", post(handler)).layer(layer),
            1 => Router::new().route("/hooks/{n}", post(handler).route_layer(layer)),
            _ => Router::new()
                .nest("/hooks", Router::new().route("/{n}", post(handler)).route_layer(layer)),
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app).into_future());
        assert_guarded(address, &sender).await;
    }
}

#[tokio::test]
async fn plain_hyper_needs_no_glue() {
    let (sender, builder) = pair(Provider::doquill());
    let service = WebhookLayer::new(builder.build().unwrap()).layer(tower::service_fn(
        async |request: Request| {
            let delivery = request.extensions().get::<hookward::Delivery>().unwrap();
            Ok::<_, Infallible>(hyper::Response::new(delivery.id().unwrap().to_owned()))
        },
    ));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    assert_guarded(address, &sender).await;
}

#[tokio::test]
async fn actix_takes_the_middleware_on_an_app_scope_resource_or_route() {
    let handler = async |_: web::Path<u32>, webhook: hookward_actix::WebhookEvent| {
        webhook.delivery.id().unwrap().to_owned()
    };
    macro_rules! check {
        ($webhook:ident => $app:expr) => {
            let (sender, builder) = pair(Provider::doquill());
            let webhook = Webhook::new(builder.build().unwrap());
            let app = move || {
                let $webhook = webhook.clone();
                $app
            };
            let server =
                HttpServer::new(app).workers(2).disable_signals().bind("127.0.0.1:0").unwrap();
            let address = server.addrs()[0];
            tokio::spawn(server.run());
            assert_guarded(address, &sender).await;
        };
    }
    check!(webhook => App::new().wrap(webhook).route("/hooks/{n}", web::post().to(handler)));
    check!(webhook => App::new().service(web::scope("/hooks").wrap(webhook).route("/{n}", web::post().to(handler))));
    check!(webhook => App::new().service(web::resource("/hooks/{n}").wrap(webhook).post(handler)));
    check!(webhook => App::new().route("/hooks/{n}", web::post().to(handler).wrap(webhook)));
}

#[actix_web::test]
async fn an_error_from_inner_actix_middleware_releases_the_id_and_is_not_final() {
    /// Its `status_code` says 500, and its response 400.
    #[derive(Debug)]
    struct Sly;
    impl std::fmt::Display for Sly {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("sly")
        }
    }
    impl actix_web::ResponseError for Sly {
        fn error_response(&self) -> actix_web::HttpResponse {
            actix_web::HttpResponse::BadRequest().finish()
        }
    }
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let (sender, builder) = pair(Provider::davi());
    let app = App::new()
        .wrap_fn(|request, inner| {
            let response = inner.call(request);
            CALLS.fetch_add(1, Relaxed);
            async { response.await.and(Err::<actix_web::dev::ServiceResponse, _>(Sly.into())) }
        })
        .wrap(Webhook::new(builder.build().unwrap()));
    let app = actix_web::test::init_service(app).await;
    let signed = sender.request("{}").sign();
    for _ in 0..2 {
        let error = app.call(test_request(&signed, "/").to_request()).await.unwrap_err();
        assert_eq!(error.error_response().status(), 500);
    }
    assert_eq!(CALLS.load(Relaxed), 2);
}

#[tokio::test]
async fn a_nested_axum_route_is_verified_by_its_whole_path() {
    use tower::ServiceExt;
    let sender = Sender::random(Provider::twilio("https://example.com/phone/sms"));
    let receiver = hookward::Receiver::builder(Provider::twilio("https://example.com"))
        .secret(sender.secret());
    let inner = Router::new()
        .route("/sms", post(async || {}))
        .route_layer(WebhookLayer::new(receiver.build().unwrap()));
    let request = sender.request("a=1").sign().to_http::<axum::body::Body>("/phone/sms");
    assert_eq!(Router::new().nest("/phone", inner).oneshot(request).await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_refusals_outcome_is_in_actix_webs_extensions() {
    use actix_web::{App, test, web};
    let webhook = hookward_actix::Webhook::new(
        hookward_tests::pair(hookward::Provider::davi()).1.build().unwrap(),
    );
    let app =
        test::init_service(App::new().wrap(webhook).route("/", web::post().to(async || ""))).await;
    let answer = test::call_service(&app, test::TestRequest::post().to_request()).await;
    assert_eq!(answer.response().extensions().get(), Some(&hookward::Outcome::Unsigned));
}
