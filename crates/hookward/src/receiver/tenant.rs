use std::pin::Pin;

use super::outcome::{Failure, Outcome};
use crate::{
    BoxError, Head, Secret,
    guard::call_store,
    verifier::{Keys, Rules},
};

pub(super) type Lookup = Box<
    dyn Fn(&Head<'_>) -> Pin<Box<dyn Future<Output = Result<Option<Tenant>, BoxError>> + Send>>
        + Send
        + Sync,
>;

/// What a [secret lookup](crate::ReceiverBuilder::secret_lookup) found.
#[derive(Debug, Clone)]
pub struct Tenant {
    name: String,
    secrets: Vec<Secret>,
}

impl Tenant {
    /// A tenant and its current secrets.
    ///
    /// Ids are scoped to `name`, so give the one spelling that your records have. If your lookup
    /// ignores letter case, the request's own spelling would let a replay pass as new.
    pub fn new(name: impl Into<String>, secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { name: name.into(), secrets: secrets.into_iter().collect() }
    }
}

pub(super) async fn find_keys(
    lookup: &Lookup,
    rules: &Rules,
    head: &Head<'_>,
) -> Result<Keys, Failure> {
    let unavailable =
        |cause| Outcome::LookupFailed.because(format!("the secret lookup failed: {cause}"));
    // Called inside the guard, so that a panic before its first await is caught too.
    let found = call_store(async { lookup(head).await }).await.map_err(unavailable)?;
    let Tenant { name, secrets } = found.ok_or_else(|| {
        Outcome::UnknownTenant.because(
            "the secret lookup knows no such tenant; check the URL that the provider calls",
        )
    })?;
    rules
        .keys(Some(&name), secrets)
        .map_err(|error| unavailable(format!("tenant {name:?}: {error}").into()))
}
