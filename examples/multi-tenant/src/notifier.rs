//! Calls another service, which has a rate limit.

use std::time::{Duration, SystemTime};

use hookward_axum::{BoxError, Delivery, inbox::HandlerError};
use reqwest::{Client, Response, Url};

#[derive(Clone)]
pub struct Notifier {
    client: Client,
    url: Url,
}

impl Notifier {
    pub fn new(url: &str) -> Result<Self, BoxError> {
        let url = url.parse().map_err(|error| format!("NOTIFY_URL: {error}"))?;
        Ok(Self { client: Client::builder().timeout(Duration::from_secs(20)).build()?, url })
    }

    /// A handler can run twice, so the call carries an idempotency key.
    pub async fn changed(&self, delivery: &Delivery, customer: &str) -> Result<(), HandlerError> {
        let (tenant, id) =
            (delivery.tenant().unwrap_or_default(), delivery.id().unwrap_or_default());
        let request = self.client.post(self.url.clone()).header("content-type", "application/json");
        let request = request.header("idempotency-key", format!("{tenant}/{id}"));
        let body = serde_json::json!({ "tenant": tenant, "customer": customer });
        let response = request.body(body.to_string()).send().await?;
        match (response.status().as_u16(), retry_after(&response)) {
            (429 | 503, Some(wait)) => Err(HandlerError::retry_after("rate limited", wait)),
            _ => Ok(response.error_for_status().map(drop)?),
        }
    }
}

/// The header holds seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?;
    let until_date = || {
        Some(
            httpdate::parse_http_date(text)
                .ok()?
                .duration_since(SystemTime::now())
                .unwrap_or_default(),
        )
    };
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
