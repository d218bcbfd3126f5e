use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use hmac::digest::CtOutput;
use sha2::{Digest, Sha256};

use super::{Coverage, Material, Message, Protection, Scheme, SignatureKey, Signer};
use crate::{SecretError, VerifyError, secret::is_sample};

/// A header that holds the secret itself. It authenticates the sender, and does not cover the body.
///
/// The header is compared in constant time, and is never logged or stored.
///
/// ```
/// use hookward::{Provider, Secret, Verifier, scheme::Token};
///
/// let acme = Provider::new("acme", "authorization", Token::bearer());
/// let verifier = Verifier::new(acme, [Secret::new("q8Vn2xLr5TzKd0Wc")])?;
/// assert!(verifier.verify(&[("authorization", "Bearer q8Vn2xLr5TzKd0Wc")], "{}").is_ok());
/// assert!(verifier.verify(&[("authorization", "Bearer guess")], "{}").is_err());
/// # Ok::<(), hookward::ConfigError>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Token(Kind);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Plain,
    Bearer,
    Basic,
}

impl Token {
    /// The header's whole value is the secret.
    pub fn plain() -> Self {
        Self(Kind::Plain)
    }

    /// `Bearer` and then the secret.
    pub fn bearer() -> Self {
        Self(Kind::Bearer)
    }

    /// HTTP Basic credentials. The secret is `user:password`.
    pub fn basic() -> Self {
        Self(Kind::Basic)
    }

    /// Returns a function that compares text with `secret` in constant time.
    pub(crate) fn matcher(secret: Material<'_>) -> impl Fn(&str) -> bool + use<> {
        let expected = digest(secret.as_bytes());
        move |text| digest(text.as_bytes()) == expected
    }

    fn label(self) -> &'static str {
        match self.0 {
            Kind::Plain => "",
            Kind::Bearer => "Bearer ",
            Kind::Basic => "Basic ",
        }
    }

    fn digest_of(self, header: &[u8]) -> Option<CtOutput<Sha256>> {
        let (label, token) = header.trim_ascii().split_at_checked(self.label().len())?;
        let token =
            label.eq_ignore_ascii_case(self.label().as_bytes()).then(|| token.trim_ascii())?;
        Some(if self.0 == Kind::Basic {
            digest(&BASE64.decode(token).ok()?)
        } else {
            digest(token)
        })
    }
}

impl Scheme for Token {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok(Box::new(TokenKey { scheme: *self, digest: digest(secret.as_bytes()) }))
    }

    fn coverage(&self) -> Coverage {
        Coverage::new(Protection::SenderOnly)
    }

    fn check_secret(&self, text: &str) -> Result<(), SecretError> {
        match text.split_once(':') {
            _ if self.0 != Kind::Basic => Ok(()),
            Some((_, password)) if password.starts_with("//") => {
                Err(SecretError::WrongKind("a URL"))
            }
            Some((_, password)) if is_sample(password, "") => Err(SecretError::Placeholder),
            Some(_) => Ok(()),
            None => Err(SecretError::Encoding("in the form user:password")),
        }
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Token {
    fn sign(&self, secret: Material<'_>, _: &Message<'_>) -> Result<String, SecretError> {
        let token = match self.0 {
            Kind::Basic => BASE64.encode(secret.as_bytes()),
            _ => str::from_utf8(secret.as_bytes()).map_err(|_| SecretError::NotText)?.to_owned(),
        };
        Ok(format!("{}{token}", self.label()))
    }

    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        let user = if self.0 == Kind::Basic { "webhook:" } else { "" };
        let secret = format!("{user}{}", const_hex::encode(random));
        Ok((secret.clone(), secret))
    }
}

/// Holds the secret's digest. Digests have a fixed length, so comparing them does not leak the
/// secret's length either.
struct TokenKey {
    scheme: Token,
    digest: CtOutput<Sha256>,
}

impl SignatureKey for TokenKey {
    /// Only the first header is checked, so that one request cannot try many guesses.
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let sent = message.signature_values().next().and_then(|value| self.scheme.digest_of(value));
        let is_right = sent.ok_or(VerifyError::MalformedSignature)? == self.digest;
        is_right.then_some(()).ok_or(VerifyError::Mismatch)
    }
}

fn digest(token: &[u8]) -> CtOutput<Sha256> {
    CtOutput::new(Sha256::digest(token))
}
