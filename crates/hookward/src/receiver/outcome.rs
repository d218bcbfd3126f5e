//! The reply table: what can become of a request, what its sender hears, and what is logged.

use std::borrow::Cow;

use tracing::Span;

use crate::{
    ConfigError, Delivery, VerifyError,
    adapter::Reply,
    provider::Field,
    telemetry::{LogLimit, metric},
};

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Handled,
    #[cfg(feature = "inbox")]
    Stored,
    Duplicate,
    Ignored,
    Handshake,
    Unsigned,
    BadSignature,
    Rotating,
    BadTimestamp,
    UnknownTenant,
    TooLarge,
    Encoded,
    InFlight,
    BodyIncomplete,
    Overloaded,
    ShuttingDown,
    LookupFailed,
    StoreFailed,
    HandlerFailed,
    HandlerTimedOut,
    HandlerPanicked,
}

const OUTCOMES: usize = Outcome::HandlerPanicked as usize + 1;

/// An outcome with the sentence that tells the operator what to do about it.
pub(crate) struct Failure {
    outcome: Outcome,
    cause: Cow<'static, str>,
    /// The tenant of a request that failed before it became a delivery.
    tenant: Option<Box<str>>,
}

impl Failure {
    pub(super) fn for_tenant(self, tenant: Option<&str>) -> Self {
        Self { tenant: tenant.map(Box::from), ..self }
    }
}

impl Outcome {
    pub(crate) fn because(self, cause: impl Into<Cow<'static, str>>) -> Failure {
        Failure { outcome: self, cause: cause.into(), tenant: None }
    }

    /// Its name in logs and metrics, and its status. Nothing that may succeed later gets a 4xx.
    fn row(self) -> (&'static str, u16) {
        match self {
            Self::Handled => ("handled", 200),
            #[cfg(feature = "inbox")]
            Self::Stored => ("stored", 200),
            Self::Duplicate => ("duplicate", 200),
            Self::Ignored => ("ignored", 200),
            Self::Handshake => ("handshake", 200),
            Self::Unsigned => ("unsigned", 401),
            Self::BadSignature => ("bad_signature", 401),
            Self::Rotating => ("rotating", 503),
            Self::BadTimestamp => ("bad_timestamp", 401),
            Self::UnknownTenant => ("unknown_tenant", 401),
            Self::TooLarge => ("too_large", 413),
            Self::Encoded => ("encoded", 415),
            Self::InFlight => ("in_flight", 503),
            Self::BodyIncomplete => ("body_incomplete", 503),
            Self::Overloaded => ("overloaded", 503),
            Self::ShuttingDown => ("shutting_down", 503),
            Self::LookupFailed => ("lookup_failed", 503),
            Self::StoreFailed => ("store_failed", 503),
            Self::HandlerFailed => ("handler_failed", 500),
            Self::HandlerTimedOut => ("handler_timed_out", 503),
            Self::HandlerPanicked => ("handler_panicked", 500),
        }
    }
}

impl From<VerifyError> for Failure {
    fn from(error: VerifyError) -> Self {
        use VerifyError::{Early, MalformedTimestamp, Milliseconds, Missing, Stale};
        let outcome = match error {
            Missing(_) => Outcome::Unsigned,
            MalformedTimestamp | Milliseconds | Stale(_) | Early(_) => Outcome::BadTimestamp,
            _ => Outcome::BadSignature,
        };
        outcome.because(error.to_string())
    }
}

/// Writes each request's outcome to its span, the log and the metrics.
pub(super) struct Reporter {
    provider: String,
    /// One each, so that a flood of forgeries cannot hide a failing store.
    log_limits: [LogLimit; OUTCOMES],
    skipped_secrets: LogLimit,
    missing_ids: LogLimit,
}

impl Reporter {
    pub(super) fn new(provider: &str) -> Self {
        Self {
            provider: provider.to_owned(),
            log_limits: Default::default(),
            skipped_secrets: LogLimit::new(),
            missing_ids: LogLimit::new(),
        }
    }

    pub(super) fn span(&self) -> Span {
        use tracing::field::Empty;
        tracing::info_span!(
            "webhook",
            provider = self.provider,
            tenant = Empty,
            id = Empty,
            r#type = Empty,
            outcome = Empty
        )
    }

    pub(super) fn verified(&self, span: &Span, delivery: &Delivery) {
        if !span.is_disabled() {
            tracing::record_all!(
                span,
                tenant = delivery.tenant(),
                id = delivery.id(),
                r#type = delivery.event_type()
            );
        }
        metric!(counter, "hookward_secret_matches_total", "provider" => self.provider, "secret" => delivery.secret_name(); increment(1));
    }

    pub(super) fn skipped_secret(&self, span: &Span, tenant: Option<&str>, error: &ConfigError) {
        if let Some(suppressed) = self.skipped_secrets.admit() {
            let suppressed = (suppressed > 0).then_some(suppressed);
            let cause = error.to_string().replace(char::is_control, " ");
            tracing::warn!(parent: span, provider = self.provider, tenant, suppressed, "the secret lookup gave an unusable secret: {cause}");
        }
    }

    pub(super) fn missing_id(&self, span: &Span, delivery: &Delivery, field: &Field) {
        metric!(counter, "hookward_missing_ids_total", "provider" => self.provider; increment(1));
        if let Some(suppressed) = self.missing_ids.admit() {
            let (tenant, suppressed) = (delivery.tenant(), (suppressed > 0).then_some(suppressed));
            tracing::warn!(
                parent: span, provider = self.provider, tenant, suppressed,
                "the delivery has no id, so its repeats will be handled too; check that the id is in {field}"
            );
        }
    }

    pub(super) fn succeeded(&self, span: &Span, outcome: Outcome) -> Reply {
        let (name, status) = self.record(span, outcome);
        tracing::debug!(parent: span, "webhook {name}");
        Reply::with_status(status)
    }

    pub(super) fn failed(
        &self,
        span: &Span,
        delivery: Option<&Delivery>,
        failure: Failure,
    ) -> Reply {
        let (_, status) = self.record(span, failure.outcome);
        self.warn(span, delivery, failure);
        Reply::with_status(status)
    }

    /// Each line stands alone, because a filter set to `warn` turns the span off.
    pub(super) fn warn(&self, span: &Span, delivery: Option<&Delivery>, failure: Failure) {
        if let Some(suppressed) = self.log_limits[failure.outcome as usize].admit() {
            let (id, (outcome, _)) = (delivery.and_then(Delivery::id), failure.outcome.row());
            let suppressed = (suppressed > 0).then_some(suppressed);
            let tenant = delivery.and_then(Delivery::tenant).or(failure.tenant.as_deref());
            // An error from a store or a lookup may quote the request.
            let cause = failure.cause.replace(char::is_control, " ");
            tracing::warn!(parent: span, provider = self.provider, tenant, id, outcome, suppressed, "{cause}");
        }
    }

    fn record(&self, span: &Span, outcome: Outcome) -> (&'static str, u16) {
        let (name, status) = outcome.row();
        span.record("outcome", name);
        metric!(counter, "hookward_deliveries_total", "provider" => self.provider, "outcome" => name; increment(1));
        (name, status)
    }
}
