//! The requests that `check` sends.

use anyhow::Result;
use hookward::{
    Provider, Secret,
    testing::{Sender, SignedRequest, generate_secret},
};

use crate::{provider::Name, sample, secret::LoadedSecret};

/// The provider, and someone who does not have its secret.
pub(super) struct Senders {
    provider: Name,
    genuine: Sender,
    stranger: Sender,
}

/// Each but the repeat is a new event, so that dedupe cannot answer in place of verification.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    Good,
    Rotated,
    Repeat,
    UnknownType,
    Forged,
    Tampered,
    Stale,
    Unsigned,
}

impl Probe {
    /// Its name for scripts, and what the receiver must do.
    pub(super) fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Good => ("good", "accepts a good delivery"),
            Self::Rotated => ("rotated", "accepts a rotated signature list"),
            Self::Repeat => ("repeat", "accepts a repeat"),
            Self::UnknownType => ("unknown-type", "accepts an unknown type"),
            Self::Forged => ("forged", "refuses a forged delivery"),
            Self::Tampered => ("tampered", "refuses a tampered body"),
            Self::Stale => ("stale", "refuses a stale delivery"),
            Self::Unsigned => ("unsigned", "refuses an unsigned delivery"),
        }
    }

    pub(super) fn is_authentic(self) -> bool {
        matches!(self, Self::Good | Self::Rotated | Self::Repeat | Self::UnknownType)
    }
}

impl Senders {
    pub(super) fn new(provider: Name, rules: Provider, secret: LoadedSecret) -> Result<Self> {
        let (mut other, _) = generate_secret(&rules);
        // A receiver of Ed25519 signatures would skip an HMAC unread, which would prove nothing.
        if secret.text.contains("whsk_") {
            other = other.replace("whsec_", "whsk_");
        }
        let genuine = secret.sender(rules.clone())?;
        Ok(Self { provider, genuine, stranger: Sender::new(rules, Secret::new(other))? })
    }

    pub(super) fn good(&self) -> SignedRequest {
        sample::event(self.provider, &self.genuine).sign()
    }

    /// The request, or what the provider lacks for it. `good` is the one to repeat.
    pub(super) fn request(
        &self,
        probe: Probe,
        good: &SignedRequest,
    ) -> Result<SignedRequest, &'static str> {
        let provider = self.provider;
        Ok(match probe {
            Probe::Good | Probe::Repeat => good.clone(),
            Probe::Rotated => self.rotated(provider.list_separator().ok_or("sends one signature")?),
            Probe::UnknownType if !provider.has_types() => return Err("documents no type field"),
            Probe::UnknownType => sample::unknown_event(provider, &self.genuine).sign(),
            Probe::Forged => self.forged(),
            Probe::Tampered => self.good().tampered(),
            Probe::Stale if !provider.signs_time() => {
                return Err("signs no time that can be checked");
            }
            Probe::Stale => sample::event(provider, &self.genuine).stale().sign(),
            Probe::Unsigned => {
                let mut request = self.good();
                request.headers.retain(|(name, _)| name != provider.signature_header());
                request
            }
        })
    }

    fn forged(&self) -> SignedRequest {
        sample::event(self.provider, &self.stranger).sign()
    }

    /// The right signature goes between two others, to catch a receiver that reads only one end.
    fn rotated(&self, separator: char) -> SignedRequest {
        let header = self.provider.signature_header();
        let signature = |request: &SignedRequest| {
            let last_entry = request.header(header).and_then(|list| list.rsplit(separator).next());
            last_entry.unwrap_or_default().to_owned()
        };
        let mut request = self.good();
        let entries = [signature(&self.forged()), signature(&request), signature(&self.forged())];
        if let Some((_, list)) = request.headers.iter_mut().find(|(name, _)| name == header) {
            *list = list.replace(&entries[1], &entries.join(&separator.to_string()));
        }
        request
    }
}
