//! Reads and verifies a request, and splits it into deliveries.

use std::task::{Context, Poll};

use bytes::Bytes;
use tracing::Span;

use super::{
    Receiver, Reply, Secrets, Shared, Verified,
    body::Bodies,
    outcome::{Failure, Outcome},
    tenant::{TenantKeys, find_keys},
};
use crate::{
    BoxError, Delivery, Head, VerifyError,
    provider::{Handshake, Handshakes},
    verifier::Screened,
};

/// What an accepted request contains.
enum Content {
    Events(Vec<Delivery>),
    Handshake(Handshake),
}

impl<'a> Verified<'a> {
    /// Reads and verifies a request. `next_chunk` polls its body, and is not called if the
    /// headers alone are enough to refuse it.
    pub async fn read(
        receiver: &'a Receiver,
        head: Head<'_>,
        next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Result<Self, Reply> {
        let shared = &*receiver.0;
        let Shared { rules, reporter, .. } = shared;
        let span = reporter.span();
        let mut tenant = None;
        let content = match rules.screen(&head) {
            Ok(screened) => shared.verify(&head, screened, &span, &mut tenant, next_chunk).await,
            Err(error) => {
                let handshake = shared.unsigned_handshake(&head, next_chunk).await;
                handshake.map(Content::Handshake).ok_or_else(|| error.into())
            }
        };
        let mut deliveries = match content {
            Ok(Content::Events(deliveries)) => deliveries,
            Ok(Content::Handshake(handshake)) => {
                reporter.succeeded(&span, Outcome::Handshake);
                return Err(handshake.into());
            }
            Err(failure) => {
                let failure = match &tenant {
                    Some(tenant) => failure.for_tenant(tenant.name.as_deref()),
                    None => failure,
                };
                return Err(reporter.failed(&span, None, failure));
            }
        };

        let mut ignored = None;
        deliveries.retain(|delivery| {
            let is_wanted = shared.wanted.includes(delivery);
            if !is_wanted {
                ignored = Some(reporter.succeeded(&span, Outcome::Ignored));
            } else if let (None, Some(field)) = (delivery.id(), rules.provider.expected_id()) {
                reporter.missing_id(&span, delivery, field);
            }
            is_wanted
        });
        let Some(first) = deliveries.first() else {
            return Err(ignored.unwrap_or_else(|| reporter.succeeded(&span, Outcome::Ignored)));
        };
        let slot = shared
            .running
            .enter()
            .map_err(|failure| reporter.failed(&span, Some(first), failure))?;
        Ok(Self { receiver, deliveries, span, slot })
    }
}

impl Shared {
    async fn verify(
        &self,
        head: &Head<'_>,
        screened: Screened<'_>,
        span: &Span,
        tenant: &mut Option<TenantKeys>,
        next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Result<Content, Failure> {
        let Self { rules, bodies, reporter, .. } = self;
        let declared = bodies.screen(head)?;
        let mut charge = self.budget.charge(head);
        if let Secrets::Lookup(lookup) = &self.secrets {
            *tenant = Some(find_keys(lookup, self, span, head, &mut charge).await?);
        }
        let body = bodies.read(declared, &mut charge, next_chunk).await?;
        #[cfg(feature = "fetched-keys")]
        let fetched;
        let keys = match (&self.secrets, &*tenant) {
            (Secrets::Fixed(keys), _) => keys,
            #[cfg(feature = "fetched-keys")]
            (Secrets::Fetched(cache), _) => {
                let finding = async {
                    Ok(cache.keys_for(rules, head, &screened, &body, self.store_timeout).await?)
                };
                fetched = charge.during(body.len(), finding).await?;
                &*fetched
            }
            (Secrets::Lookup(_), tenant) => &tenant.as_ref().ok_or(VerifyError::Mismatch)?.keys,
        };
        drop(charge);

        let handshakes = &rules.provider.handshakes;
        let handshake_body = handshakes.unsigned_for(head).map(|_| body.clone());
        let (request, key) = match rules.verify(keys, head, &screened, body) {
            Ok(verified) => verified,
            Err(error) => {
                let handshake =
                    handshake_body.and_then(|body| handshakes.answer_unsigned(head, &body));
                let refusal = || refusal(error, self, tenant.as_ref());
                return handshake.map(Content::Handshake).ok_or_else(refusal);
            }
        };
        reporter.verified(&request);
        if let Some(handshake) = handshakes.signed.as_ref().and_then(|answer| answer(&request, key))
        {
            reporter.identify(span, &request);
            return Ok(Content::Handshake(handshake));
        }
        #[cfg(feature = "fetched-keys")]
        if let Secrets::Fetched(cache) = &self.secrets
            && cache.confirm_subscription(&request, self.store_timeout).await?
        {
            return Ok(Content::Handshake(Handshake::text("")));
        }
        let events = rules.events(head, &screened, request)?;
        if let [only] = &events[..] {
            reporter.identify(span, only);
        }
        Ok(Content::Events(events))
    }

    /// Answers a request without a valid signature header, if it is the provider's unsigned handshake.
    async fn unsigned_handshake(
        &self,
        head: &Head<'_>,
        next_chunk: impl FnMut(&mut Context<'_>) -> Poll<Option<Result<Bytes, BoxError>>>,
    ) -> Option<Handshake> {
        let handshakes = &self.rules.provider.handshakes;
        handshakes.unsigned_for(head)?;
        let small = Bodies { limit: Handshakes::UNSIGNED_BODY_LIMIT, ..self.bodies };
        let declared = small.screen(head).ok()?;
        let body = small.read(declared, &mut self.budget.charge(head), next_chunk).await.ok()?;
        handshakes.answer_unsigned(head, &body)
    }
}

/// A mismatch is a 401, or a retryable 503 if the sender may be using a secret that we lack for now.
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
