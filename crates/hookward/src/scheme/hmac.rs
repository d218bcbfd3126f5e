use hmac::{KeyInit, Mac};

use super::{
    Coverage, Encoding, KeyFormat, Material, Message, Scheme, SignatureKey, Signer, Template,
    encoding::Syntax,
};
use crate::{SecretError, VerifyError};

/// An HMAC scheme. By default the key is the secret's text and the signature is bare hex.
///
/// The signed content is a template, such as `"v0:{timestamp}:{body}"`. `{body}`, `{id}`,
/// `{timestamp}`, `{method}`, `{url}` and `{header:name}` are replaced by those parts of the
/// request, and other text is literal. If the sender signs only some fields of a JSON body, write
/// `{field:path}` for each instead of `{body}`. An absent field is signed as empty text.
///
/// The header may list up to 128 signatures, separated by spaces, commas or semicolons.
///
/// ```
/// use hookward::{Provider, Secret, Verifier, scheme::Hmac};
///
/// let acme = Provider::new("acme", "acme-signature", Hmac::sha256("{body}").prefix("sha256="));
/// let verifier = Verifier::new(acme, [Secret::new("q8Vn2xLr5TzKd0Wc")])?;
///
/// // printf '{}' | openssl dgst -sha256 -hmac q8Vn2xLr5TzKd0Wc
/// let signature = "sha256=dd8112bc3873a77ab74033aba9e9ada1fa08b1470ef354aa3741fb9a14454dc6";
/// assert!(verifier.verify(&[("acme-signature", signature)], "{}").is_ok());
/// assert!(verifier.verify(&[("acme-signature", signature)], "[]").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Hmac {
    make_key: MakeKey,
    content: Template,
    syntax: Syntax,
    key_format: KeyFormat,
}

impl Hmac {
    /// HMAC-SHA256 over `content`.
    pub fn sha256(content: &str) -> Self {
        Self::with_digest::<hmac::Hmac<sha2::Sha256>>(content)
    }

    /// HMAC-SHA512 over `content`.
    pub fn sha512(content: &str) -> Self {
        Self::with_digest::<hmac::Hmac<sha2::Sha512>>(content)
    }

    /// HMAC-SHA1 over `content`.
    #[cfg(feature = "sha1")]
    pub fn sha1(content: &str) -> Self {
        Self::with_digest::<hmac::Hmac<sha1::Sha1>>(content)
    }

    /// The text before each signature, such as `sha256=`. Entries of the header without it are
    /// skipped.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.syntax.prefix = prefix.to_owned().into();
        self
    }

    /// The sender lists several signatures while it rotates keys, joined by `separator`.
    ///
    /// Only signing uses this. Verification always splits at spaces, commas and semicolons.
    pub fn separator(mut self, separator: &str) -> Self {
        self.syntax.separator = Some(separator.to_owned());
        self
    }

    /// How the signature is encoded.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.syntax.encoding = encoding;
        self
    }

    /// How the secret becomes the key.
    pub fn key_format(mut self, format: KeyFormat) -> Self {
        self.key_format = format;
        self
    }

    /// The value of `{url}`: the URL exactly as it is configured at the sender. If it is only an
    /// origin, such as `https://example.com`, each request's path and query are appended.
    pub fn public_url(mut self, url: &str) -> Self {
        self.content.set_url(url);
        self
    }

    fn with_digest<M: Mac + KeyInit + Clone + Send + Sync + 'static>(content: &str) -> Self {
        Self {
            make_key: |scheme, secret| {
                let (key, other_key) = scheme.key_format.derive(secret)?;
                Ok(Box::new(HmacKey::<M> {
                    mac: init_mac(&key)?,
                    other_mac: other_key.map(|key| init_mac(&key)).transpose()?,
                    scheme: scheme.clone(),
                }))
            },
            content: Template::new(content),
            syntax: Syntax::new("", Encoding::Hex, 128),
            key_format: KeyFormat::Text,
        }
    }
}

impl Scheme for Hmac {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        (self.make_key)(self, secret)
    }

    fn check_secret(&self, text: &str) -> Result<(), SecretError> {
        self.key_format.check_length(text)
    }

    fn coverage(&self) -> Coverage {
        self.content.coverage()
    }

    fn check(&self) -> Result<(), String> {
        self.content.check().and_then(|()| self.syntax.check())
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Hmac {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        let content = self.content.joined(message);
        let mac = self.key(secret)?.mac(&content).ok_or(SecretError::CannotSign)?;
        Ok(self.syntax.write(&mac))
    }

    fn separator(&self) -> Option<&str> {
        self.syntax.separator.as_deref()
    }

    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        Ok((self.key_format.generate(random), self.key_format.generate(random)))
    }
}

/// Builds the key for the chosen hash function. As a function pointer, it keeps that function's
/// type out of [`Hmac`]'s.
type MakeKey = fn(&Hmac, Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError>;

/// An HMAC that is already initialized with the key, and is cloned for each request.
struct HmacKey<M> {
    mac: M,
    /// The second key of [`KeyFormat::Base64OrText`].
    other_mac: Option<M>,
    scheme: Hmac,
}

impl<M: Mac + Clone + Send + Sync> SignatureKey for HmacKey<M> {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let Hmac { content, syntax, .. } = &self.scheme;
        content.check_boundaries(message)?;
        let verify_with = |mac: &M| {
            // The body is hashed at most once, however many signatures the header lists.
            let mut expected = None;
            syntax.any(message, M::output_size()..=M::output_size(), |signature| {
                let expected = expected.get_or_insert_with(|| {
                    let mut mac = mac.clone();
                    content.write(message, |piece| mac.update(piece));
                    mac
                });
                expected.clone().verify_slice(signature).is_ok()
            })
        };
        verify_with(&self.mac)
            .or_else(|error| self.other_mac.as_ref().map_or(Err(error), verify_with))
    }

    fn mac(&self, content: &[u8]) -> Option<Vec<u8>> {
        Some(self.mac.clone().chain_update(content).finalize().into_bytes().to_vec())
    }
}

pub(super) fn init_mac<M: KeyInit>(key: &[u8]) -> Result<M, SecretError> {
    M::new_from_slice(key).map_err(|_| SecretError::Encoding("a usable HMAC key"))
}
