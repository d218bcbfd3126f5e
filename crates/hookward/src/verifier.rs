use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use bytes::Bytes;

use crate::{
    ConfigError, Delivery, Head, Headers, Provider, Secret, VerifyError,
    delivery::{Contents, Origin},
    event::{Document, is_form},
    provider::{Field, HeaderNames},
    scheme::{Message, SignatureKey},
};

const MAX_ID_BYTES: usize = 1024;

pub(crate) type Clock = Box<dyn Fn() -> SystemTime + Send + Sync>;

/// Checks signatures and timestamps, with no runtime and no I/O.
///
/// It neither limits the body nor drops repeats; a `Receiver` adds both.
pub struct Verifier {
    rules: Rules,
    keys: Keys,
}

impl Verifier {
    /// Accepts what any of `secrets` signed. Give several while you rotate them.
    pub fn new(
        provider: Provider,
        secrets: impl IntoIterator<Item = Secret>,
    ) -> Result<Self, ConfigError> {
        let rules = Rules::new(provider)?;
        let keys = rules.keys(secrets)?;
        Ok(Self { rules, keys })
    }

    /// Replaces the system clock.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.rules.clock = Box::new(now);
        self
    }

    /// Verifies a request from its headers and its raw body.
    pub fn verify(
        &self,
        headers: &(impl Headers + ?Sized),
        body: impl Into<Bytes>,
    ) -> Result<Delivery, VerifyError> {
        self.verify_head(&Head::new("", None, headers), body)
    }

    /// Like [`verify`](Self::verify), for a provider that also signs the path or query (Twilio).
    pub fn verify_head(
        &self,
        head: &Head<'_>,
        body: impl Into<Bytes>,
    ) -> Result<Delivery, VerifyError> {
        let screened = self.rules.screen(head)?;
        self.rules.verify(&self.keys, head, &screened, body.into())
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verifier").field("provider", &self.rules.provider).finish_non_exhaustive()
    }
}

/// A checked provider and a clock: all of verification but the keys, which may vary by tenant.
pub(crate) struct Rules {
    pub(crate) provider: Provider,
    pub(crate) clock: Clock,
    families: Vec<HeaderNames>,
}

#[derive(Default)]
pub(crate) struct Keys(Vec<(Box<dyn SignatureKey>, Arc<Origin>)>);

