use std::{
    fmt,
    task::{Context, Poll},
};

use bytes::Bytes;
use tracing::Span;

use super::{
    Receiver, Secrets, Shared,
    outcome::{Failure, Outcome},
    running::Slot,
    tenant::{TenantKeys, find_keys},
};
use crate::{BoxError, Delivery, Head, VerifyError, adapter::Reply};

/// An authentic delivery that has a place among the receiver's running handlers.
#[must_use]
pub struct Verified<'a> {
    pub(super) receiver: &'a Receiver,
    pub(super) delivery: Delivery,
    pub(super) span: Span,
    pub(super) slot: Slot<'a>,
}

impl<'a> Verified<'a> {
    /// Reads and verifies a request. `next_chunk` polls its body, and is not called if the
    /// headers already rule it out.
    pub async fn read(
        receiver: &'a Receiver,
        head: Head<'_>,
        next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Result<Self, Reply> {
        let shared = &*receiver.0;
        let Shared { rules, bodies, reporter, .. } = shared;
        let span = reporter.span();
        let mut tenant = None;
        let verifying = async {
            let screened = rules.screen(&head)?;
            let declared = bodies.screen(&head)?;
            let mut charge = shared.budget.charge(&head);
            let keys = match &shared.secrets {
                Secrets::Fixed(keys) => keys,
                Secrets::Lookup(lookup) => {
                    let finding = Box::pin(find_keys(lookup, shared, &span, &head, &mut charge));
                    &tenant.insert(finding.await?).keys
                }
            };
            let body = bodies.read(declared, &mut charge, next_chunk).await?;
            let verdict = rules.verify(keys, &head, &screened, body);
            verdict.map_err(|error| refusal(error, shared, tenant.as_deref()))
        };
        let delivery = verifying.await.map_err(|failure| {
            let failure = match &tenant {
                Some(tenant) => failure.for_tenant(tenant.name.as_deref()),
                None => failure,
            };
            reporter.failed(&span, None, failure)
        })?;
        reporter.verified(&span, &delivery);

        if let Some(handshake) = (rules.provider.handshake)(&delivery) {
            reporter.succeeded(&span, Outcome::Handshake);
            return Err(handshake.into());
        }
        if !shared.wanted.includes(&delivery) {
            return Err(reporter.succeeded(&span, Outcome::Ignored));
        }
        if let (None, Some(field)) = (delivery.id(), rules.provider.expected_id()) {
            reporter.missing_id(&span, &delivery, field);
        }
        let slot = shared
            .running
            .enter()
            .map_err(|failure| reporter.failed(&span, Some(&delivery), failure))?;
        Ok(Self { receiver, delivery, span, slot })
    }

    /// Commits the delivery to an inbox, whose unique key drops repeats.
    #[cfg(feature = "inbox")]
    pub async fn store<S: crate::inbox::InboxStore>(self, inbox: &crate::inbox::Inbox<S>) -> Reply {
        let storing = inbox.enqueue(&self.delivery);
        match crate::guard::call_within(self.receiver.0.store_timeout, storing).await {
            Ok(()) => self.succeeded(Outcome::Stored),
            Err(error) => self.failed(
                Outcome::StoreFailed
                    .because(format!("the inbox could not store the delivery: {error}")),
            ),
        }
    }

    pub(super) fn succeeded(&self, outcome: Outcome) -> Reply {
        self.receiver.0.reporter.succeeded(&self.span, outcome)
    }

    pub(super) fn failed(&self, failure: Failure) -> Reply {
        self.receiver.0.reporter.failed(&self.span, Some(&self.delivery), failure)
    }
}

/// A mismatch is final, unless the sender may be using a secret that we are about to get.
fn refusal(error: VerifyError, shared: &Shared, tenant: Option<&TenantKeys>) -> Failure {
    match error {
        VerifyError::Mismatch
            if shared.rotating || tenant.is_some_and(|tenant| tenant.rotating) =>
        {
            Outcome::Rotating.because(
                "no signature matches during a rotation; add the new secret, and a retry will pass",
            )
        }
        VerifyError::Mismatch if tenant.is_some_and(|tenant| tenant.incomplete) => {
            Outcome::LookupFailed.because(
                "no signature matches, and a secret is unusable; correct it, and a retry may pass",
            )
        }
        error => error.into(),
    }
}

impl fmt::Debug for Verified<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verified").field(&self.delivery).finish()
    }
}
