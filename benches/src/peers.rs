//! What a Rust user can assemble today: a verifier, moka, and a serde-derived enum.
#![expect(dead_code, reason = "the events are parsed in full, as a handler would need them")]

use axum::http::HeaderMap;
use moka::{policy::EvictionPolicy, sync::Cache};
use serde::{Deserialize, Serialize};

use crate::inputs::SECRET;

#[derive(Deserialize)]
struct Envelope {
    id: String,
    created_at: jiff::Timestamp,
    #[serde(flatten)]
    event: Event,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "data")]
enum Event {
    #[serde(rename = "render.succeeded")]
    Succeeded(Render),
    #[serde(rename = "render.failed")]
    Failed { job_id: String, template_id: String, template_version: u64, error: String },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Render {
    job_id: String,
    file_id: String,
    template_id: String,
    template_version: u64,
    filename: String,
    content_type: String,
    size: u64,
    tags: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    StandardWebhooks,
    WebhookVerify,
    /// Reads the enum alone, which spares serde's buffering but gives no `created_at`.
    WebhookVerifyWithoutEnvelope,
}

pub struct Peer {
    kind: Kind,
    webhook: standardwebhooks::Webhook,
    secret: webhook_verify::Secret,
    seen: Cache<String, ()>,
}

impl Peer {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            webhook: standardwebhooks::Webhook::new(SECRET).unwrap(),
            secret: webhook_verify::Secret::new(SECRET),
            seen: Cache::builder()
                .max_capacity(100_000)
                .eviction_policy(EvictionPolicy::lru())
                .build(),
        }
    }

    pub fn verify(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        match self.kind {
            Kind::StandardWebhooks => self.webhook.verify(body, headers).is_ok(),
            _ => self.verify_any_headers(headers, body),
        }
    }

    fn verify_any_headers(&self, headers: &dyn webhook_verify::HeaderMap, body: &[u8]) -> bool {
        let provider = webhook_verify::Provider::StandardWebhooks;
        webhook_verify::verify(provider, headers, body, &self.secret, Default::default()).is_ok()
    }

    pub fn in_axum(&self, headers: &HeaderMap, body: &[u8], print: bool) -> u16 {
        match headers.get("webhook-id").and_then(|id| id.to_str().ok()) {
            Some(id) if self.verify(headers, body) => self.handle(id, body, print),
            _ => 401,
        }
    }

    /// actix-web's headers are of another type than either verifier takes.
    pub fn in_actix(&self, request: &actix_web::HttpRequest, body: &[u8], print: bool) -> u16 {
        let header = |name| {
            (
                name,
                request
                    .headers()
                    .get(name)
                    .and_then(|value| value.to_str().ok())
                    .unwrap_or_default(),
            )
        };
        let headers = ["webhook-id", "webhook-timestamp", "webhook-signature"].map(header);
        let is_authentic = match self.kind {
            Kind::StandardWebhooks => {
                let convert = |(name, value): (_, &str)| {
                    (axum::http::HeaderName::from_static(name), value.parse().unwrap())
                };
                self.verify(&HeaderMap::from_iter(headers.map(convert)), body)
            }
            _ => self.verify_any_headers(&headers, body),
        };
        if is_authentic { self.handle(headers[0].1, body, print) } else { 401 }
    }

    fn handle(&self, id: &str, body: &[u8], print: bool) -> u16 {
        if self.seen.contains_key(id) {
            return 200;
        }
        let event = match self.kind {
            Kind::WebhookVerifyWithoutEnvelope => serde_json::from_slice(body),
            _ => serde_json::from_slice::<Envelope>(body).map(|envelope| envelope.event),
        };
        let event_type = match std::hint::black_box(event) {
            Ok(Event::Succeeded(_)) => "render.succeeded",
            Ok(Event::Failed { .. }) => "render.failed",
            Err(_) => return 500,
        };
        if print {
            println!("handled {id} {event_type}");
        }
        self.seen.insert(id.to_owned(), ());
        200
    }
}
