//! Reads Doquill's envelope. The public structs do not derive `Deserialize`, because read from
//! `data` alone they would have no id and no time.

use serde::{Deserialize, de::IgnoredAny};

use super::{Event, Ping, RenderFailed, RenderSucceeded, Tags, Timestamp, Unknown};
use crate::{Delivery, FromDelivery, ParseError, event::required_type};

#[derive(Deserialize)]
struct Envelope<D, T = Option<IgnoredAny>> {
    id: String,
    #[serde(rename = "type")]
    _type: T,
    created_at: Timestamp,
    data: D,
}

#[derive(Deserialize)]
#[serde(variant_identifier)]
enum SucceededType {
    #[serde(rename = "render.succeeded")]
    Only,
}

#[derive(Deserialize)]
struct Succeeded {
    job_id: String,
    file_id: String,
    template_id: String,
    template_version: u64,
    filename: String,
    content_type: String,
    size: u64,
    #[serde(default)]
    tags: Tags,
}

#[derive(Deserialize)]
struct Failed {
    job_id: String,
    template_id: String,
    template_version: u64,
    error: String,
    #[serde(default)]
    tags: Tags,
}

impl FromDelivery for Event {
    fn from_delivery(delivery: &Delivery) -> Result<Self, ParseError> {
        // This is the default event type. Left in by mistake, it would read every event as unknown.
        if !matches!(delivery.provider(), "doquill" | "standard") {
            return Err(not_from_doquill());
        }
        // Nearly every event is of this type, and looking for the type first is a second pass.
        if delivery.has_unread_type_at("type")
            && let Ok(json) = simdutf8::basic::from_utf8(delivery.body())
            && let Ok(envelope) = serde_json::from_str::<Envelope<_, SucceededType>>(json)
            && json.trim_start().starts_with('{')
        {
            return Ok(succeeded(envelope));
        }
        let document = delivery.document();
        Ok(match required_type(delivery)? {
            "render.succeeded" => succeeded(document.read::<Envelope<_>>()?),
            "render.failed" => {
                let Envelope::<_> { id, created_at, data, .. } = document.read()?;
                let Failed { job_id, template_id, template_version, error, tags } = data;
                Self::RenderFailed(RenderFailed {
                    id,
                    created_at,
                    job_id,
                    template_id,
                    template_version,
                    error,
                    tags,
                })
            }
            "webhook.ping" => {
                let Envelope::<Option<IgnoredAny>> { id, created_at, data, .. } =
                    document.read()?;
                let data = data.map(|_| document.raw_data("data")).transpose()?;
                Self::Ping(Ping { id, created_at, data: data.unwrap_or_default() })
            }
            // Any sender may be behind `standard`, and all of its events would end here.
            _ if delivery.provider() != "doquill" => return Err(not_from_doquill()),
            other => Self::Unknown(Unknown {
                id: document.text_at("id"),
                created_at: document.text_at("created_at").and_then(|text| text.parse().ok()),
                event_type: other.to_owned(),
                data: document.raw_data("data")?,
            }),
        })
    }
}

fn not_from_doquill() -> ParseError {
    ParseError::new(
        "it is not known to be Doquill's, so name its type, as in WebhookEvent<YourType>, \
         or use Provider::doquill()",
    )
}

#[inline]
fn succeeded<T>(Envelope { id, created_at, data, .. }: Envelope<Succeeded, T>) -> Event {
    Event::RenderSucceeded(RenderSucceeded {
        id,
        created_at,
        job_id: data.job_id,
        file_id: data.file_id,
        template_id: data.template_id,
        template_version: data.template_version,
        filename: data.filename,
        content_type: data.content_type,
        size: data.size,
        tags: data.tags,
    })
}
