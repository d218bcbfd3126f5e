mod id;
mod keys;
mod rules;

use std::{fmt, time::SystemTime};

use bytes::Bytes;
pub(crate) use keys::Keys;
pub(crate) use rules::Rules;
#[cfg(feature = "receiver")]
pub(crate) use rules::{Clock, Screened};

use crate::{ConfigError, Delivery, Head, Headers, Provider, Secret, VerifyError};

/// Checks signatures and timestamps, with no runtime and no I/O.
///
/// It neither limits the body nor drops repeats; a `Receiver` adds both.
///
/// ```
/// use hookward::testing::{Sender, doquill};
/// use hookward::{Provider, Verifier, VerifyError};
///
/// let sender = Sender::random(Provider::doquill());
/// let verifier = Verifier::new(Provider::doquill(), [sender.secret()])?;
/// let signed = sender.request(doquill::ping()).sign();
///
/// let delivery = verifier.verify(&signed.headers, signed.body)?;
/// assert_eq!(delivery.event_type(), Some("webhook.ping"));
/// assert!(matches!(verifier.verify(&signed.headers, "{}"), Err(VerifyError::Mismatch)));
/// # Ok::<(), hookward::BoxError>(())
/// ```
pub struct Verifier {
    rules: Rules,
    keys: Keys,
}

impl Verifier {
    /// Accepts what any of `secrets` signed. Give several while you rotate them.
    pub fn new(
        provider: Provider,
        secrets: impl IntoIterator<Item = Secret>,
    ) -> Result<Self, ConfigError> {
        let rules = Rules::new(provider)?;
        let keys = Keys::new(&rules.provider, secrets)?;
        Ok(Self { rules, keys })
    }

    /// Replaces the system clock.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.rules.clock = Box::new(now);
        self
    }

    /// Verifies a request from its headers and its raw body.
    pub fn verify(
        &self,
        headers: &(impl Headers + ?Sized),
        body: impl Into<Bytes>,
    ) -> Result<Delivery, VerifyError> {
        self.verify_head(&Head::new("", None, headers), body)
    }

    /// Like [`verify`](Self::verify), for a provider that also signs the method or the URL.
    pub fn verify_head(
        &self,
        head: &Head<'_>,
        body: impl Into<Bytes>,
    ) -> Result<Delivery, VerifyError> {
        let screened = self.rules.screen(head)?;
        Ok(self.rules.verify(&self.keys, head, &screened, body.into())?.0)
    }

    /// Verifies a request and returns its events, each with its own id and type. Use it for a provider
    /// that sends [batches](Provider::batch): the other methods return the whole request, with no id.
    ///
    /// ```
    /// # use hookward::{Head, Provider, Verifier, provider::Field, scheme::Hmac, testing::Sender};
    /// let acme = Provider::new("acme", "signature", Hmac::sha256("{body}")).batch("*").id(Field::body("id"));
    /// let sender = Sender::random(acme.clone());
    /// let signed = sender.request(r#"[{"id":"a"},{"id":"b"}]"#).sign();
    ///
    /// let head = Head::new("/", None, &signed.headers);
    /// let events = Verifier::new(acme, [sender.secret()])?.verify_events(&head, signed.body.clone())?;
    /// assert_eq!(Vec::from_iter(events.iter().map(|event| event.id())), [Some("a"), Some("b")]);
    /// # Ok::<(), hookward::BoxError>(())
    /// ```
    pub fn verify_events(
        &self,
        head: &Head<'_>,
        body: impl Into<Bytes>,
    ) -> Result<Vec<Delivery>, VerifyError> {
        let screened = self.rules.screen(head)?;
        let (request, _) = self.rules.verify(&self.keys, head, &screened, body.into())?;
        self.rules.events(head, &screened, request)
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("provider", &self.rules.provider).finish_non_exhaustive()
    }
}
