//! Receive webhooks in actix-web.
//!
//! [`Webhook`] lets through only authentic deliveries that were not handled before, and
//! [`WebhookEvent`] hands each to the handler as a typed event. Answer 2xx once the work is done;
//! any other answer makes the sender retry. All of [`hookward`] is re-exported.
//!
//! ```no_run
//! use actix_web::{App, HttpResponse, HttpServer, web};
//! use hookward_actix::{Provider, Receiver, Webhook, WebhookEvent, doquill::Event};
//!
//! async fn on_event(webhook: WebhookEvent) -> HttpResponse {
//!     if let Event::RenderSucceeded(render) = webhook.event {
//!         println!("{:?} is ready", render.filename);
//!     }
//!     HttpResponse::Ok().finish()
//! }
//!
//! // Built outside the factory, which runs once per worker, so that all workers share its ids.
//! let doquill = Receiver::builder(Provider::doquill()).secret_from_env("DOQUILL_WEBHOOK_SECRET").build()?;
//! let server = HttpServer::new(move || {
//!     App::new().service(web::resource("/webhooks/doquill").wrap(Webhook::new(doquill.clone())).post(on_event))
//! });
//! # Ok::<(), hookward_actix::ConfigError>(())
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
