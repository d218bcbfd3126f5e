mod parse;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
pub use parse::FromDelivery;
use serde::de::DeserializeOwned;

use crate::{Attempt, ParseError, document::Document, field::Field, time::TimeFormat};

/// One request that passed verification, or one event of such a request's batch.
///
/// Only verification creates one, so holding it proves that the check ran. Cloning it is cheap.
///
/// ```
/// use hookward::{Provider, Verifier, testing::Sender};
///
/// let stripe = Sender::random(Provider::stripe());
/// let signed = stripe.request(r#"{"id":"evt_1","account":"acct_7","type":"invoice.paid"}"#).sign();
/// let delivery = Verifier::new(Provider::stripe(), [stripe.secret()])?.verify(&signed.headers, signed.body)?;
///
/// assert_eq!((delivery.id(), delivery.event_type()), (Some("evt_1"), Some("invoice.paid")));
/// assert_eq!(delivery.field::<String>("account")?.as_deref(), Some("acct_7"));
/// # Ok::<(), hookward::BoxError>(())
/// ```
#[derive(Clone)]
pub struct Delivery(pub(crate) Arc<Contents>);

pub(crate) struct Contents {
    pub(crate) origin: Arc<Origin>,
    pub(crate) id: Option<String>,
    /// A type in the body is read on first use, so that verification does not pay for it.
    pub(crate) event_type: OnceLock<Option<String>>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
    pub(crate) attempt: Option<Attempt>,
}

/// Computes an event's type, for a provider that has it in no single field.
pub(crate) type TypeRule = fn(&Delivery) -> Option<String>;

/// The provider, tenant and secret, shared by all deliveries that matched that secret.
pub(crate) struct Origin {
    pub(crate) provider: String,
    pub(crate) tenant: Option<String>,
    pub(crate) secret_name: String,
    pub(crate) type_paths: Vec<String>,
    pub(crate) type_rule: Option<TypeRule>,
    pub(crate) data_path: String,
    #[cfg_attr(not(feature = "inbox"), expect(dead_code))]
    pub(crate) event_time: Option<(Field, TimeFormat)>,
}

impl Delivery {
    /// The provider's name, such as `doquill`.
    pub fn provider(&self) -> &str {
        &self.0.origin.provider
    }

    /// The id that repeats of this delivery share, if the provider sent one. It is opaque text.
    pub fn id(&self) -> Option<&str> {
        self.0.id.as_deref()
    }

    /// The event's type, if the provider says where it is and it is there.
    pub fn event_type(&self) -> Option<&str> {
        let find = || {
            let (Origin { type_rule, type_paths, .. }, document) =
                (&*self.0.origin, self.document());
            let from_rule = type_rule.and_then(|rule| rule(self));
            from_rule.or_else(|| type_paths.iter().find_map(|path| document.text_at(path)))
        };
        self.0.event_type.get_or_init(find).as_deref()
    }

    /// The tenant that the receiver's secret lookup returned.
    pub fn tenant(&self) -> Option<&str> {
        self.0.origin.tenant.as_deref()
    }

    /// The [name](crate::Secret::named) of the secret that matched.
    pub fn secret_name(&self) -> &str {
        &self.0.origin.secret_name
    }

    /// One of the headers that the provider [keeps](crate::Provider::keep_headers).
    /// The signature does not cover them.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.headers.iter().find(|(kept, _)| kept.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// The body, exactly as it was verified. For an event of a batch, that event's part of it.
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// The attempt that a worker is making. `None` in an inline handler.
    pub fn attempt(&self) -> Option<Attempt> {
        self.0.attempt
    }

    /// Whether a newer event with the same order key was handled already, so that this one would
    /// overwrite newer state. It is false in an inline handler, and without `Inbox::order_by`.
    pub fn is_superseded(&self) -> bool {
        self.0.attempt.is_some_and(|attempt| attempt.is_superseded)
    }

    /// Reads the event. See [`FromDelivery`] for the types that can be read.
    pub fn parse<E: FromDelivery>(&self) -> Result<E, ParseError> {
        E::from_delivery(self)
    }

    /// Reads one field of the body, by its dotted path or its name in a form. `None` if it is
    /// absent or null, or empty in a form.
    pub fn field<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ParseError> {
        self.document().field(path)
    }

    /// When the event happened, as the time since 1970.
    #[cfg(feature = "inbox")]
    pub(crate) fn event_time(&self) -> Option<std::time::Duration> {
        let (field, format) = self.0.origin.event_time.as_ref()?;
        let text = match field.body_path() {
            Some(path) => self.document().text_at(path)?,
            None => self.header(field.header_name()?)?.to_owned(),
        };
        // Mailgun's seconds have a fraction, and Stripe's thin events have a date.
        let fraction = || std::time::Duration::try_from_secs_f64(text.parse().ok()?).ok();
        (format.since_1970(&text))
            .or_else(|| fraction().filter(|_| *format == TimeFormat::Seconds))
            .or_else(|| TimeFormat::Rfc3339.since_1970(&text))
    }

    pub(crate) fn document(&self) -> Document<'_> {
        Document::new(self.header("content-type"), self.body())
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("provider", &self.provider())
            .field("tenant", &self.tenant())
            .field("id", &self.id())
            .finish_non_exhaustive()
    }
}
