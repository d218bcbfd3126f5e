//! A sender's rules: how it signs, where its id and event type live, and its limits.
//!
//! The built-in providers are constructors of [`Provider`]. Describe any other the same way:
//!
//! ```
//! use hookward::provider::{Field, Provider, TimeFormat};
//! use hookward::scheme::{Encoding, Hmac, KeyFormat};
//!
//! // Acme-Signature: t=1767225600,sig=<base64>
//! let scheme = Hmac::sha256("{timestamp}:{body}")
//!     .prefix("sig=")
//!     .encoding(Encoding::Base64)
//!     .key_format(KeyFormat::Hex);
//! let acme = Provider::new("acme", "acme-signature", scheme)
//!     .timestamp(Field::header_entry("acme-signature", "t="), TimeFormat::Seconds)
//!     .id(Field::body("meta.id"))
//!     .event_type([Field::header("acme-event")]);
//! assert_eq!(acme.name(), "acme");
//! ```

mod built_in;
mod field;
mod secret_forms;
mod time;

use std::{fmt, sync::Arc, time::Duration};

pub use field::Field;
#[cfg(feature = "testing")]
pub(crate) use field::Place;
pub use time::TimeFormat;

use crate::{ConfigError, Delivery, scheme::Scheme, secret::SecretForm};

const CREDENTIAL_HEADERS: [&str; 8] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "x-api-key",
    "x-auth-token",
    "x-gitlab-token",
    "x-telegram-bot-api-secret-token",
    "x-webhook-secret",
];

/// A sender's rules. Start from a built-in one, or describe your own with [`new`](Self::new).
#[derive(Clone)]
#[must_use]
pub struct Provider {
    pub(crate) name: String,
    pub(crate) signature_header: String,
    pub(crate) scheme: Arc<dyn Scheme>,
    /// `None` where it is unknown, or the user chooses the secret.
    pub(crate) secret_form: Option<SecretForm>,
    pub(crate) timestamp: Option<Field>,
    pub(crate) time_format: TimeFormat,
    tolerance: Option<Duration>,
    /// The sender is not known to sign its retries anew, so one may be as old as the retry window.
    pub(crate) retries_keep_time: bool,
    pub(crate) id: Option<Field>,
    /// A header that is joined to the id, because distinct deliveries share the id alone.
    pub(crate) id_scope: Option<Field>,
    /// Some kinds of delivery have no id, so its absence is no sign of a mistake.
    id_is_optional: bool,
    pub(crate) event_type: Vec<Field>,
    pub(crate) event_time: Option<(Field, TimeFormat)>,
    pub(crate) data_path: String,
    pub(crate) kept_headers: Vec<String>,
    pub(crate) header_alias: Option<(String, String)>,
    pub(crate) body_limit: usize,
    pub(crate) retry_window: Duration,
    deadline: Duration,
    pub(crate) drops_on_4xx: bool,
    pub(crate) needs_200: bool,
    pub(crate) handshake: fn(&Delivery) -> Option<Handshake>,
    /// Where the body repeats the id header, so that a test request can be true to life.
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    pub(crate) id_echo: Option<&'static str>,
    /// What joins the timestamp and the signature where they share a header.
    #[cfg_attr(not(feature = "testing"), expect(dead_code))]
    pub(crate) entry_separator: &'static str,
}

/// The answer to a provider's check of your endpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Handshake {
    /// The HTTP status.
    pub status: u16,
    /// The `Content-Type`.
    pub content_type: &'static str,
    /// The body.
    pub body: String,
}

/// The header fields of a provider, under one of its naming families.
pub(crate) struct HeaderNames {
    pub(crate) signature: String,
    pub(crate) timestamp: Option<Field>,
    pub(crate) id: Option<Field>,
    pub(crate) event_type: Vec<Field>,
    /// The name to keep each header under, and the name it is sent as.
    pub(crate) kept: Vec<(String, String)>,
}

impl Provider {
    /// A provider that signs with `scheme` and sends the result in `signature_header`.
    pub fn new(name: &str, signature_header: &str, scheme: impl Scheme) -> Self {
        Self {
            name: name.to_owned(),
            signature_header: signature_header.to_ascii_lowercase(),
            scheme: Arc::new(scheme),
            secret_form: None,
            timestamp: None,
            time_format: TimeFormat::Seconds,
            tolerance: None,
            retries_keep_time: false,
            id: None,
            id_scope: None,
            id_is_optional: false,
            event_type: Vec::new(),
            event_time: None,
            data_path: String::new(),
            kept_headers: Vec::new(),
            header_alias: None,
            body_limit: 2 << 20,
            retry_window: Duration::from_hours(24),
            deadline: Duration::from_secs(10),
            drops_on_4xx: false,
            needs_200: false,
            handshake: |_| None,
            id_echo: None,
            entry_separator: ",",
        }
    }

    /// The name that logs, metrics and the inbox show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How long the sender [waits](Self::waits_for) for a reply.
    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    /// Where the time of sending is. It must then be there, and within the tolerance.
    pub fn timestamp(mut self, field: Field, format: TimeFormat) -> Self {
        self.timestamp = Some(field);
        self.time_format = format;
        self
    }

