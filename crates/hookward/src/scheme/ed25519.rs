use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};

use super::{
    Coverage, Encoding, Material, Message, Scheme, SignatureKey, Signer,
    encoding::Syntax,
    key_format::{KeyBytes, decode_hex},
    template::Template,
};
use crate::{SecretError, VerifyError};

/// The limit is low because checking each signature hashes the body again, unlike with an HMAC.
const MAX_ENTRIES: usize = 4;

/// Ed25519 over the timestamp and body. A private key is given as the hex of the seed followed by
/// the public key, because a seed alone could not be told from a public key: both have 32 bytes.
pub(crate) struct Discord;

impl Scheme for Discord {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        Ed25519::discord().key(&from_hex(secret)?)
    }

    fn coverage(&self) -> Coverage {
        Ed25519::discord().content.coverage()
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Discord {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        let key = from_hex(secret)?;
        if key.len() == 32 {
            return Err(SecretError::PublicKey);
        }
        Ed25519::discord().sign(&key, message)
    }

    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        let key = SigningKey::from_bytes(random);
        Ok((const_hex::encode(key.to_keypair_bytes()), const_hex::encode(key.verifying_key())))
    }
}

fn from_hex(secret: Material<'_>) -> Result<KeyBytes, SecretError> {
    match secret {
        Material::Text(text) => decode_hex(text),
        Material::Exact(key) => Ok(key.to_vec().into()),
    }
}

/// What an Ed25519 sender signs, and how it writes the result.
pub(super) struct Ed25519 {
    content: Template,
    syntax: Syntax,
}

impl Ed25519 {
    fn discord() -> Self {
        Self::new("{timestamp}{body}", "", Encoding::Hex)
    }

    pub(super) fn new(content: &str, prefix: &'static str, encoding: Encoding) -> Self {
        Self { content: Template::new(content), syntax: Syntax::new(prefix, encoding, MAX_ENTRIES) }
    }

    pub(super) fn key(self, public: &[u8]) -> Result<Box<dyn SignatureKey>, SecretError> {
        match VerifyingKey::try_from(public) {
            // Anyone can forge signatures for a weak key, such as a placeholder of zeros.
            Ok(key) if !key.is_weak() => Ok(Box::new(PublicKey { key, scheme: self })),
            _ if public.len() == 64 => Err(SecretError::PrivateKey),
            _ => Err(SecretError::Encoding("an Ed25519 public key")),
        }
    }

    /// `private` is a seed, or a seed followed by its public key.
    pub(super) fn sign(
        &self,
        private: &[u8],
        message: &Message<'_>,
    ) -> Result<String, SecretError> {
        let key = match private.try_into() {
            Ok(pair) => SigningKey::from_keypair_bytes(pair),
            Err(_) => SigningKey::try_from(private),
        };
        let key = key.map_err(|_| SecretError::Encoding("an Ed25519 private key"))?;
        Ok(self.syntax.write(&key.sign(&self.content.joined(message)).to_bytes()))
    }
}

struct PublicKey {
    key: VerifyingKey,
    scheme: Ed25519,
}

impl SignatureKey for PublicKey {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        self.scheme.content.check_boundaries(message)?;
        let mut content = None;
        self.scheme.syntax.any(message, Signature::BYTE_SIZE..=Signature::BYTE_SIZE, |signature| {
            let content = content.get_or_insert_with(|| self.scheme.content.joined(message));
            Signature::from_slice(signature)
                .and_then(|signature| self.key.verify_strict(content, &signature))
                .is_ok()
        })
    }
}
