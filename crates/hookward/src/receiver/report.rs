use tracing::Span;

use super::{
    Reply,
    outcome::{Failure, Outcome},
};
use crate::{
    ConfigError, Delivery, Provider,
    provider::Field,
    telemetry::{LogLimit, metric},
};

/// Writes each request's outcome to its span, the log and the metrics.
pub(super) struct Reporter {
    provider: String,
    success_status: Option<u16>,
    /// One per outcome, so that a flood of forgeries cannot suppress the log of a failing store.
    log_limits: [LogLimit; Outcome::ALL.len()],
    skipped_secrets: LogLimit,
    missing_ids: LogLimit,
}

impl Reporter {
    pub(super) fn new(provider: &Provider) -> Self {
        // Start each series at zero. Otherwise Prometheus's `increase()` misses its first event.
        #[cfg(feature = "metrics")]
        for outcome in Outcome::ALL {
            metric!(counter, "hookward_deliveries_total", "provider" => provider.name(), "outcome" => outcome.name(); increment(0));
        }
        metric!(counter, "hookward_missing_ids_total", "provider" => provider.name(); increment(0));
        metric!(gauge, "hookward_last_delivery_timestamp_seconds", "provider" => provider.name(); increment(0));
        Self {
            provider: provider.name().to_owned(),
            success_status: provider.success_status,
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

    pub(super) fn identify(&self, span: &Span, delivery: &Delivery) {
        if !span.is_disabled() {
            tracing::record_all!(
                span,
                tenant = delivery.tenant(),
                id = delivery.id(),
                r#type = delivery.event_type()
            );
        }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(super) fn verified(&self, delivery: &Delivery) {
        metric!(gauge, "hookward_last_delivery_timestamp_seconds", "provider" => self.provider; set(std::time::UNIX_EPOCH.elapsed().unwrap_or_default()));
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
        self.record(span, outcome);
        tracing::debug!(parent: span, "webhook {outcome}");
        Reply::new(outcome).with_status(self.success_status)
    }

    pub(super) fn failed(
        &self,
        span: &Span,
        delivery: Option<&Delivery>,
        failure: Failure,
    ) -> Reply {
        let outcome = failure.outcome;
        self.record(span, outcome);
        self.warn(span, delivery, failure);
        Reply::new(outcome)
    }

    /// Repeats the span's fields in the line, because a `warn` filter disables the span.
    pub(super) fn warn(&self, span: &Span, delivery: Option<&Delivery>, failure: Failure) {
        if let Some(suppressed) = self.log_limits[failure.outcome as usize].admit() {
            let (id, outcome) = (delivery.and_then(Delivery::id), failure.outcome.name());
            let suppressed = (suppressed > 0).then_some(suppressed);
            let tenant = delivery.and_then(Delivery::tenant).or(failure.tenant.as_deref());
            // An error from a store or a lookup may quote the request.
            let cause = failure.cause.replace(char::is_control, " ");
            tracing::warn!(parent: span, provider = self.provider, tenant, id, outcome, suppressed, "{cause}");
        }
    }

    fn record(&self, span: &Span, outcome: Outcome) {
        let name = outcome.name();
        span.record("outcome", name);
        metric!(counter, "hookward_deliveries_total", "provider" => self.provider, "outcome" => name; increment(1));
    }
}
