//! Receive webhooks in actix-web.
//!
//! [`Webhook`] lets through only authentic deliveries that were not handled before, and
//! [`WebhookEvent`] hands each to the handler as a typed event. Answer 2xx once the work is done;
//! any other answer makes the sender retry. All of [`hookward`] is re-exported.
//!
//! ```
//! use actix_web::{App, HttpResponse, test, web};
//! use hookward_actix::testing::{Sender, doquill, test_request};
//! use hookward_actix::{Provider, Receiver, Webhook, WebhookEvent, doquill::Event};
//!
//! async fn on_event(webhook: WebhookEvent) -> HttpResponse {
//!     if let Event::RenderSucceeded(render) = webhook.event {
//!         println!("{:?} is ready", render.filename);
//!     }
//!     HttpResponse::Ok().finish()
//! }
//!
//! # actix_web::rt::System::new().block_on(async {
//! // A test sender stands in for Doquill. In production, use `secret_from_env`.
//! let sender = Sender::random(Provider::doquill());
//! // Build the receiver outside the app factory, so that all workers share one dedupe store.
//! let receiver = Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?;
//! let factory = move || App::new().service(web::resource("/hook").wrap(Webhook::new(receiver.clone())).post(on_event));
//!
//! let app = test::init_service(factory()).await; // in production, `HttpServer::new(factory)`
//! let signed = sender.request(doquill::render_succeeded()).sign();
//! for (request, status) in [(signed.clone(), 200), (signed.tampered(), 401)] {
//!     assert_eq!(test_request(&request, "/hook").send_request(&app).await.status(), status);
//! }
//! # Ok::<(), hookward::BoxError>(()) }).unwrap();
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]

mod extract;
mod middleware;
#[cfg(feature = "inbox")]
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod translate;

pub use extract::WebhookEvent;
pub use hookward::*;
pub use middleware::{Webhook, WebhookService};
#[cfg(feature = "inbox")]
pub use store::store_in;
