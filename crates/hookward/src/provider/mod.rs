//! Describes a webhook sender: how it signs, where it puts the id and event type, and its limits.
//!
//! The built-in providers are constructors of [`Provider`]. Describe any other the same way, or
//! deserialize it from a file:
//!
//! ```
//! use hookward::provider::{Field, Provider, TimeFormat};
//! use hookward::scheme::{Encoding, Hmac, KeyFormat};
//! use hookward::{Verifier, testing::Sender};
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
//!
//! let sender = Sender::random(acme.clone());
//! let signed = sender.request(r#"{"meta":{"id":"e1"}}"#).event_type("paid").sign();
//! let delivery = Verifier::new(acme, [sender.secret()])?.verify(&signed.headers, signed.body)?;
//! assert_eq!((delivery.id(), delivery.event_type()), (Some("e1"), Some("paid")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod built_in;
mod check;
mod description;
mod file;
mod handshake;
mod header_names;
mod named;
mod secret_formats;

use std::{fmt, sync::Arc, time::Duration};

pub use description::Description;
pub(crate) use handshake::Handshakes;
pub use handshake::{Handshake, UnverifiedRequest};
pub(crate) use header_names::HeaderNames;
pub use named::Settings;

use crate::{
    Delivery,
    delivery::TypeRule,
    scheme::{Protection, Scheme, SignaturePlace},
};
pub use crate::{
    field::Field,
    secret::{Alphabet, SecretFormat},
    time::TimeFormat,
};

/// The description of a webhook sender. Use a built-in one, adjust one, or write your own with
/// [`new`](Self::new).
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// use hookward::{Provider, Verifier, testing::Sender};
///
/// let sender = Sender::random(Provider::stripe());
/// let signed = sender.request("{}").at(SystemTime::now() - Duration::from_secs(60)).sign();
///
/// let usual = Verifier::new(Provider::stripe(), [sender.secret()])?;
/// assert!(usual.verify(&signed.headers, signed.body.clone()).is_ok());
///
/// let strict = Provider::stripe().tolerance(Duration::from_secs(30));
/// let strict = Verifier::new(strict, [sender.secret()])?;
/// assert!(strict.verify(&signed.headers, signed.body).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Provider {
    pub(crate) name: String,
    pub(crate) signature: SignaturePlace,
    pub(crate) scheme: Arc<dyn Scheme>,
    /// The same value as `scheme`, with its concrete type, if its keys can be fetched.
    #[cfg(feature = "fetched-keys")]
    pub(crate) vendor: Option<crate::scheme::vendor::Rsa>,
    /// `None` if the format is unpublished, or the user chooses the secret.
    pub(crate) secret_format: Option<SecretFormat>,
    pub(crate) timestamp: Option<Field>,
    pub(crate) time_format: TimeFormat,
    tolerance: Option<Duration>,
    pub(crate) retries_reuse_timestamp: bool,
    pub(crate) id: Vec<Field>,
    id_scope: Vec<Field>,
    optional_id: bool,
    pub(crate) event_type: Vec<Field>,
    pub(crate) type_rule: Option<TypeRule>,
    pub(crate) batch: Option<String>,
    pub(crate) event_time: Option<(Field, TimeFormat)>,
    pub(crate) data_path: String,
    kept_headers: Vec<String>,
    header_alias: Option<(String, String)>,
    pub(crate) body_limit: usize,
    pub(crate) retry_window: Duration,
    deadline: Duration,
    pub(crate) final_statuses: Vec<u16>,
    pub(crate) success_status: Option<u16>,
    pub(crate) empty_reply: bool,
    pub(crate) handshakes: Handshakes,
    /// Why a constructor's argument is invalid. Constructors do not fail, so `check` reports it.
    argument_error: Option<String>,
}

impl Provider {
    /// A provider that signs with `scheme` and sends the result in `signature_header`.
    ///
    /// A header name that ends in `{n}` matches numbered headers, such as `x-signature-1` and
    /// `x-signature-2`. A valid signature in any of them is enough.
    pub fn new(name: &str, signature_header: &str, scheme: impl Scheme) -> Self {
        Self::with_place(name, SignaturePlace::header(signature_header), Arc::new(scheme))
    }

