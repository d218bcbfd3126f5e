//! How a request is signed. [`Hmac`] describes nearly every sender; [`Scheme`] covers the rest.

#[cfg(feature = "ed25519")]
mod ed25519;
mod encoding;
mod hmac;
mod key_format;
mod standard;
mod template;
#[cfg(feature = "sha1")]
mod twilio;

use std::fmt;

#[cfg(feature = "ed25519")]
pub(crate) use ed25519::Discord;
pub use encoding::Encoding;
pub use hmac::Hmac;
pub use key_format::KeyFormat;
pub(crate) use standard::Standard;
#[cfg(feature = "sha1")]
pub(crate) use twilio::Twilio;

pub use crate::secret::Material;
use crate::{Head, Provider, SecretError, VerifyError};

/// A way of signing requests.
pub trait Scheme: Send + Sync + 'static {
    /// Checks a receiver's secret and prepares it for use.
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError>;

    /// Refuses a secret that gives a key, but too weak a one to guard an endpoint.
    fn check_secret(&self, _text: &str) -> Result<(), SecretError> {
        Ok(())
    }

    /// The signature header's value, as the sender would make it with its own secret.
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError>;

    /// Makes the sender's secret and the receiver's, in that order, from random bytes.
    fn generate(&self, random: &[u8; 32]) -> (String, String) {
        (const_hex::encode(random), const_hex::encode(random))
    }

    /// Says why this scheme cannot work for `provider`, if so. It runs once, at start-up.
    fn check(&self, _provider: &Provider) -> Result<(), String> {
        Ok(())
    }

    /// Whether the id header is signed, so that a request without it is refused unread.
    fn signs_id(&self) -> bool {
        false
    }

    /// What a sender adds to the URL's query for this body, if anything.
    fn query_for(&self, _body: &[u8]) -> Option<String> {
        None
    }
}

/// One secret, ready to check signatures.
pub trait SignatureKey: Send + Sync {
    /// Succeeds if any of the message's signatures is right. Compare in constant time.
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError>;
}

/// The parts of a request that a scheme may sign.
#[non_exhaustive]
pub struct Message<'a> {
    /// The path, query and headers.
    pub head: &'a Head<'a>,
    /// The id, where it is in a header.
    pub id: Option<&'a str>,
    /// The timestamp as it was sent, where it is in a header.
    pub timestamp: Option<&'a str>,
    /// The raw body.
    pub body: &'a [u8],
    pub(crate) signature_header: &'a str,
}

impl Message<'_> {
    /// What follows `prefix` in each entry of the signature header, still encoded.
    #[inline]
    pub fn signatures(&self, prefix: &str) -> impl Iterator<Item = &[u8]> {
        self.head.entries(self.signature_header, prefix)
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("id", &self.id).finish_non_exhaustive()
    }
}
