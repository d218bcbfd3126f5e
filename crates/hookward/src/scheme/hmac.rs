use hmac::{KeyInit, Mac};

use super::{
    Coverage, Encoding, KeyFormat, Material, Message, Scheme, SignatureKey, Signer, Template,
    encoding::Syntax,
};
use crate::{SecretError, VerifyError};

/// An HMAC scheme. By default the key is the secret's text and the signature is bare hex.
///
/// The signed content is a template. `{body}`, `{id}`, `{timestamp}`, `{method}`, `{url}` and
/// `{header:name}` stand for those parts of the request, and all else is literal, as in
/// `"v0:{timestamp}:{body}"`. A sender that signs only some of a JSON body has `{field:path}` for
/// each in place of `{body}`; an absent field is empty.
///
/// The header may list up to 128 signatures, separated by spaces, commas or semicolons.
#[derive(Debug, Clone)]
#[must_use]
pub struct Hmac {
    prepare: Prepare,
    content: Template,
    syntax: Syntax,
    key_format: KeyFormat,
}

impl Hmac {
    /// HMAC-SHA256 over `content`.
    pub fn sha256(content: &str) -> Self {
        Self::over::<hmac::Hmac<sha2::Sha256>>(content)
    }

    /// HMAC-SHA512 over `content`.
    pub fn sha512(content: &str) -> Self {
        Self::over::<hmac::Hmac<sha2::Sha512>>(content)
    }

    /// HMAC-SHA1 over `content`.
    #[cfg(feature = "sha1")]
    pub fn sha1(content: &str) -> Self {
        Self::over::<hmac::Hmac<sha1::Sha1>>(content)
    }

    /// What stands before each signature, such as `sha256=`. Other entries are skipped.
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

    /// How the signature is written.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.syntax.encoding = encoding;
        self
    }

    /// How the secret becomes the key.
    pub fn key_format(mut self, format: KeyFormat) -> Self {
        self.key_format = format;
        self
    }

    /// What `{url}` stands for: the URL exactly as the sender has it. If it is only an origin, such
    /// as `https://example.com`, each request's path and query are added.
    pub fn public_url(mut self, url: &str) -> Self {
        self.content.set_url(url);
        self
    }

    fn over<M: Mac + KeyInit + Clone + Send + Sync + 'static>(content: &str) -> Self {
        Self {
            prepare: |scheme, secret| {
                let (key, other_key) = scheme.key_format.derive(secret)?;
                Ok(Box::new(Keyed::<M> {
                    mac: keyed(&key)?,
                    other_mac: other_key.map(|key| keyed(&key)).transpose()?,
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
        (self.prepare)(self, secret)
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

/// Keys the chosen hash function, whose type is then out of sight.
type Prepare = fn(&Hmac, Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError>;

/// Holds the state after the key is hashed in, which each request then only has to copy.
struct Keyed<M> {
    mac: M,
    other_mac: Option<M>,
    scheme: Hmac,
}

impl<M: Mac + Clone + Send + Sync> SignatureKey for Keyed<M> {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let Hmac { content, syntax, .. } = &self.scheme;
        content.check_boundaries(message)?;
        let verify_with = |mac: &M| {
            let mut fed = None;
            syntax.any(message, M::output_size()..=M::output_size(), |signature| {
                let fed = fed.get_or_insert_with(|| {
                    let mut mac = mac.clone();
                    content.write(message, |piece| mac.update(piece));
                    mac
                });
                fed.clone().verify_slice(signature).is_ok()
            })
        };
        verify_with(&self.mac)
            .or_else(|error| self.other_mac.as_ref().map_or(Err(error), verify_with))
    }

    fn mac(&self, content: &[u8]) -> Option<Vec<u8>> {
        Some(self.mac.clone().chain_update(content).finalize().into_bytes().to_vec())
    }
}

pub(super) fn keyed<M: KeyInit>(key: &[u8]) -> Result<M, SecretError> {
    M::new_from_slice(key).map_err(|_| SecretError::Encoding("a usable HMAC key"))
}
