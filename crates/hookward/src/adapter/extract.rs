use crate::{Delivery, FromDelivery, Outcome, receiver::Reply, telemetry::LogLimit};

/// Implements an extractor: parses the delivery that the middleware put in the request.
///
/// If there is none, or it does not parse, this logs the cause and returns a 500 reply.
pub fn extract<T: FromDelivery>(delivery: Option<&Delivery>) -> Result<T, Reply> {
    static LOG_LIMIT: LogLimit = LogLimit::new();
    let cause = match delivery.map(Delivery::parse) {
        Some(Ok(event)) => return Ok(event),
        Some(Err(error)) => {
            format!("{error}; fix the handler's type, and the sender's next retry will be handled")
        }
        None => "WebhookEvent is used on a route without Hookward's layer or middleware".to_owned(),
    };
    if let Some(suppressed) = LOG_LIMIT.admit() {
        let (provider, id) = (delivery.map(Delivery::provider), delivery.and_then(Delivery::id));
        tracing::error!(provider, id, suppressed, "{cause}");
    }
    Err(Reply::new(Outcome::HandlerFailed))
}
