use serde::Serialize;

use super::{Field, Provider, TimeFormat};
use crate::scheme::{Coverage, Signer};

/// A read-only view of a [`Provider`]'s settings, from [`Provider::describe`].
///
/// ```
/// use hookward::{Provider, scheme::Protection};
///
/// let github = Provider::github().describe();
/// assert_eq!((github.coverage.protects, github.signs_id), (Protection::Body, false));
/// assert_eq!(github.retry_window_secs, 0);
/// ```
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The provider's name.
    pub name: String,
    /// Where the signature or token is. For numbered headers, this is the first.
    pub signature: Field,
    /// What joins signatures, if the sender lists several during a rotation.
    pub signature_separator: Option<String>,
    /// Which parts of a request the signature covers.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Whether a receiver with no secret fetches the vendor's keys.
    pub fetches_keys: bool,
    /// The fields that make up the id. If there are none, deliveries are not deduplicated.
    pub id: Vec<Field>,
    /// Whether the whole id is signed, so that a replayed request cannot be given a new one.
    pub signs_id: bool,
    /// Where the event type is looked for.
    pub event_type: Vec<Field>,
    /// Whether the event type is [computed](Provider::event_type_with) before those fields are
    /// tried.
    pub computes_event_type: bool,
    /// Where the event's own time is.
    pub event_time: Option<Field>,
    /// The path of the event's data.
    pub data_path: String,
    /// The path of the events, if one request can hold many.
    pub batch: Option<String>,
    /// Where the time of sending is.
    pub timestamp: Option<Field>,
    /// How old that timestamp may be, if it is checked.
    pub max_age_secs: Option<u64>,
    /// The largest body, in bytes.
    pub body_limit: usize,
    /// How long the sender waits for a reply.
    pub deadline_secs: u64,
    /// How long the sender retries.
    pub retry_window_secs: u64,
    /// The 2xx status that the sender requires, if it accepts only one.
    pub success_status: Option<u16>,
    /// The statuses after which the sender does not retry.
    pub gives_up_on: Vec<u16>,
    /// Whether it has a handshake that is answered after verification.
    pub signed_handshake: bool,
    /// Whether it has a handshake that is an unsigned `POST`.
    pub unsigned_post_handshake: bool,
    /// Whether it has a handshake that is a `GET`.
    pub unsigned_get_handshake: bool,
}

impl Provider {
    /// Returns the provider's settings, to inspect or to serialize.
    pub fn describe(&self) -> Description {
        let coverage = self.scheme.coverage();
        let id = [&self.id[..], &self.id_scope].concat();
        let checks_time = self.timestamp.is_some() && self.time_format != TimeFormat::Unchecked;
        Description {
            name: self.name.clone(),
            signature: match self.signature.first_header() {
                Some(name) => Field::header(&name),
                None => Field::body(self.signature.body_path().unwrap_or_default()),
            },
            signature_separator: self
                .scheme
                .signer()
                .and_then(Signer::separator)
                .map(str::to_owned),
            fetches_keys: self.fetches_keys(),
            signs_id: !id.is_empty() && id.iter().all(|field| self.signs(&coverage, field)),
            id,
            coverage,
            event_type: self.event_type.clone(),
            computes_event_type: self.type_rule.is_some(),
            event_time: self.event_time.as_ref().map(|(field, _)| field.clone()),
            data_path: self.data_path.clone(),
            batch: self.batch.clone(),
            timestamp: self.timestamp.clone(),
            max_age_secs: checks_time.then(|| self.max_age().as_secs()),
            body_limit: self.body_limit,
            deadline_secs: self.deadline.as_secs(),
            retry_window_secs: self.retry_window.as_secs(),
            success_status: self.success_status,
            gives_up_on: self.final_statuses.clone(),
            signed_handshake: self.handshakes.signed.is_some(),
            unsigned_post_handshake: self.handshakes.post.is_some(),
            unsigned_get_handshake: self.handshakes.get.is_some(),
        }
    }
}
