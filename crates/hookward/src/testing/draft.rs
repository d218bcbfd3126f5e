use std::{
    convert::Infallible,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use serde_json::Value;

use super::{SignedRequest, random_id};
use crate::{
    ConfigError, Head, Provider, Secret, SecretError,
    document::{Document, looks_like_json, strict},
    field::{Field, Place},
    provider::TimeFormat,
    scheme::{Message, Signer},
};

/// A test request that is not signed yet, from [`Sender::request`](super::Sender::request).
///
/// Each value is written where the provider puts it, and is ignored if the provider has no such
/// field. If that is in a JSON body, the body is serialized again. Otherwise the body is signed
/// byte for byte. In a batch, the id and the type are set on the first event.
///
/// ```
/// use hookward::{Provider, testing::Sender};
///
/// // GitHub puts the event type in a header, and Stripe puts it in the body.
/// let github = Sender::random(Provider::github()).request("{}").event_type("push").sign();
/// assert_eq!(github.header("x-github-event"), Some("push"));
///
/// let stripe = Sender::random(Provider::stripe()).request("{}").event_type("plan.created").sign();
/// assert_eq!(stripe.body, r#"{"type":"plan.created"}"#);
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Draft<'a> {
    pub(super) credentials: &'a Credentials,
    request: SignedRequest,
    id: Option<String>,
    event_type: Option<String>,
    time: Option<SystemTime>,
}

/// A provider and both sides' secrets, which differ only for a key pair.
#[derive(Debug, Clone)]
pub(super) struct Credentials {
    pub(super) provider: Provider,
    pub(super) signing: Secret,
    pub(super) verifying: Secret,
}

impl<'a> Draft<'a> {
    pub(super) fn new(credentials: &'a Credentials, body: Bytes) -> Self {
        let request = SignedRequest { headers: Vec::new(), query: None, body };
        Self { credentials, request, id: None, event_type: None, time: None }
    }

    /// Sets the id. If the id is a header, the default is random, or for Doquill the body's `id`.
    pub fn id(mut self, id: &str) -> Self {
        self.id = Some(id.to_owned());
        self
    }

    /// Sets the event type.
    pub fn event_type(mut self, event_type: &str) -> Self {
        self.event_type = Some(event_type.to_owned());
        self
    }

    /// Sets the time of sending. The default is now, or the timestamp that the body already has.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.time = Some(time);
        self
    }

    /// Sets the time of sending to an hour before the oldest that the provider accepts.
    pub fn stale(self) -> Self {
        let age = self.credentials.provider.max_age().saturating_add(Duration::from_hours(1));
        self.at(SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// Signs the request.
    ///
    /// # Panics
    /// If [`try_sign`](Self::try_sign) fails.
    #[track_caller]
    #[expect(clippy::expect_used, reason = "a test fails by panicking")]
    pub fn sign(self) -> SignedRequest {
        self.try_sign().expect("the request can be signed")
    }

    /// Like [`sign`](Self::sign), but returns an error instead of panicking. It fails if the
    /// provider signs individual fields and the body is not a JSON object.
    pub fn try_sign(mut self) -> Result<SignedRequest, ConfigError> {
        let Credentials { provider, signing, .. } = self.credentials;
        let unusable = |cause: SecretError| ConfigError::Secret { name: signing.name_at(0), cause };
        let signer = signer(provider).map_err(unusable)?;
        self.fill_in();
        let Self { mut request, time, .. } = self;
        for (field, value) in signer.default_fields() {
            if field.body_path().is_none_or(|path| text_at(&request.body, path).is_none()) {
                set_field(&mut request, &field, value.into());
            }
        }
        request.query = signer.query_for(&request.body);

        let head = Head::new("", request.query.as_deref(), &request.headers);
        let text = |field: Option<&Field>| str::from_utf8(field?.in_head(&head)?).ok();
        let (id, timestamp) = (text(provider.id.first()), text(provider.timestamp.as_ref()));
        let (paths, place) = (provider.signed_paths(), &provider.signature);
        let sign = |body: &[u8]| {
            let fields =
                if paths.is_empty() { Ok(Vec::new()) } else { strict::texts(body, &paths) };
            let fields = &fields.map_err(|error| ConfigError::Setting(error.to_string()))?;
            let clock = &|| time.unwrap_or_else(SystemTime::now);
            let message = Message { head: &head, id, timestamp, body, place, fields, clock };
            signing.material().and_then(|secret| signer.sign(secret, &message)).map_err(unusable)
        };
        let Some(header) = place.first_header() else {
            let path = place.body_path().unwrap_or_default();
            request.body = edit_events(provider, &request.body, usize::MAX, |event| {
                Ok::<_, ConfigError>(with_value(event, path, sign(event)?.into()))
            })?;
            return Ok(request);
        };
        let signature = sign(&request.body)?;
        match request.headers.iter_mut().find(|(name, _)| *name == header) {
            Some((_, list)) => *list = format!("{list}{}{signature}", entry_separator(provider)),
            None => request.headers.push((header, signature)),
        }
        Ok(request)
    }

    /// Puts the id, type, time and content type where the provider has them.
    fn fill_in(&mut self) {
        let (provider, request) = (&self.credentials.provider, &mut self.request);
        let body_id =
            id_copy_path(provider).and_then(|path| Some((path, text_at(&request.body, path)?)));
        if let (Some((path, copy)), Some(id)) = (&body_id, &self.id)
            && copy != id
        {
            set_field(request, &Field::body(path), id.as_str().into());
        }
        let id = self.id.clone().or_else(|| {
            provider.id.first()?.header_name()?;
            Some(body_id.map_or_else(random_id, |(_, copy)| copy))
        });
        for (field, value) in
            [(provider.id.first(), id), (provider.event_type.first(), self.event_type.clone())]
        {
            let (Some(field), Some(value)) = (field, value.map(Value::from)) else { continue };
            match field.body_path() {
                Some(path) => {
                    let edit =
                        |event: &[u8]| Ok::<_, Infallible>(with_value(event, path, value.clone()));
                    let Ok(body) = edit_events(provider, &request.body, 1, edit);
                    request.body = body;
                }
                None => set_field(request, field, value),
            }
        }
        if let Some(field) = &provider.timestamp {
            let has_time =
                field.body_path().and_then(|path| text_at(&request.body, path)).is_some();
            if let Some(time) = self.time.or_else(|| (!has_time).then(SystemTime::now)) {
                set_field(request, field, write_time(time, provider.time_format));
            }
        }
        let is_form = !looks_like_json(&request.body) && request.body.contains(&b'=');
        let content_type =
            if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
        set_field(request, &Field::header("content-type"), content_type.into());
    }
}

pub(super) fn signer(provider: &Provider) -> Result<&dyn Signer, SecretError> {
    provider.scheme.signer().ok_or(SecretError::CannotSign)
}

/// The path of the body field that must equal the id header, if there is one.
fn id_copy_path(provider: &Provider) -> Option<&'static str> {
    (provider.name() == "doquill").then_some("id")
}

