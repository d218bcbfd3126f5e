use std::{
    future::poll_fn,
    pin::{Pin, pin},
};

use super::{
    budget::Charge,
    outcome::{Failure, Outcome},
};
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
    name: Option<String>,
    secrets: Vec<Secret>,
}

impl Tenant {
    /// A tenant and its current secrets.
    ///
    /// Ids are scoped to `name`, so give the one spelling that your records have. If your lookup
    /// ignores letter case, the request's own spelling would let a replay pass as new.
    pub fn new(name: impl Into<String>, secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { name: Some(name.into()), ..Self::sole(secrets) }
    }

    /// The current secrets of a receiver that has no tenants. Its ids are the same as with fixed
    /// secrets, so moving from those to a lookup forgets none.
    pub fn sole(secrets: impl IntoIterator<Item = Secret>) -> Self {
        Self { name: None, secrets: secrets.into_iter().collect() }
    }
}

pub(super) async fn find_keys(
    lookup: &Lookup,
    rules: &Rules,
    head: &Head<'_>,
    charge: &mut Charge<'_>,
) -> Result<Keys, Failure> {
    let unavailable = |cause: BoxError| {
        Outcome::LookupFailed.because(format!("the secret lookup failed: {cause}"))
    };
    // Called inside the guard, so that a panic before its first await is caught too.
    let mut finding = pin!(call_store(async { lookup(head).await }));
    let found = poll_fn(|cx| {
        let poll = finding.as_mut().poll(cx).map_err(unavailable);
        if poll.is_pending() {
            charge.wait(0, true, cx.waker())?;
        }
        poll
    })
    .await?;
    let Tenant { name, secrets } = found.ok_or_else(|| {
        Outcome::UnknownTenant.because(
            "the secret lookup knows no such tenant; check the URL that the provider calls",
        )
    })?;
    rules.keys(name.as_deref(), secrets).map_err(|error| {
        unavailable(format!("tenant {:?}: {error}", name.unwrap_or_default()).into())
    })
}
