//! Handshakes: requests with which a sender validates an endpoint, such as a challenge or a ping.

use std::{fmt, sync::Arc};

use super::Provider;
use crate::{Delivery, Head, document::Document, scheme::SignatureKey};

/// The reply to a handshake: a request with which a sender validates your endpoint.
///
/// ```
/// use hookward::provider::{Handshake, Provider};
///
/// let provider = Provider::standard().handshake(|delivery| {
///     let challenge: String = delivery.field("challenge").ok()??;
///     (delivery.event_type()? == "endpoint.check").then(|| Handshake::text(challenge))
/// });
/// assert!(provider.describe().signed_handshake);
///
/// let pong = Handshake::json(r#"{"type":1}"#);
/// assert_eq!((pong.status, pong.content_type), (200, "application/json"));
/// ```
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

/// A request that failed verification, but may be an unsigned handshake. Anyone can send one, so
/// trust nothing in it.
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
        // Handshakes often have the wrong content type, so any body that is not JSON is read as a
        // form.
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

type SignedAnswer = Arc<dyn Fn(&Delivery, &dyn SignatureKey) -> Option<Handshake> + Send + Sync>;
type UnsignedAnswer = Arc<dyn Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Handshakes {
    pub(crate) signed: Option<SignedAnswer>,
    pub(crate) get: Option<UnsignedAnswer>,
    pub(crate) post: Option<UnsignedAnswer>,
}

#[cfg_attr(not(feature = "receiver"), expect(dead_code))]
impl Handshakes {
    /// The largest body of an unsigned handshake.
    pub(crate) const UNSIGNED_BODY_LIMIT: usize = 4 << 10;

    pub(crate) fn unsigned_for(&self, head: &Head<'_>) -> Option<&UnsignedAnswer> {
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

/// Handshakes: requests with which a sender validates an endpoint. The receiver answers them
/// itself, and they reach no handler and no store.
impl Provider {
    /// Answers a signed handshake. `answer` is called for each verified request, and returns `None`
    /// for an ordinary delivery.
    pub fn handshake(
        self,
        answer: impl Fn(&Delivery) -> Option<Handshake> + Send + Sync + 'static,
    ) -> Self {
        self.keyed_handshake(move |delivery, _| answer(delivery))
    }

    /// Like [`handshake`](Self::handshake), for a reply that must prove possession of the secret.
    /// `answer` also gets the key that verified the request. With a secret lookup, that is the
    /// tenant's key.
    pub fn keyed_handshake(
        mut self,
        answer: impl Fn(&Delivery, &dyn SignatureKey) -> Option<Handshake> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.signed = Some(Arc::new(answer));
        self
    }

    /// Answers an unsigned handshake that is a `POST` of at most 4 KiB. `answer` is called only for
    /// a request that fails verification. It returns the plain-text reply, or `None` to refuse the
    /// request, and has no access to a key.
    pub fn unsigned_post_handshake(
        mut self,
        answer: impl Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.post = Some(Arc::new(answer));
        self
    }

    /// Like [`unsigned_post_handshake`](Self::unsigned_post_handshake), for a `GET`. In axum, mount
    /// the route with `any` or `any_service`, because `post` would answer 405 first.
    pub fn unsigned_get_handshake(
        mut self,
        answer: impl Fn(&UnverifiedRequest<'_>) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.handshakes.get = Some(Arc::new(answer));
        self
    }
}
