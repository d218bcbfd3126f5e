//! Reads Doquill's envelope. The public structs do not derive `Deserialize`, because read from
//! `data` alone they would have no id and no time.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Event, Ping, RenderFailed, RenderSucceeded, Tags, Timestamp, Unknown};
use crate::{Delivery, FromDelivery, ParseError, event::required_type};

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
        // This is the default event type. Left in by mistake, it would read every event as unknown.
        if !matches!(delivery.provider(), "doquill" | "standard") {
            return Err(ParseError::new(
                "it is not from Doquill, so name its type: WebhookEvent<YourType>",
            ));
        }
        let document = delivery.document();
        Ok(match required_type(delivery)? {
            "render.succeeded" => {
                let Envelope { id, created_at, data } = document.read()?;
                let Succeeded {
                    job_id,
                    file_id,
                    template_id,
                    template_version,
                    filename,
                    content_type,
                    size,
                    tags,
                } = data;
                Self::RenderSucceeded(RenderSucceeded {
                    id,
                    created_at,
                    job_id,
                    file_id,
                    template_id,
                    template_version,
                    filename,
                    content_type,
                    size,
                    tags,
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
                let Envelope::<Option<Box<RawValue>>> { id, created_at, data } = document.read()?;
                Self::Ping(Ping { id, created_at, data: data.unwrap_or_default() })
            }
            other => Self::Unknown(Unknown {
                id: document.text_at("id"),
                created_at: document.text_at("created_at").and_then(|text| text.parse().ok()),
                event_type: other.to_owned(),
                data: document.raw_at("data")?,
            }),
        })
    }
}
