//! The built-in providers, by how they sign. The manual's page "Providers" lists their limits.
//!
//! A provider is given no id if two of its events could share one. Deduplication would drop the
//! second, and handling a repeat is better than losing an event.

mod body_hmac;
mod commerce;
mod forges;
mod partly_signed;
#[cfg(any(feature = "ecdsa", feature = "ed25519", feature = "fetched-keys"))]
mod public_key;
mod standard;
mod timed_hmac;
mod token;
mod url_hmac;

use std::time::Duration;

use crate::scheme::{Encoding, Hmac};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

fn hex_of_body() -> Hmac {
    Hmac::sha256("{body}")
}

fn base64_of(content: &str) -> Hmac {
    Hmac::sha256(content).encoding(Encoding::Base64)
}
