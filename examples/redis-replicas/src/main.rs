//! An axum receiver to run as several replicas. They dedupe through Redis, so only one handles each
//! event.

mod process;

use std::env;

use axum::{Router, routing::post};
use hookward_axum::{
    BoxError, Delivery, Provider, Receiver, WebhookEvent, WebhookLayer, doquill::Event,
};
use hookward_redis::RedisStore;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    process::init_logging()?;
    // Unless a crypto provider is chosen, rustls panics as soon as any dependency enables a second
    // one.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let url = env::var("REDIS_URL").map_err(|_| "REDIS_URL is not set")?;
    let store =
        RedisStore::connect(url.trim()).await.map_err(|error| format!("REDIS_URL: {error}"))?;
    // Every replica gives the same endpoint names.
    let doquill = Receiver::builder(Provider::doquill()).dedupe(store.clone(), "doquill");
    let doquill = doquill.secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
    let davi = Receiver::builder(Provider::davi())
        .dedupe(store, "davi")
        .secret_from_env("DAVI_WEBHOOK_SECRET");
    let davi = davi.rotating(env::var("DAVI_ROTATING").is_ok_and(|value| value.trim() == "1"));
    let davi = env::var_os("DAVI_WEBHOOK_SECRET").map(|_| davi.build()).transpose()?;

    let stop = process::stop_signal()?;
    let listener = tokio::net::TcpListener::bind(process::listen_address()).await?;
    eprintln!("listening on {}", listener.local_addr()?);
    hookward_axum::serve(listener, app(doquill.clone(), davi.clone()), async {
        stop.await;
        // The server alone would not wait for a handler whose sender has hung up.
        for receiver in [doquill].into_iter().chain(davi) {
            receiver.shutdown().await;
        }
    })
    .await;
    Ok(())
}

fn app(doquill: Receiver, davi: Option<Receiver>) -> Router {
    let mut app = Router::new()
        .route("/webhooks/doquill", post(on_doquill).route_layer(WebhookLayer::new(doquill)));
    if let Some(davi) = davi {
        app = app.route("/webhooks/davi", post(on_davi).route_layer(WebhookLayer::new(davi)));
    }
    app
}

/// Returning 2xx records the id. Return anything else, and Doquill sends the event again.
async fn on_doquill(WebhookEvent { event, delivery }: WebhookEvent) {
    match &event {
        Event::RenderSucceeded(_render) => { /* fetch `_render.download_path()` */ }
        Event::RenderFailed(_failure) => { /* report `_failure.error` */ }
        _ => {}
    }
    print_handled(&delivery, event.event_type());
}

async fn on_davi(webhook: WebhookEvent<serde_json::Value>) {
    print_handled(&webhook.delivery, "davi");
}

/// The id and type are the sender's text, so they are escaped to stay on their line.
fn print_handled(delivery: &Delivery, event_type: &str) {
    let id = delivery.id().unwrap_or("-");
    let line = format!("handled {} {}", id.escape_debug(), event_type.escape_debug());
    println!("{line}");
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use hookward_axum::testing::{Sender, doquill};
    use tower::ServiceExt;

    use super::*;

    #[tokio::test]
    async fn takes_an_authentic_event_and_refuses_a_tampered_one() -> Result<(), BoxError> {
        let sender = Sender::random(Provider::doquill());
        let app =
            app(Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?, None);
        let signed = sender.request(doquill::render_succeeded()).sign();

        for (request, status) in [(signed.clone().tampered(), 401), (signed, 200)] {
            let response =
                app.clone().oneshot(request.to_http::<Body>("/webhooks/doquill")).await?;
            assert_eq!(response.status(), status);
        }
        Ok(())
    }
}
