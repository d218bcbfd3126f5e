use aws_lc_rs::{
    encoding::AsDer,
    error::Unspecified,
    rand::SystemRandom,
    signature::{
        ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair,
        ParsedPublicKey,
    },
};
use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};

use super::{
    Coverage, Encoding, Material, Message, Scheme, SignatureKey, Signer, Template,
    encoding::Syntax, key_format::decode_der,
};
use crate::{SecretError, VerifyError};

/// ECDSA on P-256 with SHA-256. By default the signature is DER in base64, with no prefix.
///
/// The secret is the public key, as base64 of its `SubjectPublicKeyInfo`. A signer takes base64 of
/// PKCS #8. The signed content is a template, as for [`Hmac`](super::Hmac).
///
/// ```
/// use hookward::{Provider, Verifier, scheme::EcdsaP256, testing::Sender};
///
/// let acme = Provider::new("acme", "acme-signature", EcdsaP256::new("{body}"));
/// let sender = Sender::random(acme.clone());
/// let public_key = sender.secret();
/// let verifier = Verifier::new(acme, [public_key])?;
///
/// let signed = sender.request("{}").sign();
/// assert!(verifier.verify(&signed.headers, "{}").is_ok());
/// assert!(verifier.verify(&signed.headers, "[]").is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct EcdsaP256 {
    content: Template,
    syntax: Syntax,
}

impl EcdsaP256 {
    /// Signatures over `content`.
    pub fn new(content: &str) -> Self {
        // Only 4 signatures are allowed, because checking each one hashes the body again.
        Self { content: Template::new(content), syntax: Syntax::new("", Encoding::Base64, 4) }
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

    /// The value of `{url}`. See [`Hmac::public_url`](super::Hmac::public_url).
    pub fn public_url(mut self, url: &str) -> Self {
        self.content.set_url(url);
        self
    }
}

impl Scheme for EcdsaP256 {
    fn key(&self, secret: Material<'_>) -> Result<Box<dyn SignatureKey>, SecretError> {
        let der = decode_der(secret)?;
        match ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &*der) {
            Ok(key) => Ok(Box::new(PublicKey { key, scheme: self.clone() })),
            Err(_) if private_key(&der).is_some() => Err(SecretError::PrivateKey),
            Err(_) => Err(SecretError::Encoding("a P-256 public key")),
        }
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

impl Signer for EcdsaP256 {
    fn sign(&self, secret: Material<'_>, message: &Message<'_>) -> Result<String, SecretError> {
        let key = private_key(&decode_der(secret)?).ok_or_else(|| match self.key(secret) {
            Ok(_) => SecretError::PublicKey,
            Err(_) => SecretError::Encoding("a P-256 private key"),
        })?;
        let signature = key.sign(&SystemRandom::new(), &self.content.joined(message));
        Ok(self.syntax.write(signature.map_err(|_| SecretError::CannotSign)?.as_ref()))
    }

    fn separator(&self) -> Option<&str> {
        self.syntax.separator.as_deref()
    }

    fn generate(&self, _: &[u8; 32]) -> Result<(String, String), SecretError> {
        let generate = || {
            let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING)?;
            let (private, public) = (key.to_pkcs8v1()?, key.public_key().as_der()?);
            Ok((BASE64.encode(private.as_ref()), BASE64.encode(public.as_ref())))
        };
        generate().map_err(|Unspecified| SecretError::CannotSign)
    }
}

fn private_key(der: &[u8]) -> Option<EcdsaKeyPair> {
    EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, der).ok()
}

struct PublicKey {
    key: ParsedPublicKey,
    scheme: EcdsaP256,
}

impl SignatureKey for PublicKey {
    fn verify(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let EcdsaP256 { content, syntax } = &self.scheme;
        content.check_boundaries(message)?;
        let mut signed = None;
        syntax.any(message, 8..=72, |signature| {
            let signed = signed.get_or_insert_with(|| content.joined(message));
            self.key.verify_sig(signed, signature).is_ok()
        })
    }
}
