use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use super::{Keys, id};
use crate::{
    ConfigError, Delivery, Head, Provider, VerifyError,
    delivery::Contents,
    document::{Document, is_form, strict},
    provider::HeaderNames,
    scheme::{Message, SignatureKey},
};

pub(crate) type Clock = Box<dyn Fn() -> SystemTime + Send + Sync>;

/// Everything that verification needs except the keys, which may vary by tenant.
pub(crate) struct Rules {
    pub(crate) provider: Provider,
    pub(crate) clock: Clock,
    families: Vec<HeaderNames>,
    signs_id_header: bool,
    signed_paths: Vec<String>,
}

/// Proof that the headers passed the checks that can be made before the body is read.
pub(crate) struct Screened<'a> {
    names: &'a HeaderNames,
    id: Option<&'a str>,
    timestamp: Option<&'a str>,
}

impl Rules {
    pub(crate) fn new(provider: Provider) -> Result<Self, ConfigError> {
        provider.check()?;
        Ok(Self {
            families: provider.header_families(),
            signs_id_header: provider.scheme.coverage().id_header,
            signed_paths: provider.signed_paths(),
            provider,
            clock: Box::new(SystemTime::now),
        })
    }

    /// Refuses an unsigned or stale request before its body is read.
    pub(crate) fn screen<'a>(&'a self, head: &Head<'a>) -> Result<Screened<'a>, VerifyError> {
        let mut refusal = None;
        for names in &self.families {
            let place = &names.signature;
            if place.body_path().is_some() || place.in_head(head).any(|value| !value.is_empty()) {
                match self.screen_family(head, names) {
                    Ok(screened) => return Ok(screened),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        Err(refusal.unwrap_or_else(|| self.unsigned()))
    }

    fn screen_family<'a>(
        &self,
        head: &Head<'a>,
        names: &'a HeaderNames,
    ) -> Result<Screened<'a>, VerifyError> {
        let mut screened = Screened { names, id: None, timestamp: None };
        if let Some(field) = names.timestamp.as_ref().filter(|field| field.body_path().is_none()) {
            let text = field.in_head(head).ok_or_else(|| field.missing())?;
            let text = str::from_utf8(text).map_err(|_| VerifyError::MalformedTimestamp)?;
            self.check_time(text, self.provider.max_age())?;
            screened.timestamp = Some(text);
        }
        if let Some(field) = names.id.first() {
            match field.in_head(head) {
                Some(text) => screened.id = Some(id::check(text)?),
                None if self.signs_id_header => return Err(field.missing()),
                None => {}
            }
        }
        Ok(screened)
    }

    /// Runs `check` on the request, or on each event if the events of a batch are signed separately.
    /// Every call must succeed, and the last result is returned.
    pub(crate) fn each_message<T>(
        &self,
        head: &Head<'_>,
        &Screened { names, id, timestamp }: &Screened<'_>,
        body: &[u8],
        check: impl Fn(&Message<'_>) -> Result<T, VerifyError>,
    ) -> Result<T, VerifyError> {
        let (place, clock) = (&names.signature, &*self.clock);
        let check = |body| {
            let paths = &self.signed_paths;
            let fields = &if paths.is_empty() { Vec::new() } else { strict::texts(body, paths)? };
            let message = Message { head, id, timestamp, body, place, fields, clock };
            if place.body_path().is_some_and(|path| message.field(path).is_none()) {
                return Err(self.unsigned());
            }
            check(&message)
        };
        if let (Some(path), Some(_)) = (&self.provider.batch, place.body_path())
            && let Some(events) = strict::events(body, path)?
        {
            let last = events.into_iter().try_fold(None, |_, event| check(event).map(Some))?;
            return last.ok_or_else(|| self.unsigned());
        }
        check(body)
    }

    /// The whole request as a delivery, and the key that matched.
    pub(crate) fn verify<'k>(
        &self,
        keys: &'k Keys,
        head: &Head<'_>,
        screened: &Screened<'_>,
        body: Bytes,
    ) -> Result<(Delivery, &'k dyn SignatureKey), VerifyError> {
        let matched = self.each_message(head, screened, &body, |message| keys.matching(message))?;
        let (provider, names) = (&self.provider, screened.names);

        let form_type = head.values("content-type").next().filter(|value| is_form(value));
        let form_type = form_type.and_then(|value| str::from_utf8(value).ok());
        let document = Document::new(form_type, &body);
        if let Some(field) = &provider.timestamp
            && let Some(path) = field.body_path()
        {
            let text = document.text_at(path).ok_or_else(|| field.missing())?;
            self.check_time(&text, provider.max_age())?;
        }
        let has_own_id = provider.batch.is_none() && !names.id.is_empty();
        let id = if has_own_id { id::read(names, head, &document)? } else { None };
        // The extended age limit exists for retries. Requests without an id, such as Slack's
        // commands, are never retried, so the normal tolerance applies to them.
        if let (None, Some(timestamp)) = (&id, screened.timestamp)
            && has_own_id
            && provider.retries_reuse_timestamp
        {
            self.check_time(timestamp, provider.allowed_skew())?;
        }

        let header_type =
            names.event_type.iter().find_map(|field| str::from_utf8(field.in_head(head)?).ok());
        let mut headers = Vec::new();
        for (name, sent_as) in &names.kept {
            headers.extend(head.header(sent_as).map(|value| (name.clone(), value.to_owned())));
        }
        if let Some(value) = form_type {
            headers.push(("content-type".to_owned(), value.to_owned()));
        }
        let contents = Contents {
            origin: matched.origin.clone(),
            id,
            event_type: header_type.map_or_else(OnceLock::new, |name| Some(name.to_owned()).into()),
            headers,
            body,
            attempt: None,
        };
        Ok((Delivery(Arc::new(contents)), &*matched.key))
    }

    /// Splits a verified request into its events, without copying the body.
    pub(crate) fn events(
        &self,
        head: &Head<'_>,
        screened: &Screened<'_>,
        request: Delivery,
    ) -> Result<Vec<Delivery>, VerifyError> {
        let Some(path) = &self.provider.batch else { return Ok(vec![request]) };
        let mut headers = request.0.headers.clone();
        let bodies = match strict::events(request.body(), path) {
            Ok(Some(events)) => {
                headers.retain(|(name, _)| name != "content-type");
                events
            }
            Err(error @ VerifyError::TooManyEvents(_)) => return Err(error),
            // The body is authentic, so it is delivered whole even though it is not the expected array.
            Ok(None) | Err(_) => vec![&request.body()[..]],
        };
        let header_type =
            screened.names.event_type.iter().any(|field| field.in_head(head).is_some());
        let event = |body: &[u8]| {
            let mut event = Delivery(Arc::new(Contents {
                origin: request.0.origin.clone(),
                // An invalid id disables dedupe for this event only, and does not fail the batch.
                id: id::read(screened.names, head, &Document::new(None, body)).ok().flatten(),
                event_type: OnceLock::new(),
                headers: headers.clone(),
                body: request.body().slice_ref(body),
                attempt: None,
            }));
            if (header_type || event.event_type().is_none())
                && let Some(contents) = Arc::get_mut(&mut event.0)
            {
                contents.event_type = request.event_type().map(str::to_owned).into();
            }
            event
        };
        Ok(bodies.into_iter().map(event).collect())
    }

    fn check_time(&self, text: &str, max_age: Duration) -> Result<(), VerifyError> {
        self.provider.time_format.check(text, (self.clock)(), max_age, self.provider.allowed_skew())
    }

    fn unsigned(&self) -> VerifyError {
        VerifyError::Missing(self.provider.signature.to_string())
    }
}
