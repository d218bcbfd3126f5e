use crate::{Delivery, FromDelivery, Outcome, receiver::Reply, telemetry::LogLimit};

/// Does an extractor's work on the delivery that the middleware left in the request, if any.
pub fn extract<T: FromDelivery>(delivery: Option<&Delivery>) -> Result<T, Reply> {
    static LOG_LIMIT: LogLimit = LogLimit::new();
    let cause = match delivery.map(Delivery::parse) {
        Some(Ok(event)) => return Ok(event),
        Some(Err(error)) => format!("{error}; fix the handler's type, and a retry will reach it"),
        None => "WebhookEvent is used on a route without Hookward's layer or middleware".to_owned(),
    };
    if let Some(suppressed) = LOG_LIMIT.admit() {
        let (provider, id) = (delivery.map(Delivery::provider), delivery.and_then(Delivery::id));
        tracing::error!(provider, id, suppressed, "{cause}");
    }
    Err(Reply::new(Outcome::HandlerFailed))
}
