//! Doquill's events.
//!
//! They can arrive out of order. `created_at` is the event's own time, so where order matters,
//! store it with your state and ignore an event that is older than what you have.
//!
//! ```
//! use hookward::doquill::Event;
//! # use hookward::{Provider, Verifier, testing::{Sender, doquill}};
//! # let sender = Sender::random(Provider::doquill());
//! # let signed = sender.request(doquill::render_succeeded()).sign();
//! # let delivery = Verifier::new(Provider::doquill(), [sender.secret()])?.verify(&signed.headers, signed.body)?;
//!
//! let Event::RenderSucceeded(render) = delivery.parse()? else { panic!("another event") };
//! assert!(render.tags.contains("account:42"));
//! assert_eq!(render.download_path(), format!("/v1/files/{}/content", render.file_id));
//! # Ok::<(), hookward::BoxError>(())
//! ```

mod read;
mod tags;

use std::fmt;

pub use jiff::Timestamp;
use serde_json::value::RawValue;
pub use tags::Tags;

/// An event from Doquill.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Event {
    /// `render.succeeded`: a job finished and its file is stored.
    RenderSucceeded(RenderSucceeded),
    /// `render.failed`: a job failed permanently, after any retries.
    RenderFailed(RenderFailed),
    /// `webhook.ping`: someone sent a test event.
    Ping(Ping),
    /// A type that this version does not know.
    Unknown(Unknown),
}

/// A finished render.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RenderSucceeded {
    /// The event's id.
    pub id: String,
    /// When the event happened.
    pub created_at: Timestamp,
    /// The render job.
    pub job_id: String,
    /// The stored file. See [`download_path`](Self::download_path).
    pub file_id: String,
    /// The template that was rendered.
    pub template_id: String,
    /// The version of that template.
    pub template_version: u64,
    /// The file's name. Whoever started the job chose it, so never use it as a path.
    pub filename: String,
    /// The file's media type.
    pub content_type: String,
    /// The file's size in bytes.
    pub size: u64,
    /// The tags set on the job.
    pub tags: Tags,
}

/// A render that failed permanently.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RenderFailed {
    /// The event's id.
    pub id: String,
    /// When the event happened.
    pub created_at: Timestamp,
    /// The render job.
    pub job_id: String,
    /// The template that was rendered.
    pub template_id: String,
    /// The version of that template.
    pub template_version: u64,
    /// What went wrong.
    pub error: String,
    /// The tags set on the job, if Doquill sent them.
    pub tags: Tags,
}

/// A test event.
#[derive(Clone)]
#[non_exhaustive]
pub struct Ping {
    /// The event's id.
    pub id: String,
    /// When the event happened.
    pub created_at: Timestamp,
    /// Its data, which is undocumented, as unparsed JSON; `null` if it has none.
    pub data: Box<RawValue>,
}

/// An event of a type that this version does not know. Nothing in it is required but the type.
#[derive(Clone)]
#[non_exhaustive]
pub struct Unknown {
    /// The event's id.
    pub id: Option<String>,
    /// When the event happened.
    pub created_at: Option<Timestamp>,
    /// The type, as sent.
    pub event_type: String,
    /// Its data as unparsed JSON; the whole body if it has none.
    pub data: Box<RawValue>,
}

impl Event {
    /// The type as Doquill names it, such as `render.succeeded`.
    pub fn event_type(&self) -> &str {
        match self {
            Self::RenderSucceeded(_) => "render.succeeded",
            Self::RenderFailed(_) => "render.failed",
            Self::Ping(_) => "webhook.ping",
            Self::Unknown(event) => &event.event_type,
        }
    }
}

impl RenderSucceeded {
    /// The API path to `GET` the file from: `/v1/files/{file_id}/content`.
    pub fn download_path(&self) -> String {
        // The id is opaque, so it must not be able to add a segment or a query.
        let file_id = percent_encoding::utf8_percent_encode(&self.file_id, RESERVED);
        format!("/v1/files/{file_id}/content")
    }
}

const RESERVED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');

impl fmt::Debug for Ping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ping").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for Unknown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unknown")
            .field("id", &self.id)
            .field("event_type", &self.event_type)
            .finish_non_exhaustive()
    }
}
