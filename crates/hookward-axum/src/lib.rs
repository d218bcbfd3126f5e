//! Receive webhooks in axum, or in any tower service on `http` 1.
//!
//! [`WebhookLayer`] lets through only authentic deliveries that were not handled before, and
//! [`WebhookEvent`] hands each to the handler as a typed event. Answer 2xx once the work is done;
//! any other answer makes the sender retry. All of [`hookward`] is re-exported.
//!
//! ```
//! use axum::{Router, body::Body, routing::post};
//! use hookward_axum::testing::{Sender, doquill};
//! use hookward_axum::{Provider, Receiver, WebhookEvent, WebhookLayer, doquill::Event};
//! use tower_service::Service;
//!
//! async fn on_event(webhook: WebhookEvent) {
//!     if let Event::RenderSucceeded(render) = webhook.event {
//!         println!("{:?} is ready", render.filename);
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
//! // A test sender stands in for Doquill. In production, use `secret_from_env`.
//! let sender = Sender::random(Provider::doquill());
//! let receiver = Receiver::builder(Provider::doquill()).secret(sender.secret()).build()?;
//! let mut app: Router = Router::new().route("/hook", post(on_event).route_layer(WebhookLayer::new(receiver)));
//!
//! let signed = sender.request(doquill::render_succeeded()).sign();
//! assert_eq!(app.call(signed.to_http::<Body>("/hook")).await?.status(), 200);
//! assert_eq!(app.call(signed.tampered().to_http::<Body>("/hook")).await?.status(), 401);
//! # Ok(()) }
//! ```
#![cfg_attr(docsrs, feature(doc_cfg))]

mod extract;
mod layer;
#[cfg(feature = "serve")]
mod serve;
#[cfg(feature = "inbox")]
mod store;
mod translate;

pub use extract::WebhookEvent;
pub use hookward::*;
pub use layer::{WebhookLayer, WebhookService};
#[cfg(feature = "serve")]
pub use serve::serve;
#[cfg(feature = "inbox")]
pub use store::{StoreService, store_in};
