use std::sync::Arc;

use hmac::{
    KeyInit,
    block_api::HmacCore,
    digest::{
        Output,
        block_api::{Buffer, FixedOutputCore},
    },
};
use subtle::ConstantTimeEq;

use super::{
    Encoding, KeyFormat, Material, Message, Scheme, SignatureKey, encoding::Syntax,
    template::Template,
};
use crate::{Provider, SecretError, VerifyError};

/// An HMAC scheme. By default the key is the secret's text and the signature is bare hex.
///
/// The signed content is a template. `{body}`, `{id}`, `{timestamp}` and `{header:name}` stand
/// for those parts of the request, and all else is literal, as in `"v0:{timestamp}:{body}"`.
///
/// The header may list up to 128 signatures, separated by spaces, commas or semicolons.
#[derive(Debug, Clone)]
#[must_use]
pub struct Hmac {
    prepare: Prepare,
    content: Arc<Template>,
    syntax: Syntax,
    key_format: KeyFormat,
}

impl Hmac {
    /// HMAC-SHA256 over `content`.
    pub fn sha256(content: &str) -> Self {
        Self::over::<HmacCore<sha2::Sha256>>(content)
    }

    /// HMAC-SHA512 over `content`.
    pub fn sha512(content: &str) -> Self {
        Self::over::<HmacCore<sha2::Sha512>>(content)
    }

    /// HMAC-SHA1 over `content`.
    #[cfg(feature = "sha1")]
    pub fn sha1(content: &str) -> Self {
        Self::over::<HmacCore<sha1::Sha1>>(content)
    }

    /// What stands before each signature, such as `sha256=`. Other entries are skipped.
    pub fn prefix(mut self, prefix: &'static str) -> Self {
        self.syntax.prefix = prefix;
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

    fn over<M: FixedOutputCore + KeyInit + Clone + Send + Sync + 'static>(content: &str) -> Self {
        Self {
            prepare: |scheme, secret| {
                let (key, other_key) = scheme.key_format.derive(secret)?;
                Ok(Box::new(Keyed::<M> {
                    mac: keyed(&key)?,
                    other_mac: other_key.map(|key| keyed(&key)).transpose()?,
                    scheme: scheme.clone(),
                }))
            },
            content: Arc::new(Template::new(content)),
            syntax: Syntax { prefix: "", encoding: Encoding::Hex, max_entries: 128 },
            key_format: KeyFormat::Text,
        }
    }
}

impl Scheme for Hmac {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ok((self.prepare)(self, secret)?)
    }

    fn check_secret(&self, text: &str) -> Result<(), SecretError> {
        self.key_format.check_length(text)
    }

    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        Ok((self.prepare)(self, secret)?.sign(message))
    }

    fn generate(&self, random: &[u8; 32]) -> (String, String) {
        (self.key_format.generate(random), self.key_format.generate(random))
    }

    fn check(&self, provider: &Provider) -> Result<(), String> {
        self.content.check(provider)
    }

    fn signs_id(&self) -> bool {
        self.content.has_id()
    }
}

/// Keys the chosen hash function, whose type is then out of sight.
type Prepare = fn(&Hmac, Material<'_>) -> Result<Box<dyn Signer>, SecretError>;

trait Signer: SignatureKey {
    fn sign(&self, message: &Message<'_>) -> String;
}

/// Holds the state after the key is hashed in, which each request then only has to copy. It is
/// `hmac`'s core, which has no buffer to copy with it.
struct Keyed<M> {
    mac: M,
    other_mac: Option<M>,
    scheme: Hmac,
}

impl<M: FixedOutputCore + Clone> Keyed<M> {
    #[inline]
    fn digest(&self, mac: &M, message: &Message<'_>) -> Output<M> {
        let (mut mac, mut buffer, mut digest) =
            (mac.clone(), Buffer::<M>::default(), Output::<M>::default());
        for piece in self.scheme.content.pieces(message) {
            buffer.digest_blocks(piece, |blocks| mac.update_blocks(blocks));
        }
        mac.finalize_fixed_core(&mut buffer, &mut digest);
        digest
    }
}

impl<M: FixedOutputCore + Clone + Send + Sync> SignatureKey for Keyed<M> {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        self.scheme.content.check_cuts(message)?;
        let verify_with = |mac| {
            let mut expected = None;
            self.scheme.syntax.any(message, M::output_size(), |signature| {
                digests_equal(expected.get_or_insert_with(|| self.digest(mac, message)), signature)
            })
        };
        verify_with(&self.mac)
            .or_else(|error| self.other_mac.as_ref().map_or(Err(error), verify_with))
    }
}

impl<M: FixedOutputCore + Clone + Send + Sync> Signer for Keyed<M> {
    fn sign(&self, message: &Message<'_>) -> String {
        self.scheme.syntax.write(&self.digest(&self.mac, message))
    }
}

pub(super) fn keyed<M: KeyInit>(key: &[u8]) -> Result<M, SecretError> {
    M::new_from_slice(key).map_err(|_| SecretError::Encoding("a usable HMAC key"))
}

/// Constant-time equality, a word at a time: `subtle` pays for a barrier on each element.
#[inline]
pub(super) fn digests_equal(left: &[u8], right: &[u8]) -> bool {
    let (left_words, left_rest) = left.as_chunks();
    let (right_words, right_rest) = right.as_chunks();
    let words = left_words.iter().zip(right_words);
    let words = words.map(|(left, right)| u64::from_ne_bytes(*left) ^ u64::from_ne_bytes(*right));
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| u64::from(left ^ right));
    let difference = words.chain(rest).fold(0, |all, one| all | one);
    left.len() == right.len() && difference.ct_eq(&0).into()
}