/// Headers that passed every check that needs no body.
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
            provider,
            clock: Box::new(SystemTime::now),
        })
    }

    pub(crate) fn keys(
        &self,
        secrets: impl IntoIterator<Item = Secret>,
    ) -> Result<Keys, ConfigError> {
        let mut keys = Keys::default();
        for (index, secret) in secrets.into_iter().enumerate() {
            keys.add(&self.provider, None, index, &secret)?;
        }
        if keys.is_empty() {
            return Err(ConfigError::Setting("no secret was given".into()));
        }
        Ok(keys)
    }

    /// Refuses an unsigned or stale request before its body is read.
    #[inline]
    pub(crate) fn screen<'a>(&'a self, head: &Head<'a>) -> Result<Screened<'a>, VerifyError> {
        let mut refusal = None;
        for names in &self.families {
            if head.values(&names.signature).any(|value| !value.is_empty()) {
                match self.screen_family(head, names) {
                    Ok(screened) => return Ok(screened),
                    Err(error) => refusal = refusal.or(Some(error)),
                }
            }
        }
        Err(refusal.unwrap_or_else(|| {
            VerifyError::Missing(format!("the header {}", self.provider.signature_header))
        }))
    }

    fn screen_family<'a>(
        &self,
        head: &Head<'a>,
        names: &'a HeaderNames,
    ) -> Result<Screened<'a>, VerifyError> {
        let mut screened = Screened { names, id: None, timestamp: None };
        if let Some(field) = &names.timestamp {
            let text = field.in_head(head).ok_or_else(|| field.missing())?;
            let text = str::from_utf8(text).map_err(|_| VerifyError::MalformedTimestamp)?;
            self.check_time(text, self.provider.max_age())?;
            screened.timestamp = Some(text);
        }
        if let Some(field) = &names.id {
            match field.in_head(head) {
                Some(id) => screened.id = Some(check_id(id)?),
                None if self.provider.scheme.signs_id() => return Err(field.missing()),
                None => {}
            }
        }
        Ok(screened)
    }

    pub(crate) fn verify(
        &self,
        keys: &Keys,
        head: &Head<'_>,
        screened: &Screened<'_>,
        body: Bytes,
    ) -> Result<Delivery, VerifyError> {
        let &Screened { names, id, timestamp } = screened;
        let message =
            Message { head, signature_header: &names.signature, id, timestamp, body: &body };
        let origin = keys.matching(&message)?;

        let form_type = head.values("content-type").next().filter(|value| is_form(value));
        let form_type = form_type.and_then(|value| str::from_utf8(value).ok());
        let document = || Document::new(form_type, &body);
        if let Some(field) = &self.provider.timestamp
            && let Some(path) = field.body_path()
        {
            let text = document().text_at(path).ok_or_else(|| field.missing())?;
            self.check_time(&text, self.provider.max_age())?;
        }
        let id = match self.provider.id.as_ref().and_then(Field::body_path) {
            Some(path) => {
                let id = document().id_at(path);
                id.map(|id| check_id(id.as_bytes()).map(str::to_owned)).transpose()?
            }
            None => id.map(str::to_owned),
        };
        // Distinct events could share an empty id, and all but the first would be lost.
        let mut id = id.filter(|id| !id.is_empty());
        if let (Some(id), Some(field)) = (&mut id, &self.provider.id_scope)
            && let Some(scope) = field.in_head(head)
        {
            id.extend([":", check_id(scope)?]);
            check_id(id.as_bytes())?;
        }
        // The longer limit is for retries, and with no id nothing would tell a replay from one.
        if let (None, Some(timestamp), true) = (&id, timestamp, self.provider.retries_keep_time) {
            self.check_time(timestamp, self.provider.allowed_skew())?;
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
        Ok(Delivery(Arc::new(Contents {
            origin: origin.clone(),
            id,
            event_type: header_type.map_or_else(OnceLock::new, |name| Some(name.to_owned()).into()),
            headers,
            body,
            attempt: None,
        })))
    }

    #[inline]
    fn check_time(&self, text: &str, max_age: Duration) -> Result<(), VerifyError> {
        self.provider.time_format.check(text, (self.clock)(), max_age, self.provider.allowed_skew())
    }
}

impl Keys {
    /// Prepares the secret that stands at `index` in its list.
    pub(crate) fn add(
        &mut self,
        provider: &Provider,
        tenant: Option<&str>,
        index: usize,
        secret: &Secret,
    ) -> Result<(), ConfigError> {
        let name = secret.name_at(index);
        let key = match secret
            .checked_material(provider)
            .and_then(|material| provider.scheme.key(material))
        {
            Ok(key) => key,
            Err(cause) => return Err(ConfigError::Secret { name, cause }),
        };
        let type_paths = provider.event_type.iter().filter_map(Field::body_path);
        let origin = Origin {
            provider: provider.name.clone(),
            tenant: tenant.map(str::to_owned),
            secret_name: name,
            type_paths: type_paths.map(str::to_owned).collect(),
            data_path: provider.data_path.clone(),
            event_time: provider.event_time.clone(),
        };
        self.0.push((key, Arc::new(origin)));
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn matching(&self, message: &Message<'_>) -> Result<&Arc<Origin>, VerifyError> {
        let mut refusal = VerifyError::MalformedSignature;
        for (key, origin) in &self.0 {
            match key.verify(message) {
                Ok(()) => return Ok(origin),
                // With HMAC and Ed25519 keys side by side, one kind finding no entry says little.
                Err(VerifyError::MalformedSignature) => {}
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }
}

fn check_id(id: &[u8]) -> Result<&str, VerifyError> {
    str::from_utf8(id).ok().filter(|id| id.len() <= MAX_ID_BYTES).ok_or(VerifyError::MalformedId)
}
