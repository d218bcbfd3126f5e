//! A sender's checks of an endpoint. They reach neither a handler nor a store.

use std::{fmt, sync::Arc};

use super::Provider;
use crate::{Delivery, Head, event::Document, scheme::SignatureKey};

/// The answer to a provider's check of your endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handshake {
    /// The HTTP status.
    pub status: u16,
    /// The `Content-Type`.
    pub content_type: &'static str,
    /// The body.
    pub body: String,
}

impl Handshake {
    /// A 200 with plain text.
    pub fn text(body: impl Into<String>) -> Self {
        Self { status: 200, content_type: "text/plain; charset=utf-8", body: body.into() }
    }

    /// A 200 with JSON.
    pub fn json(body: impl Into<String>) -> Self {
        Self { content_type: "application/json", ..Self::text(body) }
    }
}

/// A request that did not verify, and may be a sender's unsigned check. Anyone can send one.
pub struct UnverifiedRequest<'a> {
    head: &'a Head<'a>,
    body: &'a [u8],
}

impl UnverifiedRequest<'_> {
    /// A parameter of the URL's query, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        Document::Form(self.head.query()?.as_bytes()).text_at(name)
    }

    /// A string or number in a JSON body, by its dotted path, or a form's field.
    pub fn field(&self, path: &str) -> Option<String> {
        // Senders are careless with the content type of their checks.
        Document::new(Some("application/x-www-form-urlencoded"), self.body).text_at(path)
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.header(name)
    }
}

impl fmt::Debug for UnverifiedRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnverifiedRequest").field("head", self.head).finish_non_exhaustive()
    }
}

type Signed = Arc<dyn Fn(&Delivery, &dyn SignatureKey) -> Option<Handshake> + Send + Sync>;
type Unsigned = Arc<dyn Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Handshakes {
    pub(crate) signed: Option<Signed>,
    pub(crate) get: Option<Unsigned>,
    pub(crate) post: Option<Unsigned>,
}

#[cfg_attr(not(feature = "receiver"), expect(dead_code))]
impl Handshakes {
    /// The largest body of an unsigned check.
    pub(crate) const UNSIGNED_BODY_LIMIT: usize = 4 << 10;

    pub(crate) fn unsigned_for(&self, head: &Head<'_>) -> Option<&Unsigned> {
        match head.method() {
            "GET" => self.get.as_ref(),
            "POST" => self.post.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn answer_unsigned(&self, head: &Head<'_>, body: &[u8]) -> Option<Handshake> {
        let answer = self.unsigned_for(head).filter(|_| body.len() <= Self::UNSIGNED_BODY_LIMIT)?;
        answer(&UnverifiedRequest { head, body }).map(Handshake::text)
    }
}

/// A sender's checks of an endpoint. They reach neither a handler nor a store.
impl Provider {
    /// Answers a check that the sender signs, once it has verified. `None` is an ordinary delivery.
    pub fn handshake(
        self,
        answer: impl Fn(&Delivery) -> Option<Handshake> + Send + Sync + 'static,
    ) -> Self {
        self.keyed_handshake(move |delivery, _| answer(delivery))
    }

    /// Like [`handshake`](Self::handshake), for an answer that must prove that we have the secret.
    /// It is given the key that matched, which with a secret lookup is the tenant's.
    pub fn keyed_handshake(
        mut self,
        answer: impl Fn(&Delivery, &dyn SignatureKey) -> Option<Handshake> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.signed = Some(Arc::new(answer));
        self
    }

    /// Answers a `POST` of at most 4 KiB that the sender does not sign. It is asked only about a
    /// request that does not verify, has no access to a key, and can reply only with plain text.
    pub fn unsigned_post_handshake(
        mut self,
        answer: impl Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.post = Some(Arc::new(answer));
        self
    }

    /// Like [`unsigned_post_handshake`](Self::unsigned_post_handshake), for a `GET`. In axum, mount the route
    /// with `any` or `any_service`, because `post` would answer 405 first.
    pub fn unsigned_get_handshake(
        mut self,
        answer: impl Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.get = Some(Arc::new(answer));
        self
    }
}
