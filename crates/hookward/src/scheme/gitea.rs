use std::borrow::Cow;

use super::{Coverage, Hmac, Material, Message, Scheme, SignatureKey, Signer};
use crate::{SecretError, VerifyError, document::Document};

/// An HMAC of the JSON. If the body is a form, Gitea signs only the JSON in its `payload` field.
pub(crate) struct Gitea(Hmac);

impl Gitea {
    pub(crate) fn new() -> Self {
        Self(Hmac::sha256("{body}"))
    }
}

impl Scheme for Gitea {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok(Box::new(Key(self.0.key(secret)?)))
    }

    fn coverage(&self) -> Coverage {
        self.0.coverage()
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Gitea {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        self.0.sign(secret, &Message { body: &signed(message), ..*message })
    }
}

struct Key(Box<dyn SignatureKey>);

impl SignatureKey for Key {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        self.0.verify(&Message { body: &signed(message), ..*message })
    }
}

/// Extracts the JSON with the code that a handler's event goes through, so that the handler reads
/// exactly the bytes that were verified.
fn signed<'a>(message: &Message<'a>) -> Cow<'a, [u8]> {
    match Document::new(message.head.header("content-type"), message.body) {
        Document::Json(Cow::Owned(payload)) => payload.into(),
        _ => message.body.into(),
    }
}
