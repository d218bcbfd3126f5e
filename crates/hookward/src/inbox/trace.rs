//! Links a handler's span to the spans that stored its deliveries. `tracing-opentelemetry` makes
//! the entered span OpenTelemetry's active span, so this needs only the `opentelemetry` API crate.

use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId, TraceState, get_active_span};

use crate::Delivery;

/// The span context is stored with the kept headers. The colon makes this an invalid HTTP header
/// name, so a sender cannot set it.
const NAME: &str = ":traceparent";

/// The active span's context, as a W3C `traceparent` header.
pub(super) fn header() -> Option<(String, String)> {
    get_active_span(|span| {
        let context = Some(span.span_context()).filter(|context| context.is_valid())?;
        let (trace, span, flags) = (context.trace_id(), context.span_id(), context.trace_flags());
        Some((NAME.to_owned(), format!("00-{trace}-{span}-{flags:02x}")))
    })
}

pub(super) fn link<'a>(span: &tracing::Span, deliveries: impl Iterator<Item = &'a Delivery>) {
    for stored in deliveries.filter_map(|delivery| parse(delivery.header(NAME)?)) {
        span.in_scope(|| get_active_span(|span| span.add_link(stored, Vec::new())));
    }
}

fn parse(header: &str) -> Option<SpanContext> {
    let mut parts = header.strip_prefix("00-")?.split('-');
    let (trace, span) =
        (TraceId::from_hex(parts.next()?).ok()?, SpanId::from_hex(parts.next()?).ok()?);
    let flags = TraceFlags::new(u8::from_str_radix(parts.next()?, 16).ok()?);
    Some(SpanContext::new(trace, span, flags, true, TraceState::NONE))
}
