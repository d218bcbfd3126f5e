use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use serde_json::Value;

use super::{Sender, random_id};
use crate::{
    Head,
    event::{Document, looks_like_json},
    provider::{Field, Place, TimeFormat},
};

/// A request that is not signed yet.
///
/// Each setting goes where the provider puts it, and is ignored if the provider has no such thing.
/// Where that is in a JSON body, the body is rewritten; otherwise it is signed byte for byte.
#[derive(Debug, Clone)]
#[must_use]
pub struct Draft<'a> {
    pub(super) sender: &'a Sender,
    request: SignedRequest,
    id: Option<String>,
    event_type: Option<String>,
    time: Option<SystemTime>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(sender: &'a Sender, body: Bytes) -> Self {
        let request = SignedRequest { headers: Vec::new(), query: None, body };
        Self { sender, request, id: None, event_type: None, time: None }
    }

    /// The id. By default an id header is random, or for Doquill the body's `id`.
    pub fn id(mut self, id: &str) -> Self {
        self.id = Some(id.to_owned());
        self
    }

    /// The event type.
    pub fn event_type(mut self, event_type: &str) -> Self {
        self.event_type = Some(event_type.to_owned());
        self
    }

    /// When it is sent. The default is now, or the time that the body already has.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.time = Some(time);
        self
    }

    /// Dates it an hour before the oldest time that the provider accepts.
    pub fn stale(self) -> Self {
        let age = self.sender.provider.max_age() + Duration::from_hours(1);
        self.at(SystemTime::now() - age)
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request.headers.push((name.to_ascii_lowercase(), value.to_owned()));
        self
    }

    /// Signs it.
    pub fn sign(self) -> SignedRequest {
        let Self { sender, mut request, id, event_type, time } = self;
        let provider = &sender.provider;
        let in_body =
            |request: &SignedRequest, path| Document::new(None, &request.body).text_at(path);

        if let (Some(path), Some(id)) = (provider.id_echo, &id)
            && in_body(&request, path).is_some_and(|echo| echo != *id)
        {
            request.put(&Field::body(path), id.as_str().into());
        }
        let id_header = provider.id.as_ref().and_then(Field::header_name);
        let id = id.or_else(|| {
            id_header.map(|_| {
                provider.id_echo.and_then(|path| in_body(&request, path)).unwrap_or_else(random_id)
            })
        });
        let body_has_time = provider
            .timestamp
            .as_ref()
            .and_then(Field::body_path)
            .and_then(|path| in_body(&request, path))
            .is_some();
        let time = time
            .or_else(|| (!body_has_time).then(SystemTime::now))
            .map(|time| write_time(time, provider.time_format));
        let values = [
            (provider.id.as_ref(), id.map(Value::from)),
            (provider.event_type.first(), event_type.map(Value::from)),
            (provider.timestamp.as_ref(), time),
        ];
        for (field, value) in values {
            if let (Some(field), Some(value)) = (field, value) {
                request.put(field, value);
            }
        }
        if request.header("content-type").is_none() {
            let is_form = !looks_like_json(&request.body) && request.body.contains(&b'=');
            let content_type =
                if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
            request.headers.push(("content-type".to_owned(), content_type.to_owned()));
        }
        request.query = provider.scheme.query_for(&request.body);

        let signature = {
            let head = Head::new("", request.query.as_deref(), &request.headers);
            let text = |field: &Option<Field>| str::from_utf8(field.as_ref()?.in_head(&head)?).ok();
            sender.sign(&head, text(&provider.id), text(&provider.timestamp), &request.body)
        };
        let signature = signature.expect("the secret was checked when the sender was built");
        match request.headers.iter_mut().find(|(name, _)| *name == provider.signature_header) {
            Some((_, list)) => *list = format!("{list}{}{signature}", provider.entry_separator),
            None => request.headers.push((provider.signature_header.clone(), signature)),
        }
        request
    }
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

/// A signed request, for any HTTP client or test harness.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct SignedRequest {
    /// The headers, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The query that the URL must have, for a provider that signs it (Twilio).
    pub query: Option<String>,
    /// The body.
    pub body: Bytes,
}

impl SignedRequest {
    /// The first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        Head::new("", None, &self.headers).header(name)
    }

    /// Changes the body and keeps the signature. JSON stays valid, so only the signature can tell.
    pub fn tampered(mut self) -> Self {
        self.body = [&self.body[..], b" "].concat().into();
        self
    }

    /// As a `POST` to `uri`, for `tower::ServiceExt::oneshot` or an HTTP client.
    ///
    /// # Panics
    /// If `uri`, or a header that you added, is not valid HTTP.
    pub fn to_http<B: From<Bytes>>(&self, uri: &str) -> http::Request<B> {
        let mut request = http::Request::post(self.target(uri));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        request.body(self.body.clone().into()).expect("the URI and headers are valid")
    }

    /// `uri`, with its query replaced by the signed one if there is one.
    pub fn target(&self, uri: &str) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", uri.split_once('?').map_or(uri, |(path, _)| path)),
            None => uri.to_owned(),
        }
    }

    fn put(&mut self, field: &Field, value: Value) {
        match &field.0 {
            Place::Header { name, prefix } => {
                let entry = format!(
                    "{prefix}{}",
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
                );
                // A header that the caller gave wins over a default.
                if self.header(name).is_none() {
                    self.headers.push((name.clone(), entry));
                }
            }
            Place::Body(path) => {
                let Ok(mut json) = serde_json::from_slice::<Value>(&self.body) else { return };
                let slot = path.split('.').try_fold(&mut json, |parent, key| match parent {
                    Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
                    Value::Object(fields) => {
                        Some(fields.entry(key).or_insert_with(|| Value::Object(Default::default())))
                    }
                    _ => None,
                });
                if let Some(slot) = slot {
                    *slot = value;
                    self.body = json.to_string().into();
                }
            }
        }
    }
}
