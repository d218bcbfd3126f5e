use std::time::Duration;

/// Any error from your own code or from a store.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An invalid setting, reported when a provider, verifier or receiver is built.
///
/// ```
/// use hookward::{ConfigError, Provider, Secret, SecretError, Verifier};
///
/// let secret = Secret::new("").named("GITHUB_SECRET");
/// let error = Verifier::new(Provider::github(), [secret]).unwrap_err();
/// assert_eq!(error.to_string(), "GITHUB_SECRET is empty");
/// assert!(matches!(error, ConfigError::Secret { cause: SecretError::Empty, .. }));
/// ```
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A secret is unusable.
    #[error("{name} {cause}")]
    Secret {
        /// The secret's [name](crate::Secret::named), never its value.
        name: String,
        /// What is wrong with it.
        cause: SecretError,
    },
    /// [`Provider::from_name`](crate::Provider::from_name) was not given a setting that the
    /// provider needs.
    #[error("provider {provider} needs {setting}")]
    #[non_exhaustive]
    MissingSetting {
        /// The provider's name.
        provider: &'static str,
        /// The name of the field in [`Settings`](crate::provider::Settings).
        setting: &'static str,
    },
    /// Any other setting is missing or out of range.
    #[error("{0}")]
    Setting(String),
}

// When `main` returns an error, Rust prints its `Debug` form, so that must be readable too.
impl std::fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Why a secret is unusable. Each message is written to follow the secret's name.
///
/// ```
/// use hookward::{ConfigError, Provider, Secret, SecretError, Verifier};
///
/// let error = Verifier::new(Provider::stripe(), [Secret::new("sk_test_q8Vn2xLr")]).unwrap_err();
/// let ConfigError::Secret { cause, .. } = error else { unreachable!() };
/// assert_eq!(cause, SecretError::WrongKind("an API key"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says it all")]
pub enum SecretError {
    #[error("is not set")]
    Unset,
    #[error("is empty")]
    Empty,
    #[error("is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("is wrapped in quotes; remove them")]
    Quoted,
    #[error("holds a line break or control character; give one secret, on one line")]
    SeveralLines,
    #[error("is a placeholder or a sample, which anyone could sign with; use the real secret")]
    Placeholder,
    #[error("is {0}; copy the webhook's signing secret instead")]
    WrongKind(&'static str),
    #[error("starts with a variable's name; give only the value")]
    VariableAssignment,
    #[error("ends with a comment; remove it, from the # on")]
    TrailingComment,
    #[error("holds several secrets; give each on its own")]
    SeveralSecrets,
    #[error("is not {0}; copy it again from the provider")]
    Encoding(&'static str),
    #[error("decodes to under 16 bytes, so it is truncated or a placeholder")]
    TooShort,
    #[error("is a private key; a receiver takes the public key")]
    PrivateKey,
    #[error("is a public key; signing takes the private key")]
    PublicKey,
    #[error("is an Ed25519 key, which needs hookward's `ed25519` feature")]
    NeedsEd25519,
    #[error("cannot sign: the scheme has no signer, or the signer failed")]
    CannotSign,
}

/// Why a request failed verification. Log the message, and do not send it to the client.
///
/// ```
/// use hookward::{Provider, Secret, Verifier, VerifyError};
///
/// let verifier = Verifier::new(Provider::github(), [Secret::new("q8Vn2xLr5TzKd0Wc")])?;
/// let forged = [("x-hub-signature-256", format!("sha256={}", "0".repeat(64)))];
/// assert_eq!(verifier.verify(&forged, "{}").unwrap_err(), VerifyError::Mismatch);
///
/// let unsigned = [("content-type", "application/json")];
/// assert!(matches!(verifier.verify(&unsigned, "{}"), Err(VerifyError::Missing(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    /// The named header, or body field, is absent.
    #[error("{0} is missing; check that the route has the right provider and no proxy drops it")]
    Missing(String),
    /// The signature header has no entry in this provider's syntax.
    #[error("no signature is well formed; check that the route has the right provider")]
    MalformedSignature,
    /// The signature header lists more entries than the given limit.
    #[error("the header lists more than {0} signatures")]
    TooManySignatures(usize),
    /// No signature matches.
    #[error("no signature matches; check the secret, and that nothing on the way alters the body")]
    Mismatch,
    /// The provider signs individual fields, and the body is not a JSON object, or a signed field
    /// is repeated or is not a scalar.
    #[error("the body is not a JSON object, or a signed field is repeated or is not a scalar")]
    MalformedBody,
    /// A batch holds more events than the given limit.
    #[error("the request holds more than {0} events")]
    TooManyEvents(usize),
    /// The vendor's keys could not be fetched. The request may be authentic, so answer 503.
    #[error("the signing keys are unavailable: {0}")]
    KeysUnavailable(String),
    /// The id is not text, or is over 1,024 bytes.
    #[error("the id is not UTF-8 text of at most 1024 bytes")]
    MalformedId,
    /// The timestamp is not in the provider's format.
    #[error("the timestamp is not in this provider's format")]
    MalformedTimestamp,
    /// The timestamp would be right if it were read as milliseconds.
    #[error("the timestamp looks like milliseconds; the sender must give seconds")]
    Milliseconds,
    /// The timestamp is this far behind our clock, which is beyond the tolerance.
    #[error("the timestamp is {} s in the past; it is a replay, or a clock is wrong", .0.as_secs())]
    Stale(Duration),
    /// The timestamp is this far ahead of our clock, which is beyond the tolerance.
    #[error("the timestamp is {} s in the future; check this machine's clock", .0.as_secs())]
    Early(Duration),
    /// The request breaks a rule of the provider's scheme.
    #[error("{0}")]
    Scheme(&'static str),
}
