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

    /// Verifies a request and gives its events, each with its own id and type. Use it for a provider
    /// that sends [batches](Provider::batch): the other methods give the request whole, with no id.
    ///
    /// ```
    /// # use hookward::{BoxError, Head, Verifier};
    /// fn ids(verifier: &Verifier, head: &Head<'_>, body: Vec<u8>) -> Result<Vec<String>, BoxError> {
    ///     let events = verifier.verify_events(head, body)?;
    ///     Ok(events.iter().filter_map(|event| event.id().map(str::to_owned)).collect())
    /// }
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
