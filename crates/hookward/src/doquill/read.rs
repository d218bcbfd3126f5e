//! Reads Doquill's envelope. The public structs do not derive `Deserialize`: their id and time
//! come from the envelope, so they cannot be read from `data` alone.

use serde::{Deserialize, de::IgnoredAny};

use super::{Event, Ping, RenderFailed, RenderSucceeded, Tags, Timestamp, Unknown};
use crate::{Delivery, FromDelivery, ParseError};

#[derive(Deserialize)]
struct Envelope<D> {
    id: String,
    created_at: Timestamp,
    data: D,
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
        // This is `WebhookEvent`'s default type. If it were left in place for another provider, every
        // event would parse as `Unknown`, be acknowledged, and be lost.
        if !matches!(delivery.provider(), "doquill" | "standard") {
            return Err(not_from_doquill());
        }
        let document = delivery.document();
        Ok(match delivery.required_type()? {
            "render.succeeded" => {
                let Envelope::<Succeeded> { id, created_at, data } = document.read()?;
                Self::RenderSucceeded(RenderSucceeded {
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
            "render.failed" => {
                let Envelope { id, created_at, data } = document.read()?;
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
                let Envelope::<Option<IgnoredAny>> { id, created_at, data } = document.read()?;
                let data = data.map(|_| document.raw_data("data")).transpose()?;
                Self::Ping(Ping { id, created_at, data: data.unwrap_or_default() })
            }
            // The same applies to `standard`, whose sender need not be Doquill.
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
        "the handler expects a Doquill event, but the provider is not Doquill; name its type, as in \
         WebhookEvent<YourType>, or use Provider::doquill()",
    )
}
