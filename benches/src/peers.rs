//! What a Rust user can assemble today: a verifier, moka, and one pass of a JSON parser.

use std::hint::black_box;

use axum::http::{HeaderMap, HeaderName};
use moka::{policy::EvictionPolicy, sync::Cache};
use webhook_verify::Provider;

use crate::{events::Whole, payloads::Source};

#[derive(Clone, Copy)]
pub enum Libraries {
    /// `webhook-verify` and `serde_json`.
    SerdeJson,
    /// `webhook-verify` and `sonic-rs`.
    SonicRs,
    /// `standardwebhooks` and `serde_json`. GitHub and Stripe publish no Rust library.
    Official,
}

pub struct Peer {
    source: Source,
    libraries: Libraries,
    official: standardwebhooks::Webhook,
    secret: webhook_verify::Secret,
    seen: Cache<Box<str>, (), foldhash::fast::RandomState>,
}

/// actix-web's headers are of another type than either verifier takes.
struct ActixHeaders<'a>(&'a actix_web::http::header::HeaderMap);

impl webhook_verify::HeaderMap for ActixHeaders<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }
}

impl Peer {
    pub fn new(source: Source, libraries: Libraries) -> Self {
        Self {
            source,
            libraries,
            official: standardwebhooks::Webhook::new(Source::Doquill.secret()).unwrap(),
            secret: webhook_verify::Secret::new(source.secret()),
            seen: Cache::builder()
                .max_capacity(100_000)
                .eviction_policy(EvictionPolicy::lru())
                .build_with_hasher(Default::default()),
        }
    }

    pub fn in_axum<W: Whole>(&self, headers: &HeaderMap, body: &[u8]) -> u16 {
        self.receive::<W>(headers, body, || self.official.verify(body, headers).is_ok())
    }

    pub fn in_actix<W: Whole>(&self, request: &actix_web::HttpRequest, body: &[u8]) -> u16 {
        self.receive::<W>(&ActixHeaders(request.headers()), body, || {
            let convert = |name| {
                let value = request.headers().get(name)?.as_bytes().try_into().ok()?;
                Some((HeaderName::from_static(name), value))
            };
            let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
            self.official.verify(body, &names.into_iter().filter_map(convert).collect()).is_ok()
        })
    }

    fn receive<W: Whole>(
        &self,
        headers: &dyn webhook_verify::HeaderMap,
        body: &[u8],
        verify_officially: impl FnOnce() -> bool,
    ) -> u16 {
        let (provider, id_header) = match self.source {
            Source::Doquill => (Provider::StandardWebhooks, Some("webhook-id")),
            Source::GitHub => (Provider::GitHub, Some("x-github-delivery")),
            Source::Stripe => (Provider::Stripe, None),
        };
        let is_authentic = match self.libraries {
            Libraries::Official => verify_officially(),
            _ => webhook_verify::verify(provider, headers, body, &self.secret, Default::default())
                .is_ok(),
        };
        if !is_authentic {
            return 401;
        }
        let Some(event) = self.parse::<W>(body) else { return 500 };
        let body_id = black_box(event).into_id().map(Box::from);
        let Some(id) = body_id.or_else(|| Some(headers.get(id_header?)?.into())) else {
            return 400;
        };
        if !self.seen.contains_key(&id) {
            self.seen.insert(id, ());
        }
        200
    }

    fn parse<W: Whole>(&self, body: &[u8]) -> Option<W> {
        let json = simdutf8::basic::from_utf8(body).ok()?;
        match self.libraries {
            Libraries::SonicRs => sonic_rs::from_str(json).ok(),
            Libraries::SerdeJson | Libraries::Official => serde_json::from_str(json).ok(),
        }
    }
}