    /// A provider that signs some fields of a JSON body, and puts the signature in the body at the
    /// dotted `signature_path`. In a [`batch`](Self::batch), paths are relative to each event, and
    /// every event must verify.
    pub fn signed_in_body(name: &str, signature_path: &str, scheme: impl Scheme) -> Self {
        Self::with_place(name, SignaturePlace::Body(signature_path.to_owned()), Arc::new(scheme))
    }

    fn with_place(name: &str, signature: SignaturePlace, scheme: Arc<dyn Scheme>) -> Self {
        Self {
            name: name.to_owned(),
            signature,
            scheme,
            #[cfg(feature = "fetched-keys")]
            vendor: None,
            secret_format: None,
            timestamp: None,
            time_format: TimeFormat::Seconds,
            tolerance: None,
            retries_reuse_timestamp: false,
            id: Vec::new(),
            id_scope: Vec::new(),
            optional_id: false,
            event_type: Vec::new(),
            type_rule: None,
            batch: None,
            event_time: None,
            data_path: String::new(),
            kept_headers: Vec::new(),
            header_alias: None,
            body_limit: 2 << 20,
            retry_window: Duration::from_hours(24),
            deadline: Duration::from_secs(10),
            final_statuses: Vec::new(),
            success_status: None,
            empty_reply: false,
            handshakes: Handshakes::default(),
            argument_error: None,
        }
    }

    /// The name that logs, metrics and the inbox show.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value of [`reply_deadline`](Self::reply_deadline).
    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    /// Where the time of sending is. A request is refused if it lacks this timestamp, or if it is
    /// outside the [`tolerance`](Self::tolerance).
    pub fn timestamp(mut self, field: Field, format: TimeFormat) -> Self {
        self.timestamp = Some(field);
        self.time_format = format;
        self
    }

