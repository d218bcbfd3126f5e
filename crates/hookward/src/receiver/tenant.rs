use std::pin::Pin;

use tracing::Span;

use super::{
    Shared,
    budget::Charge,
    outcome::{Failure, Outcome},
};
use crate::{BoxError, ConfigError, Head, Secret, SecretError, guard::call_within, verifier::Keys};

pub(super) type Lookup = Box<
    dyn Fn(&Head<'_>) -> Pin<Box<dyn Future<Output = Result<Option<Tenant>, BoxError>> + Send>>
        + Send
        + Sync,
>;

/// The result of a [secret lookup](crate::ReceiverBuilder::secret_lookup), which has an example.
#[derive(Debug, Clone)]
pub struct Tenant {
    name: Option<String>,
    secrets: Vec<Secret>,
    rotating: bool,
}

impl Tenant {
    /// A tenant and its current secrets. One that is unusable is logged, and the others still work.
    ///
    /// Ids are deduplicated per `name`, so pass the canonical name from your records, not the text
    /// from the request. If your lookup ignores case, a replay to `/Acme` would otherwise not be
    /// seen as a repeat of `/acme`.
    pub fn new(name: impl Into<String>, secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { name: Some(name.into()), ..Self::sole(secrets) }
    }

    /// The current secrets of a receiver that has no tenants. Its dedupe keys are the same as with
    /// fixed secrets, so switching to a lookup does not forget any id.
    pub fn sole(secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { name: None, secrets: secrets.into_iter().collect(), rotating: false }
    }

    /// Like [`ReceiverBuilder::rotating`](crate::ReceiverBuilder::rotating), for this tenant alone.
    #[must_use]
    pub fn rotating(mut self, in_progress: bool) -> Self {
        self.rotating = in_progress;
        self
    }
}

/// A tenant's usable secrets.
pub(super) struct TenantKeys {
    pub(super) name: Option<String>,
    pub(super) keys: Keys,
    pub(super) rotating: bool,
    /// Whether a malformed secret was skipped. It may be the sender's, so a mismatch is not final.
    pub(super) incomplete: bool,
}

pub(super) async fn find_keys(
    lookup: &Lookup,
    shared: &Shared,
    span: &Span,
    head: &Head<'_>,
    charge: &mut Charge<'_>,
) -> Result<TenantKeys, Failure> {
    let unavailable = |cause: BoxError| {
        Outcome::LookupFailed.because(format!("the secret lookup failed: {cause}"))
    };
    // Called inside the guard, so that a panic before its first await is caught too.
    let finding = call_within(shared.store_timeout, async { lookup(head).await });
    let found = charge.during(0, async { finding.await.map_err(unavailable) }).await?;
    let Tenant { name, secrets, rotating } = found.ok_or_else(|| {
        Outcome::UnknownTenant.because(
            "the secret lookup knows no such tenant; check the URL that the provider calls",
        )
    })?;
    let tenant = name.as_deref();
    span.record("tenant", tenant);
    let (mut keys, mut incomplete) = (Keys::default(), false);
    for (index, secret) in secrets.iter().enumerate() {
        if let Err(error) = keys.add(&shared.rules.provider, tenant, index, secret) {
            shared.reporter.skipped_secret(span, tenant, &error);
            incomplete |= !matches!(
                error,
                ConfigError::Secret { cause: SecretError::Empty | SecretError::Unset, .. }
            );
        }
    }
    if keys.is_empty() {
        return Err(unavailable("it gave no usable secret".into()).for_tenant(tenant));
    }
    Ok(TenantKeys { name, keys, rotating, incomplete })
}
