//! Receive webhooks: an authentic event is never lost, a forged one never reaches a handler,
//! and a repeat is handled once.
//!
//! Most programs depend on `hookward-axum` or `hookward-actix`, which re-export this crate.
//! With default features off it is a synchronous verifier that needs no runtime:
//!
//! ```
//! use hookward::{Provider, Secret, Verifier, VerifyError};
//!
//! let verifier = Verifier::new(Provider::davi(), [Secret::new("q8Vn2xLr5TzKd0Wc7HbYs3Jm")])?;
//! let forged = [("x-webhook-signature", format!("sha256={}", "0".repeat(64)))];
//! assert!(matches!(verifier.verify(&forged, "{}"), Err(VerifyError::Mismatch)));
//! # Ok::<(), hookward::ConfigError>(())
//! ```
//!
//! | Term | Meaning |
//! |---|---|
//! | [`Provider`] | One sender's rules: how it signs, and where its ids and event types are |
//! | [`Delivery`] | A request that passed verification, or one item of such a request's batch |
//! | Event | A delivery's typed content. See [`FromDelivery`] |
//! | `Receiver` | Guards one endpoint: it limits, verifies and deduplicates requests |
//! | Dedupe store | Remembers the ids that inline handlers have completed |
//! | Inbox | Stores deliveries durably, for workers to handle later |
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "receiver")]
pub mod adapter;
#[cfg(feature = "receiver")]
pub mod dedupe;
pub mod doquill;
#[cfg(feature = "fetched-keys")]
pub mod fetch;
#[cfg(feature = "inbox")]
pub mod inbox;
pub mod provider;
pub mod scheme;
#[cfg(feature = "testing")]
pub mod testing;

mod attempt;
mod delivery;
mod document;
mod error;
mod field;
#[cfg(feature = "receiver")]
mod guard;
mod head;
mod or_unknown;
#[cfg(feature = "receiver")]
mod receiver;
mod secret;
#[cfg(feature = "receiver")]
mod telemetry;
mod time;
mod verifier;
mod webhook_event;

pub use attempt::Attempt;
pub use delivery::{Delivery, FromDelivery};
pub use document::ParseError;
pub use error::{BoxError, ConfigError, SecretError, VerifyError};
pub use head::{Head, Headers};
pub use or_unknown::{OrUnknown, UnknownEvent};
pub use provider::Provider;
#[cfg(feature = "receiver")]
pub use receiver::{Outcome, Receiver, ReceiverBuilder, Tenant};
pub use secret::Secret;
pub use verifier::Verifier;
pub use webhook_event::WebhookEvent;
