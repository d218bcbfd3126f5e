//! Starts a receiver on loopback, sends it four requests, and shows what became of each.
//! With `--dashboard`, it serves the dashboard on a day of sample traffic instead.

mod dashboard;

use std::sync::mpsc;

use axum::{Router, body::Body, extract::State, routing::post};
use hookward_axum::{
    BoxError, Provider, Receiver, WebhookEvent, WebhookLayer,
    doquill::Event,
    testing::{Sender, doquill},
};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};

async fn on_event(State(seen): State<mpsc::Sender<String>>, webhook: WebhookEvent) {
    let _ = seen.send(match webhook.event {
        Event::RenderSucceeded(render) => {
            format!("handled render.succeeded: {}, {} bytes", render.filename, render.size)
        }
        Event::RenderFailed(failure) => format!("handled render.failed: {}", failure.error),
        other => format!("handled {}", other.event_type()),
    });
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    if std::env::args().any(|argument| argument == "--dashboard") {
        return dashboard::run().await;
    }
    let (doquill, forger) =
        (Sender::random(Provider::doquill()), Sender::random(Provider::doquill()));
    let receiver = Receiver::builder(Provider::doquill()).secret(doquill.secret()).build()?;
    let (seen, handled) = mpsc::channel();
    let app = Router::new()
        .route("/webhooks/doquill", post(on_event).route_layer(WebhookLayer::new(receiver)))
        .with_state(seen);

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/webhooks/doquill", listener.local_addr()?);
    tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));
    println!("Receiving at {url}, with a random secret.\n");

    let success = doquill.request(doquill::render_succeeded()).sign();
    let requests = [
        ("a success", success.clone()),
        ("a failure", doquill.request(doquill::render_failed()).sign()),
        ("a repeat", success),
        ("a forgery", forger.request(doquill::render_succeeded()).sign()),
    ];
    let client = Client::builder(TokioExecutor::new()).build_http::<Body>();
    for (name, request) in requests {
        let status = client.request(request.to_http(&url)).await?.status().to_string();
        let outcome = handled.try_recv().unwrap_or_else(|_| "the handler did not run".to_owned());
        println!("{name:<11}{status:<18}{outcome}");
    }
    Ok(())
}
