//! Sample Doquill bodies. Each call gives a new event id.
//!
//! ```
//! use hookward::testing::doquill;
//!
//! let event: serde_json::Value = serde_json::from_str(&doquill::render_failed())?;
//! assert_eq!(event["type"], "render.failed");
//! assert_ne!(doquill::ping(), doquill::ping());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use jiff::Timestamp;

use super::random_id;

/// A `render.succeeded` body.
pub fn render_succeeded() -> String {
    let (job, file) = (random_id(), random_id());
    envelope(
        "render.succeeded",
        &format!(
            r#"{{"job_id":"{job}","file_id":"{file}","template_id":"monthly-report","template_version":7,"filename":"report.pdf","content_type":"application/pdf","size":20480,"tags":["account:42"]}}"#
        ),
    )
}

/// A `render.failed` body.
pub fn render_failed() -> String {
    let job = random_id();
    envelope(
        "render.failed",
        &format!(
            r#"{{"job_id":"{job}","template_id":"monthly-report","template_version":7,"error":"a font is missing"}}"#
        ),
    )
}

/// A `webhook.ping` body. The real one's data is undocumented, so this one's is empty.
pub fn ping() -> String {
    envelope("webhook.ping", "{}")
}

/// A body of any event type. `data` must be JSON.
pub fn envelope(event_type: &str, data: &str) -> String {
    let (id, event_type, now) =
        (random_id(), serde_json::Value::from(event_type), Timestamp::now());
    format!(r#"{{"id":"{id}","type":{event_type},"created_at":"{now:.3}","data":{data}}}"#)
}