    /// How far the timestamp may be from our clock, either way. The default is 300 s.
    /// Zero demands the current second; it does not turn the check off.
    /// The provider must have a [`timestamp`](Self::timestamp) to check.
    ///
    /// If the sender's retries reuse the first timestamp, the tolerance must be long enough for
    /// them: this call cancels an earlier
    /// [`retries_reuse_timestamp`](Self::retries_reuse_timestamp).
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.retries_reuse_timestamp = false;
        self.tolerance = Some(tolerance);
        self
    }

    /// Retries may carry the timestamp of the first attempt, so the
    /// [`retry_window`](Self::retry_window) is added to the greatest age that is accepted.
    pub fn retries_reuse_timestamp(mut self) -> Self {
        self.retries_reuse_timestamp = true;
        self
    }

    /// Where the id is. It must be the same on each retry, and differ between events. A delivery
    /// without it is handled with no deduplication, and is logged and counted.
    pub fn id(self, field: Field) -> Self {
        self.id_from([field])
    }

    /// Builds the id from several fields, joined by `:`. A delivery that lacks any of them has no
    /// id.
    ///
    /// If two distinct events could match in all of them, the second would be dropped as a repeat.
    /// In that case, set no id.
    pub fn id_from(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        (self.id_scope, self.optional_id) = (Vec::new(), false);
        self.id = fields.into_iter().collect();
        self
    }

    /// Appends optional fields to the id, for an id that is unique only within, say, an account.
    /// Unlike the fields of [`id_from`](Self::id_from), these may be absent. Call it after
    /// [`id`](Self::id).
    pub fn id_scope(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.id_scope = fields.into_iter().collect();
        self
    }

    /// Some kinds of delivery have no id, so a missing one is not logged. Call it after
    /// [`id`](Self::id).
    pub fn optional_id(mut self) -> Self {
        self.optional_id = true;
        self
    }

    /// One request holds up to 10,000 events, and each becomes a delivery. In the path, `*` stands
    /// for the items of an array: `*` if the body is one, or `events.*`.
    ///
    /// The paths of the id, type, event time and data are then relative to each event. An event
    /// with no type inherits the request's. A body with no such array is treated as one event.
    pub fn batch(mut self, path: &str) -> Self {
        self.batch = Some(path.to_owned());
        self
    }

    /// Where the event type is. The first field that is present wins, headers before the body.
    pub fn event_type(mut self, fields: impl IntoIterator<Item = Field>) -> Self {
        self.event_type = fields.into_iter().collect();
        self.type_rule = None;
        self
    }

    /// Computes the event type, for a sender that has no single field for it. If `rule` returns
    /// `None`, the body fields of an earlier [`event_type`](Self::event_type) call are used. `rule`
    /// must not call [`Delivery::event_type`], which would call it again.
    pub fn event_type_with(mut self, rule: fn(&Delivery) -> Option<String>) -> Self {
        self.type_rule = Some(rule);
        self
    }

    /// Where the time of the event itself is. It must be the same on each retry. The inbox uses it
    /// to order deliveries that share an order key, and otherwise orders them by arrival. If it is
    /// a header, that header is [kept](Self::keep_headers).
    pub fn event_time(mut self, field: Field, format: TimeFormat) -> Self {
        self.kept_headers.extend(field.header_name().map(str::to_owned));
        self.event_time = Some((field, format));
        self
    }

    /// The dotted path of the JSON that is deserialized into a variant of an
    /// [`OrUnknown`](crate::OrUnknown) enum. The default, `""`, is the whole body. The whole body
    /// is also used if an event has nothing at the path.
    pub fn data_path(mut self, path: &str) -> Self {
        self.data_path = path.to_owned();
        self
    }

    /// Adds headers to keep, for [`Delivery::header`] and in the inbox. It is a configuration error
    /// to name a credential header, or the signature header, which for some senders holds the
    /// secret itself.
    pub fn keep_headers<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.kept_headers.extend(names.into_iter().map(str::to_ascii_lowercase));
        self
    }

    /// Also accepts a request that uses `alias` in place of `prefix` in all of its header names,
    /// such as `svix-id` for `webhook-id`.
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

    /// How long the sender waits for a reply. By default, a receiver times out calls to its stores
    /// before then. The default is 10 s.
    pub fn reply_deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// The sender does not retry after these statuses. If a handler returns one, the receiver sends
    /// 500 instead, so that the event is retried.
    pub fn gives_up_on(mut self, statuses: impl IntoIterator<Item = u16>) -> Self {
        self.final_statuses.extend(statuses);
        self
    }

    /// The sender [gives up](Self::gives_up_on) on any 4xx but 429.
    pub fn drops_on_4xx(self) -> Self {
        self.gives_up_on((400..500).filter(|status| *status != 429))
    }

    /// The sender accepts only this 2xx status, so every success is sent with it. A 204 is sent
    /// with no body.
    pub fn success_status(mut self, status: u16) -> Self {
        self.success_status = Some(status);
        self
    }

    /// The sender counts only 200 as success, so a handler's other 2xx is sent as 200.
    pub fn needs_200(self) -> Self {
        self.success_status(200)
    }

    /// The sender expects a successful reply to be empty, so the handler's response body is
    /// dropped.
    pub fn empty_reply(mut self) -> Self {
        self.empty_reply = true;
        self
    }

    /// The format of the secrets that the sender issues. A secret in any other format is refused at
    /// start-up.
    pub fn secret_format(mut self, format: SecretFormat) -> Self {
        self.secret_format = Some(format);
        self
    }

    pub(crate) fn fetches_keys(&self) -> bool {
        #[cfg(feature = "fetched-keys")]
        return self.vendor.is_some();
        #[cfg(not(feature = "fetched-keys"))]
        false
    }

    /// The paths of the signed fields, and of the signature if it is in the body. These must be
    /// read before verification.
    pub(crate) fn signed_paths(&self) -> Vec<String> {
        let Protection::Fields(mut paths) = self.scheme.coverage().protects else {
            return Vec::new();
        };
        paths.extend(self.signature.body_path().map(str::to_owned));
        paths
    }

    pub(crate) fn allowed_skew(&self) -> Duration {
        self.tolerance.unwrap_or(Duration::from_secs(300))
    }

    /// How far in the past a timestamp may be.
    pub(crate) fn max_age(&self) -> Duration {
        let retries = if self.retries_reuse_timestamp { self.retry_window } else { Duration::ZERO };
        self.allowed_skew().saturating_add(retries)
    }

    /// Where the id is, if every delivery should have one.
    #[cfg_attr(not(feature = "receiver"), expect(dead_code))]
    pub(crate) fn expected_id(&self) -> Option<&Field> {
        self.id.first().filter(|_| !self.optional_id)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Provider").field(&self.name).finish()
    }
}
