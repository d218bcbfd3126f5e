use bytes::Bytes;

use super::Draft;
use crate::{ConfigError, Head, Provider, Secret, SecretError, scheme::Message};

/// Makes a new secret in a provider's format: the sender's, then the receiver's.
/// They differ only for a provider that signs with a private key.
pub fn generate_secret(provider: &Provider) -> (String, String) {
    let mut random = [0; 32];
    getrandom::fill(&mut random).expect("the system gives random bytes");
    let (signing, verifying) = provider.scheme.generate(&random);
    match &provider.secret_form {
        Some(form) if form.check(&verifying).is_err() => {
            (form.generate(&random), form.generate(&random))
        }
        _ => (signing, verifying),
    }
}

/// Stands in for a provider.
#[derive(Debug, Clone)]
pub struct Sender {
    pub(super) provider: Provider,
    signing: Secret,
    verifying: Secret,
}

impl Sender {
    /// A sender with a new secret, which [`secret`](Self::secret) gives to your receiver.
    ///
    /// # Panics
    /// If the provider's description is not valid.
    pub fn random(provider: Provider) -> Self {
        let (signing, verifying) = generate_secret(&provider);
        let sender = Self::new(provider, Secret::new(signing)).expect("the provider is valid");
        Self { verifying: Secret::new(verifying), ..sender }
    }

    /// A sender that signs with `secret`: a shared secret, or a private key. A sample will do,
    /// though a receiver refuses one.
    pub fn new(provider: Provider, secret: Secret) -> Result<Self, ConfigError> {
        provider.check()?;
        let sender = Self { provider, verifying: secret.clone(), signing: secret };
        match sender.sign(&Head::new("", None, &[("", ""); 0]), None, None, b"") {
            Ok(_) => Ok(sender),
            Err(cause) => Err(ConfigError::Secret { name: sender.signing.name_at(0), cause }),
        }
    }

    /// The secret for a receiver: the one given to [`new`](Self::new), or made by [`random`](Self::random).
    pub fn secret(&self) -> Secret {
        self.verifying.clone()
    }

    /// Starts a request with this body, JSON or form.
    pub fn request(&self, body: impl Into<Bytes>) -> Draft<'_> {
        Draft::new(self, body.into())
    }

    pub(super) fn sign(
        &self,
        head: &Head<'_>,
        id: Option<&str>,
        timestamp: Option<&str>,
        body: &[u8],
    ) -> Result<String, SecretError> {
        let message = Message {
            head,
            id,
            timestamp,
            body,
            signature_header: &self.provider.signature_header,
        };
        self.provider.scheme.sign(self.signing.material()?, &message)
    }
}
