//! Signed requests for your tests, as any provider would send them.
//!
//! ```
//! use hookward::testing::{Sender, doquill};
//! use hookward::{Provider, Verifier};
//!
//! let sender = Sender::random(Provider::doquill());
//! let fresh = sender.request(doquill::render_succeeded()).sign();
//! let stale = sender.request(doquill::render_failed()).stale().sign();
//! let tampered = sender.request(doquill::ping()).sign().tampered();
//!
//! let verifier = Verifier::new(Provider::doquill(), [sender.secret()])?;
//! assert!(verifier.verify(&fresh.headers, fresh.body).is_ok());
//! assert!(verifier.verify(&stale.headers, stale.body).is_err());
//! assert!(verifier.verify(&tampered.headers, tampered.body).is_err());
//! # Ok::<(), hookward::ConfigError>(())
//! ```
//!
//! To repeat a delivery, send the same [`SignedRequest`] again.

#[cfg(feature = "receiver")]
#[allow(clippy::unwrap_used, reason = "a test fails by panicking")]
mod dedupe_suite;
pub mod doquill;
mod draft;
#[cfg(feature = "inbox")]
#[allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a test fails by panicking"
)]
mod inbox;
mod request;
mod sender;

#[cfg(feature = "receiver")]
pub use dedupe_suite::check_dedupe_store;
pub use draft::Draft;
#[cfg(feature = "inbox")]
pub use inbox::{
    MemoryInboxStore, MemoryTransaction, StoreFault, StoreStep, check_inbox_store, drain,
};
pub use request::SignedRequest;
pub use sender::{Sender, generate_secret, try_generate_secret};

fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
