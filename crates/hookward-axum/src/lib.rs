//! Receive webhooks in axum, or in any tower service on `http` 1.
//!
//! [`WebhookLayer`] lets through only authentic deliveries that were not handled before, and
//! [`WebhookEvent`] hands each to the handler as a typed event. Answer 2xx once the work is done;
//! any other answer makes the sender retry. All of [`hookward`] is re-exported.
//!
//! ```no_run
//! use axum::{Router, routing::post};
//! use hookward_axum::{Provider, Receiver, WebhookEvent, WebhookLayer, doquill::Event};
//!
//! async fn on_event(webhook: WebhookEvent) {
//!     if let Event::RenderSucceeded(render) = webhook.event {
//!         println!("{:?} is ready", render.filename);
//!     }
//! }
//!
//! let doquill = Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
//! let app: Router = Router::new().route("/webhooks/doquill", post(on_event).route_layer(WebhookLayer::new(doquill)));
//! # Ok::<(), hookward_axum::ConfigError>(())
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