    /// How far the timestamp may be from our clock, either way. The default is 300 s.
    /// Zero demands the current second; it does not turn the check off.
    /// The provider must have a [`timestamp`](Self::timestamp) to check.
    ///
    /// Unless the sender signs each retry anew, this must cover its retries. Linear, Paddle and
    /// Slack allow for that by default, and a tolerance that you set replaces their allowance.
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.retries_keep_time = false;
        self.tolerance = Some(tolerance);
        self
    }

    /// Where the id is. It must be the same on each retry, and differ between events.
    /// A receiver handles a delivery that lacks it, and logs and counts the lack.
    pub fn id(mut self, field: Field) -> Self {
        (self.id_scope, self.id_is_optional) = (None, false);
        self.id = Some(field);
        self
    }

    /// Where the event type is. The first field that is present wins, headers before the body.
    pub fn event_type(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.event_type = fields.into_iter().collect();
        self
    }

    /// Where the time is at which the event happened. It must be the same on each retry. The inbox
    /// orders a key's deliveries by it, and by arrival without it. A header is also kept.
    pub fn event_time(mut self, field: Field, format: TimeFormat) -> Self {
        self.kept_headers.extend(field.header_name().map(str::to_owned));
        self.event_time = Some((field, format));
        self
    }

    /// The dotted path of the part of the body that a variant of an
    /// [`OrUnknown`](crate::OrUnknown) enum holds. The default, `""`, is the whole body, which
    /// also stands in for an event that has nothing at the path.
    pub fn data_path(mut self, path: &str) -> Self {
        self.data_path = path.to_owned();
        self
    }

    /// Adds headers for [`Delivery::header`] and the inbox to keep. Credentials are refused, and
    /// so is the signature header, which for some senders holds the secret itself.
    pub fn keep_headers<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.kept_headers.extend(names.into_iter().map(str::to_ascii_lowercase));
        self
    }

    /// Also accepts a request whose headers all start with `alias` in place of `prefix`.
    pub fn header_alias(mut self, prefix: &str, alias: &str) -> Self {
        self.header_alias = Some((prefix.to_ascii_lowercase(), alias.to_ascii_lowercase()));
        self
    }

    /// The largest body that a receiver accepts, in bytes. The default is 2 MiB.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.body_limit = bytes;
        self
    }

    /// How long the sender retries. The default dedupe store warns if it forgets an id sooner.
    /// The default is 24 hours.
    pub fn retry_window(mut self, window: Duration) -> Self {
        self.retry_window = window;
        self
    }

    /// How long the sender waits for a reply. A receiver stops waiting for its stores before then.
    /// The default is 10 s.
    pub fn waits_for(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// The sender gives up on any 4xx but 429, so a handler's 4xx is sent as 500.
    pub fn drops_on_4xx(mut self) -> Self {
        self.drops_on_4xx = true;
        self
    }

    /// The sender counts only 200 as success, so a handler's other 2xx is sent as 200.
    pub fn needs_200(mut self) -> Self {
        self.needs_200 = true;
        self
    }

    /// Answers the sender's checks of the endpoint. Those reach neither a handler nor a store.
    pub fn handshake(mut self, answer: fn(&Delivery) -> Option<Handshake>) -> Self {
        self.handshake = answer;
        self
    }

    fn secret_form(mut self, form: SecretForm) -> Self {
        self.secret_form = Some(form);
        self
    }

    pub(crate) fn allowed_skew(&self) -> Duration {
        self.tolerance.unwrap_or(Duration::from_secs(300))
    }

    /// How far in the past a timestamp may be.
    pub(crate) fn max_age(&self) -> Duration {
        let retries = if self.retries_keep_time { self.retry_window } else { Duration::ZERO };
        self.allowed_skew().saturating_add(retries)
    }

    /// Where the id is, if every delivery should have one.
    #[cfg_attr(not(feature = "receiver"), expect(dead_code))]
    pub(crate) fn expected_id(&self) -> Option<&Field> {
        self.id.as_ref().filter(|_| !self.id_is_optional)
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let refuse =
            |why: &str| Err(ConfigError::Setting(format!("provider {}: {why}", self.name)));
        if let Err(why) = self.scheme.check(self) {
            return refuse(&why);
        }
        if self.tolerance.is_some()
            && (self.timestamp.is_none() || self.time_format == TimeFormat::Unchecked)
        {
            return refuse("a tolerance is set, but there is no timestamp to check it against");
        }
        match self.kept_credential() {
            Some(name) => refuse(&format!("{name} holds credentials, which are never kept")),
            None => Ok(()),
        }
    }

    /// A header that would reach logs or the inbox, and that lets its reader pass as the sender.
    fn kept_credential(&self) -> Option<String> {
        let families = self.header_families();
        let is_signature = |name: &str| families.iter().any(|names| names.signature == name);
        let found = families.iter().find_map(|names| {
            let fields = names.timestamp.iter().chain(&names.id).chain(&names.event_type);
            // An entry beside the signature, such as Stripe's `t=`, gives nothing away.
            let read =
                fields.filter_map(|field| Some((field.header_name()?, field.is_whole_header())));
            let kept = names.kept.iter().map(|(_, sent_as)| (&**sent_as, true));
            read.chain(kept).find(|&(name, is_whole)| {
                CREDENTIAL_HEADERS.contains(&name) || (is_whole && is_signature(name))
            })
        });
        found.map(|(name, _)| name.to_owned())
    }

    pub(crate) fn header_families(&self) -> Vec<HeaderNames> {
        let family = |(prefix, alias): (&str, &str)| {
            let rename = |name: &str| {
                name.strip_prefix(prefix).map_or(name.to_owned(), |rest| format!("{alias}{rest}"))
            };
            let renamed = |field: &Field| field.with_header_name(rename(field.header_name()?));
            HeaderNames {
                signature: rename(&self.signature_header),
                timestamp: self.timestamp.as_ref().and_then(renamed),
                id: self.id.as_ref().and_then(renamed),
                event_type: self.event_type.iter().filter_map(renamed).collect(),
                kept: self.kept_headers.iter().map(|name| (name.clone(), rename(name))).collect(),
            }
        };
        let alias = self.header_alias.as_ref().map(|(prefix, alias)| (&**prefix, &**alias));
        [("", "")].into_iter().chain(alias).map(family).collect()
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.name).finish()
    }
}
