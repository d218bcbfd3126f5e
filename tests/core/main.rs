//! The core through its public API, with no sockets.

mod budget;
mod custom_provider;
mod events;
mod fetched_keys;
mod logging;
mod memory_store;
mod properties;
mod providers;
mod secret_forms;
mod secrets;
mod senders;
mod settings;
mod signatures;
mod simulation;
mod store_timeout;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::{Router, body::Body, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use hookward::{Receiver, testing::SignedRequest};
use hookward_axum::{WebhookEvent, WebhookLayer};
use tower::ServiceExt;

const NOW: u64 = 1_614_265_330;

fn at(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

/// Computed without Hookward, so that a fault in its signer cannot hide one in its verifier.
fn hmac_sha256(key: &[u8], content: &[u8]) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key)
        .unwrap()
        .chain_update(content)
        .finalize()
        .into_bytes()
        .to_vec()
}

fn v1(key: &[u8], id: &str, timestamp: &str, body: &[u8]) -> String {
    let content = [format!("{id}.{timestamp}.").as_bytes(), body].concat();
    format!("v1,{}", BASE64_STANDARD.encode(hmac_sha256(key, &content)))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn standard_headers(id: &str, timestamp: &str, signature: &str) -> Vec<(String, String)> {
    [("id", id), ("timestamp", timestamp), ("signature", signature)]
        .map(|(name, value)| (format!("webhook-{name}"), value.to_owned()))
        .into()
}

/// The status from a Doquill handler that does nothing.
async fn deliver(receiver: &Receiver, signed: &SignedRequest) -> u16 {
    let app = Router::new()
        .route("/", post(async |_: WebhookEvent| {}))
        .layer(WebhookLayer::new(receiver.clone()));
    app.oneshot(signed.to_http::<Body>("/")).await.unwrap().status().as_u16()
}
