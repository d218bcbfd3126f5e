//! The requests that `check` sends.

use anyhow::{Context, Result};
use hookward::{
    Provider, Secret,
    scheme::Protection,
    testing::{Sender, SignedRequest, try_generate_secret},
};
use serde_json::Value;

use crate::{
    provider::{SelectedProvider, pointer},
    sample,
    secret::LoadedSecret,
};

/// Two senders: one with the real secret, and a forger with a random one.
pub(super) struct Senders {
    provider: SelectedProvider,
    genuine: Sender,
    forger: Sender,
}

/// Every probe but `Repeat` is a new event. Otherwise the receiver could answer it as a duplicate,
/// which would hide whether it verifies.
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
    pub(super) fn new(
        provider: &SelectedProvider,
        rules: Provider,
        secret: LoadedSecret,
    ) -> Result<Self> {
        let (mut other, _) = try_generate_secret(&rules)?;
        // A receiver with an Ed25519 key ignores HMAC signatures, so the forgery must use Ed25519
        // too in order to test its verification.
        if secret.text.contains("whsk_") {
            other = other.replace("whsec_", "whsk_");
        }
        let genuine = secret.sender(rules.clone())?;
        Ok(Self {
            provider: provider.clone(),
            genuine,
            forger: Sender::new(rules, Secret::new(other))?,
        })
    }

    pub(super) fn good(&self) -> Result<SignedRequest> {
        Ok(sample::event(&self.provider, &self.genuine).try_sign()?)
    }

    /// Builds the probe's request. The inner error says why the probe does not apply to this
    /// provider. `good` is the request that `Repeat` sends again.
    pub(super) fn request(
        &self,
        probe: Probe,
        good: &SignedRequest,
    ) -> Result<Result<SignedRequest, &'static str>> {
        let (provider, description) = (&self.provider, &self.provider.description);
        Ok(Ok(match probe {
            Probe::Good | Probe::Repeat => good.clone(),
            Probe::Rotated => {
                match (description.signature.header_name(), &description.signature_separator) {
                    (Some(header), Some(separator)) => self.rotated(header, separator)?,
                    _ => return Ok(Err("sends one signature")),
                }
            }
            Probe::UnknownType
                if description.event_type.is_empty() && !description.computes_event_type =>
            {
                return Ok(Err("documents no type field"));
            }
            Probe::UnknownType => sample::unknown_event(provider, &self.genuine).try_sign()?,
            Probe::Forged => self.forged()?,
            Probe::Tampered => match &description.coverage.protects {
                Protection::Body | Protection::Checksum => self.good()?.tampered(),
                Protection::Fields(paths) if let Some(path) = paths.last() => {
                    self.with_field(path, "tampered".into())?
                }
                _ => return Ok(Err("signs no part of the body")),
            },
            Probe::Stale if description.max_age_secs.is_none() && !description.coverage.expiry => {
                return Ok(Err("signs no time that can be checked"));
            }
            Probe::Stale => sample::event(provider, &self.genuine).stale().try_sign()?,
            Probe::Unsigned => match description.signature.body_path() {
                Some(path) => self.with_field(path, Value::Null)?,
                None => {
                    let mut request = self.good()?;
                    request
                        .headers
                        .retain(|(name, _)| description.signature.header_name() != Some(name));
                    request
                }
            },
        }))
    }

    fn forged(&self) -> Result<SignedRequest> {
        Ok(sample::event(&self.provider, &self.forger).try_sign()?)
    }

    /// A good request, with one field of its event changed after signing.
    fn with_field(&self, path: &str, value: Value) -> Result<SignedRequest> {
        let mut request = self.good()?;
        let mut body: Value = serde_json::from_slice(&request.body)?;
        let event =
            self.provider.description.batch.as_ref().map(|path| pointer(&path.replace('*', "0")));
        let event = body.pointer_mut(&event.unwrap_or_default());
        let slot = path.split('.').fold(event, |parent, key| {
            Some(parent?.as_object_mut()?.entry(key).or_insert(Value::Object(Default::default())))
        });
        *slot.with_context(|| format!("cannot set {path} in the sample event"))? = value;
        request.body = body.to_string().into();
        Ok(request)
    }

    /// Puts the valid signature between two invalid ones, to catch a receiver that checks only the
    /// first or the last.
    fn rotated(&self, header: &str, separator: &str) -> Result<SignedRequest> {
        let signature = |request: &SignedRequest| {
            let last_entry = request.header(header).and_then(|list| list.rsplit(separator).next());
            last_entry.unwrap_or_default().to_owned()
        };
        let mut request = self.good()?;
        let entries = [signature(&self.forged()?), signature(&request), signature(&self.forged()?)];
        if let Some((_, list)) = request.headers.iter_mut().find(|(name, _)| name == header) {
            *list = list.replace(&entries[1], &entries.join(separator));
        }
        Ok(request)
    }
}
