//! A GitHub receiver with default settings, on the framework that its argument names. The
//! templates have no route that takes GitHub's 25 MiB.

use std::env;

use actix_web::{App, HttpResponse, HttpServer, web};
use hookward::{BoxError, Provider, Receiver};

const PATH: &str = "/webhooks/github";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let address = env::var("LISTEN_ADDR")?;
    let github =
        Receiver::builder(Provider::github()).secret_from_env("GITHUB_WEBHOOK_SECRET").build()?;
    match env::args().nth(1).as_deref() {
        Some("axum") => {
            let route =
                axum::routing::post(async || {}).layer(hookward_axum::WebhookLayer::new(github));
            let listener = tokio::net::TcpListener::bind(address).await?;
            hookward_axum::serve(
                listener,
                axum::Router::new().route(PATH, route),
                std::future::pending(),
            )
            .await;
            Ok(())
        }
        Some("actix") => {
            let route = move || {
                web::post().to(HttpResponse::Ok).wrap(hookward_actix::Webhook::new(github.clone()))
            };
            Ok(HttpServer::new(move || App::new().route(PATH, route()))
                .bind(address)?
                .run()
                .await?)
        }
        _ => Err("name a framework: axum or actix".into()),
    }
}
