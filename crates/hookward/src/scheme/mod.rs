//! Signature schemes: how a request is authenticated.
//!
//! [`Hmac`] covers nearly every sender, and [`Token`] those that send the secret itself. For any
//! other, implement [`Scheme`]. Implement [`Signer`] too if you want to make test requests.
//!
//! ```
//! use hookward::scheme::{Hmac, Protection, Scheme, Token};
//!
//! // Each scheme reports which parts of a request it covers.
//! let signed = Hmac::sha256("{timestamp}.{body}").coverage();
//! assert_eq!((signed.protects, signed.timestamp_header), (Protection::Body, true));
//! assert_eq!(Token::bearer().coverage().protects, Protection::SenderOnly);
//! ```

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

/// A signature algorithm. It turns each of a receiver's secrets into a [`SignatureKey`].
///
/// ```
/// use hmac::{Hmac, KeyInit, Mac};
/// use hookward::scheme::{Coverage, Material, Message, Protection, Scheme, SignatureKey};
/// use hookward::{Provider, Secret, SecretError, Verifier, VerifyError};
///
/// /// HMAC-SHA384 of the body, in hex.
/// struct Sha384;
/// struct Key(Hmac<sha2::Sha384>);
///
/// impl Scheme for Sha384 {
///     fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
///         let mac = Hmac::new_from_slice(secret.as_bytes());
///         Ok(Box::new(Key(mac.map_err(|_| SecretError::Encoding("an HMAC key"))?)))
///     }
///
///     fn coverage(&self) -> Coverage {
///         Coverage::new(Protection::Body)
///     }
/// }
///
/// impl SignatureKey for Key {
///     fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
///         let sent = message.signatures("").next().and_then(|hex| const_hex::decode(hex).ok());
///         let sent = sent.ok_or(VerifyError::MalformedSignature)?;
///         let mac = self.0.clone().chain_update(message.body);
///         mac.verify_slice(&sent).map_err(|_| VerifyError::Mismatch)
///     }
/// }
///
/// let acme = Provider::new("acme", "acme-signature", Sha384);
/// let verifier = Verifier::new(acme, [Secret::new("q8Vn2xLr5TzKd0Wc")])?;
///
/// let mac = Hmac::<sha2::Sha384>::new_from_slice(b"q8Vn2xLr5TzKd0Wc")?.chain_update("{}");
/// let headers = [("acme-signature", const_hex::encode(mac.finalize().into_bytes()))];
/// assert!(verifier.verify(&headers, "{}").is_ok());
/// assert_eq!(verifier.verify(&headers, "[]").unwrap_err(), VerifyError::Mismatch);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Scheme: Send + Sync + 'static {
    /// Checks a receiver's secret and prepares it for use.
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError>;

    /// Which parts of a request the signature covers. The provider's settings are validated against
    /// it at start-up.
    fn coverage(&self) -> Coverage;

    /// Rejects a secret that [`key`](Self::key) would accept, but that is too weak for a live
    /// endpoint.
    fn check_secret(&self, _text: &str) -> Result<(), SecretError> {
        Ok(())
    }

    /// Validates the scheme's own settings. It runs once, at start-up.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// The signing side of the scheme. Only the `testing` module and the CLI use it.
    fn signer(&self) -> Option<&dyn Signer> {
        None
    }
}

/// One secret, ready to check signatures.
pub trait SignatureKey: Send + Sync {
    /// Succeeds if any of the message's signatures is right. Compare in constant time.
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError>;

    /// The MAC of `content` under this key, for a handshake reply. It is `None` if this is not a
    /// MAC key.
    fn mac(&self, _content: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

/// Signs requests as the sender does, for tests.
pub trait Signer {
    /// Signs `message` with the sender's secret. Returns the signature as it is sent, with its
    /// prefix and encoding.
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError>;

    /// Makes the sender's secret and the receiver's, in that order, from random bytes.
    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        Ok((const_hex::encode(random), const_hex::encode(random)))
    }

    /// What joins the signatures, if the sender lists several while it rotates keys.
    fn separator(&self) -> Option<&str> {
        None
    }

    /// The URL query that the sender would use with this body, if the scheme signs one.
    fn query_for(&self, _body: &[u8]) -> Option<String> {
        None
    }

    /// Other fields that a request needs in order to verify, with their values. Each is added to a
    /// test request that lacks it.
    fn default_fields(&self) -> Vec<(Field, String)> {
        Vec::new()
    }
}
