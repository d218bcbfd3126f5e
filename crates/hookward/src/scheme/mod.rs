//! How a request is authenticated. [`Hmac`] describes nearly every sender, and [`Token`] those that
//! sign nothing. For any other, implement [`Scheme`], and [`Signer`] to make test requests.

mod boundaries;
mod coverage;
#[cfg(feature = "ecdsa")]
mod ecdsa;
#[cfg(feature = "ed25519")]
mod ed25519;
mod encoding;
mod gitea;
mod hmac;
mod key_format;
mod message;
mod standard;
mod template;
mod token;
#[cfg(feature = "sha1")]
mod twilio;
#[cfg(feature = "fetched-keys")]
pub(crate) mod vendor;

pub use coverage::{Coverage, Protection};
#[cfg(feature = "ecdsa")]
pub use ecdsa::EcdsaP256;
#[cfg(feature = "ed25519")]
pub(crate) use ed25519::Discord;
pub use encoding::Encoding;
pub(crate) use gitea::Gitea;
pub use hmac::Hmac;
pub use key_format::KeyFormat;
pub use message::Message;
pub(crate) use message::SignaturePlace;
pub(crate) use standard::Standard;
pub(crate) use template::Template;
pub use token::Token;
#[cfg(feature = "sha1")]
pub(crate) use twilio::Twilio;

pub use crate::secret::Material;
use crate::{SecretError, VerifyError, field::Field};

/// A way of verifying requests.
pub trait Scheme: Send + Sync + 'static {
    /// Checks a receiver's secret and prepares it for use.
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError>;

    /// What a valid signature vouches for. A provider is checked against it when it is built.
    fn coverage(&self) -> Coverage;

    /// Refuses a secret that gives a key, but too weak a one to guard an endpoint.
    fn check_secret(&self, _text: &str) -> Result<(), SecretError> {
        Ok(())
    }

    /// Says why this scheme's own settings cannot work, if so. It runs once, at start-up.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// The sender's side of the scheme, which only tests need.
    fn signer(&self) -> Option<&dyn Signer> {
        None
    }
}

/// One secret, ready to check signatures.
pub trait SignatureKey: Send + Sync {
    /// Succeeds if any of the message's signatures is right. Compare in constant time.
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError>;

    /// The MAC of `content` under this key, for a handshake. `None` if it is not a MAC's key.
    fn mac(&self, _content: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// A way of signing requests, as the sender does.
pub trait Signer {
    /// The signature as it is sent, made with the sender's secret.
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError>;

    /// Makes the sender's secret and the receiver's, in that order, from random bytes.
    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        Ok((const_hex::encode(random), const_hex::encode(random)))
    }

    /// What joins the signatures, if the sender lists several while it rotates keys.
    fn separator(&self) -> Option<&str> {
        None
    }

    /// What a sender adds to the URL's query for this body, if anything.
    fn query_for(&self, _body: &[u8]) -> Option<String> {
        None
    }

    /// What else a request needs in order to verify. Each is filled in unless it is there.
    fn default_fields(&self) -> Vec<(Field, String)> {
        Vec::new()
    }
}
