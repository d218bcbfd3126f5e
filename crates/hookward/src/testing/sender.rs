use bytes::Bytes;

use super::{
    Draft,
    draft::{Credentials, signer},
};
use crate::{ConfigError, Provider, Secret};

/// Makes a new secret in a provider's format: the sender's, then the receiver's.
/// They differ only for a provider that signs with a private key.
///
/// # Panics
/// If [`try_generate_secret`] fails.
#[expect(clippy::expect_used, reason = "a test fails by panicking")]
pub fn generate_secret(provider: &Provider) -> (String, String) {
    try_generate_secret(provider).expect("a secret can be made")
}

/// Like [`generate_secret`]. It fails if the scheme has no signer, or the system no random bytes.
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

/// Stands in for a provider.
#[derive(Debug, Clone)]
pub struct Sender(Credentials);

impl Sender {
    /// A sender with a new secret, which [`secret`](Self::secret) gives to your receiver.
    ///
    /// # Panics
    /// If the provider's description is not valid.
    #[expect(clippy::expect_used, reason = "a test fails by panicking")]
    pub fn random(provider: Provider) -> Self {
        let (signing, verifying) = generate_secret(&provider);
        let sender = Self::new(provider, Secret::new(signing)).expect("the provider is valid");
        Self(Credentials { verifying: Secret::new(verifying), ..sender.0 })
    }

    /// A sender that signs with `secret`: a shared secret, or a private key. A sample will do,
    /// though a receiver refuses one.
    pub fn new(provider: Provider, secret: Secret) -> Result<Self, ConfigError> {
        provider.check()?;
        let sender = Self(Credentials { provider, verifying: secret.clone(), signing: secret });
        let _ = sender.request("{}").try_sign()?;
        Ok(sender)
    }

    /// The secret for a receiver: the one given to [`new`](Self::new), or made by [`random`](Self::random).
    pub fn secret(&self) -> Secret {
        self.0.verifying.clone()
    }

    /// Starts a request with this body, JSON or form.
    pub fn request(&self, body: impl Into<Bytes>) -> Draft<'_> {
        Draft::new(&self.0, body.into())
    }
}
