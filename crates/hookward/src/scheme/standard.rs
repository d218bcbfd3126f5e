#[cfg(feature = "ed25519")]
use super::ed25519;
use super::{
    Coverage, Encoding, Hmac, KeyFormat, Material, Message, Scheme, SignatureKey, Signer,
    key_format::strip_key_prefix,
};
use crate::SecretError;

const CONTENT: &str = "{id}.{timestamp}.{body}";

/// Standard Webhooks. The secret's prefix selects `v1` (HMAC, `whsec_`) or `v1a` (Ed25519, `whpk_`
/// or `whsk_`).
pub(crate) struct Standard(Hmac);

impl Standard {
    pub(crate) fn new(key_format: KeyFormat) -> Self {
        let hmac = Hmac::sha256(CONTENT).prefix("v1,").separator(" ").encoding(Encoding::Base64);
        Self(hmac.key_format(key_format))
    }

    pub(crate) fn separator(self, separator: &str) -> Self {
        Self(self.0.separator(separator))
    }
}

impl Scheme for Standard {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        match with_key_prefix(secret, "whpk_") {
            None => self.0.key(secret),
            #[cfg(feature = "ed25519")]
            Some(key) => v1a().key(&super::key_format::decode_base64(key)?),
            #[cfg(not(feature = "ed25519"))]
            Some(_) => Err(SecretError::NeedsEd25519),
        }
    }

    fn check_secret(&self, text: &str) -> Result<(), SecretError> {
        if strip_key_prefix(text, "whpk_").is_some() { Ok(()) } else { self.0.check_secret(text) }
    }

    fn coverage(&self) -> Coverage {
        self.0.coverage()
    }

    fn signer(&self) -> Option<&dyn Signer> {
        Some(self)
    }
}

impl Signer for Standard {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        match with_key_prefix(secret, "whsk_") {
            None if with_key_prefix(secret, "whpk_").is_some() => Err(SecretError::PublicKey),
            None => self.0.sign(secret, message),
            #[cfg(feature = "ed25519")]
            Some(key) => v1a().sign(&super::key_format::decode_base64(key)?, message),
            #[cfg(not(feature = "ed25519"))]
            Some(_) => Err(SecretError::NeedsEd25519),
        }
    }

    fn generate(&self, random: &[u8; 32]) -> Result<(String, String), SecretError> {
        self.0.generate(random)
    }

    fn separator(&self) -> Option<&str> {
        Signer::separator(&self.0)
    }
}

#[cfg(feature = "ed25519")]
fn v1a() -> ed25519::Ed25519 {
    ed25519::Ed25519::new(CONTENT, "v1a,", Encoding::Base64)
}

fn with_key_prefix<'a>(secret: Material<'a>, prefix: &str) -> Option<&'a str> {
    match secret {
        Material::Text(text) => strip_key_prefix(text, prefix),
        Material::Exact(_) => None,
    }
}
