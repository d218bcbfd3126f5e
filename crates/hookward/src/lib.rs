//! Receive webhooks: an authentic event is never lost, a forged one never reaches a handler,
//! and a repeat is handled once.
//!
//! Most programs depend on `hookward-axum` or `hookward-actix`, which re-export this crate.
//! With default features off it is a synchronous verifier that needs no runtime:
//!
//! ```
//! use hookward::{Provider, Secret, Verifier};
//!
//! let verifier = Verifier::new(Provider::davi(), [Secret::new("q8Vn2xLr5TzKd0Wc7HbYs3Jm")])?;
//! let headers = [("x-webhook-signature", format!("sha256={}", "0".repeat(64)))];
//! assert!(verifier.verify(&headers, "{}").is_err());
//! # Ok::<(), hookward::ConfigError>(())
//! ```
//!
//! A **provider** is a sender's rules. A **delivery** is one request that passed verification, or
//! one item of a batch, and an **event** is its typed content. A **receiver** guards one endpoint, a **dedupe store**
//! remembers ids, and an **inbox** stores deliveries for **workers**.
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
mod error;
mod event;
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
pub use error::{BoxError, ConfigError, SecretError, VerifyError};
pub use event::ParseError;
pub use or_unknown::{OrUnknown, UnknownEvent};
pub use webhook_event::WebhookEvent;
pub use head::{Head, Headers};
pub use provider::Provider;
#[cfg(feature = "receiver")]
pub use receiver::{Outcome, Receiver, ReceiverBuilder, Tenant};
pub use secret::Secret;
pub use verifier::Verifier;
