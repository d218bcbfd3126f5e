//! Receives Doquill and Davi webhooks in actix-web, and handles each one inline.

mod process;

use std::{env, time::Duration};

use actix_web::{App, HttpResponse, HttpServer, web};
use hookward_actix::{
    BoxError, Delivery, Provider, Receiver, Webhook, WebhookEvent, doquill::Event,
};

#[actix_web::main]
async fn main() -> Result<(), BoxError> {
    process::init_logging()?;
    // Built outside the app factory, so that all workers share what was handled.
    let doquill =
        Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
    let davi = Receiver::builder(Provider::davi()).secret_from_env("DAVI_WEBHOOK_SECRET");
    let davi = davi.rotating(env::var("DAVI_ROTATING").is_ok_and(|value| value.trim() == "1"));
    let davi = env::var_os("DAVI_WEBHOOK_SECRET").map(|_| davi.build()).transpose()?;

    let stop = process::stop_signal()?;
    let receivers = [doquill.clone()].into_iter().chain(davi.clone());
    let server = HttpServer::new(move || {
        App::new().configure(|app| routes(app, doquill.clone(), davi.clone()))
    })
    // At its default of 5 s, actix-web answers a slow head with 408, which is final for Davi.
    .client_request_timeout(Duration::from_secs(35))
    .shutdown_signal(async {
        stop.await;
        // The server alone would not wait for a handler whose sender has hung up.
        for receiver in receivers {
            receiver.shutdown().await;
        }
    })
    .bind(process::listen_address())?;
    server.addrs().iter().for_each(|address| eprintln!("listening on {address}"));
    Ok(server.run().await?)
}

fn routes(app: &mut web::ServiceConfig, doquill: Receiver, davi: Option<Receiver>) {
    app.route("/webhooks/doquill", web::post().to(on_doquill).wrap(Webhook::new(doquill)));
    if let Some(davi) = davi {
        app.route("/webhooks/davi", web::post().to(on_davi).wrap(Webhook::new(davi)));
    }
}

/// Returning 2xx records the id. Return anything else, and Doquill sends the event again.
async fn on_doquill(WebhookEvent { event, delivery }: WebhookEvent) -> HttpResponse {
    match &event {
        Event::RenderSucceeded(_render) => { /* fetch `_render.download_path()` */ }
        Event::RenderFailed(_failure) => { /* report `_failure.error` */ }
        _ => {}
    }
    print_handled(&delivery, event.event_type());
    HttpResponse::Ok().finish()
}

async fn on_davi(webhook: WebhookEvent<serde_json::Value>) -> HttpResponse {
    print_handled(&webhook.delivery, "davi");
    HttpResponse::Ok().finish()
}

/// The id and type are the sender's text, so they are escaped to stay on their line.
fn print_handled(delivery: &Delivery, event_type: &str) {
    let id = delivery.id().unwrap_or("-");
    let line = format!("handled {} {}", id.escape_debug(), event_type.escape_debug());
    println!("{line}");
}

#[cfg(test)]
mod tests {
    use actix_web::test::{call_service, init_service};
    use hookward_actix::testing::{Sender, doquill, test_request};

    use super::*;

    #[actix_web::test]
    async fn takes_an_authentic_event_and_refuses_a_tampered_one() -> Result<(), BoxError> {
        let sender = Sender::random(Provider::doquill());
        let receiver = Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?;
        let app = init_service(App::new().configure(|app| routes(app, receiver, None))).await;
        let signed = sender.request(doquill::render_succeeded()).sign();

        for (request, status) in [(signed.clone().tampered(), 401), (signed, 200)] {
            let response =
                call_service(&app, test_request(&request, "/webhooks/doquill").to_request()).await;
            assert_eq!(response.status(), status);
        }
        Ok(())
    }
}
