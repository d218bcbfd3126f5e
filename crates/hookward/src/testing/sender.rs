use bytes::Bytes;

use super::{
    Draft,
    draft::{Credentials, signer},
};
use crate::{ConfigError, Provider, Secret};

/// Generates a secret in the provider's format. Returns the sender's secret, then the receiver's.
/// They differ only for a provider that signs with a private key.
///
/// # Panics
/// If [`try_generate_secret`] fails.
///
/// ```
/// use hookward::{Provider, testing::generate_secret};
///
/// let (signing, verifying) = generate_secret(&Provider::stripe());
/// assert!(signing.starts_with("whsec_") && signing == verifying);
/// ```
#[expect(clippy::expect_used, reason = "a test fails by panicking")]
pub fn generate_secret(provider: &Provider) -> (String, String) {
    try_generate_secret(provider).expect("a secret can be made")
}

/// Like [`generate_secret`], but returns an error if the scheme has no signer or the system has no
/// source of randomness.
pub fn try_generate_secret(provider: &Provider) -> Result<(String, String), ConfigError> {
    let refuse = |cause| ConfigError::Secret { name: "a new secret".to_owned(), cause };
    let mut random = [0; 32];
    getrandom::fill(&mut random)
        .map_err(|error| ConfigError::Setting(format!("there are no random bytes: {error}")))?;
    let (signing, verifying) =
        signer(provider).and_then(|signer| signer.generate(&random)).map_err(refuse)?;
    Ok(match &provider.secret_format {
        Some(form) if form.check(&verifying).is_err() => {
            (form.generate(&random), form.generate(&random))
        }
        _ => (signing, verifying),
    })
}

/// Signs requests as a provider would, for tests.
///
/// ```
/// use hookward::{Provider, Verifier, testing::Sender};
///
/// let sender = Sender::random(Provider::github());
/// let signed = sender.request("{}").id("72d3").sign();
///
/// let verifier = Verifier::new(Provider::github(), [sender.secret()])?;
/// assert_eq!(verifier.verify(&signed.headers, signed.body)?.id(), Some("72d3"));
///
/// let forged = Sender::random(Provider::github()).request("{}").sign();
/// assert!(verifier.verify(&forged.headers, forged.body).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Sender(Credentials);

impl Sender {
    /// A sender with a new random secret. Pass [`secret`](Self::secret) to the receiver under test.
    ///
    /// If the provider is invalid, or its scheme has no signer.
    #[expect(clippy::expect_used, reason = "a test fails by panicking")]
    pub fn random(provider: Provider) -> Self {
        let (signing, verifying) = generate_secret(&provider);
        let sender = Self::new(provider, Secret::new(signing)).expect("the provider is valid");
        Self(Credentials { verifying: Secret::new(verifying), ..sender.0 })
    }

    /// A sender that signs with `secret`: a shared secret, or a private key. Unlike a receiver, it
    /// accepts a placeholder.
    pub fn new(provider: Provider, secret: Secret) -> Result<Self, ConfigError> {
        provider.check()?;
        let sender = Self(Credentials { provider, verifying: secret.clone(), signing: secret });
        let _ = sender.request("{}").try_sign()?;
        Ok(sender)
    }

    /// The secret to give a receiver. After [`random`](Self::random) it is the shared secret or the
    /// public key. After [`new`](Self::new) it is the secret that was passed in, even if that is a
    /// private key.
    pub fn secret(&self) -> Secret {
        self.0.verifying.clone()
    }

    /// Starts a request with this body, JSON or form.
    pub fn request(&self, body: impl Into<Bytes>) -> Draft<'_> {
        Draft::new(&self.0, body.into())
    }
}