/// The separator between the timestamp and the signature, for a provider that puts both in one
/// header.
fn entry_separator(provider: &Provider) -> &str {
    let usual = if provider.name() == "workos" { ", " } else { "," };
    provider.scheme.signer().and_then(Signer::separator).unwrap_or(usual)
}

fn text_at(body: &[u8], path: &str) -> Option<String> {
    Document::new(None, body).text_at(path)
}

/// Rewrites the first `count` events of a batch, or the whole of any other body.
fn edit_events<E>(
    provider: &Provider,
    body: &[u8],
    count: usize,
    edit: impl Fn(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Bytes, E> {
    let events = provider.batch.as_ref().and_then(|path| strict::events(body, path).ok()?);
    let (mut edited, mut copied) = (Vec::new(), 0);
    for event in events.unwrap_or_else(|| vec![body]).into_iter().take(count) {
        let start = event.as_ptr().addr() - body.as_ptr().addr();
        edited.extend_from_slice(&body[copied..start]);
        edited.extend(edit(event)?);
        copied = start + event.len();
    }
    edited.extend_from_slice(&body[copied..]);
    Ok(edited.into())
}

/// Sets a field, except that a header that is already present is left alone.
fn set_field(request: &mut SignedRequest, field: &Field, value: Value) {
    match &field.0 {
        Place::Header { name, .. } if request.header(name).is_some() => {}
        Place::Header { name, prefix } => {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            request.headers.push((name.clone(), format!("{prefix}{text}")));
        }
        Place::Body(path) => request.body = with_value(&request.body, path, value).into(),
    }
}

/// Sets the value at `path`. If it replaces a string or a number, it keeps that JSON type if it
/// can. A body that is not JSON, or cannot hold the path, is returned unchanged.
fn with_value(body: &[u8], path: &str, value: Value) -> Vec<u8> {
    let Ok(mut json) = serde_json::from_slice::<Value>(body) else { return body.to_vec() };
    let slot = path.split('.').try_fold(&mut json, |parent, key| match parent {
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        Value::Object(fields) => {
            Some(fields.entry(key).or_insert_with(|| Value::Object(Default::default())))
        }
        _ => None,
    });
    let Some(slot) = slot else { return body.to_vec() };
    *slot = match (&*slot, value) {
        (Value::String(_), Value::Number(number)) => number.to_string().into(),
        (Value::Number(_), Value::String(text)) => match text.parse::<u64>() {
            Ok(number) if number.to_string() == text => number.into(),
            _ => text.into(),
        },
        (_, value) => value,
    };
    json.to_string().into()
}

fn write_time(time: SystemTime, format: TimeFormat) -> Value {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    match format {
        TimeFormat::Seconds | TimeFormat::Unchecked => since_1970.as_secs().into(),
        TimeFormat::Milliseconds => {
            u64::try_from(since_1970.as_millis()).unwrap_or(u64::MAX).into()
        }
        TimeFormat::Rfc3339 => {
            jiff::Timestamp::try_from(time).unwrap_or_default().to_string().into()
        }
    }
}
