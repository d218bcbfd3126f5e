use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::{FromDelivery, ParseError, event::Document};

/// One request that passed verification. Cloning it is cheap.
#[derive(Clone)]
pub struct Delivery(pub(crate) Arc<Contents>);

pub(crate) struct Contents {
    pub(crate) origin: Arc<Origin>,
    pub(crate) id: Option<String>,
    /// Found on first use where it is in the body, so that verifying alone never parses.
    pub(crate) event_type: OnceLock<Option<String>>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Bytes,
}

/// What all deliveries that matched one secret have in common.
pub(crate) struct Origin {
    pub(crate) provider: String,
    pub(crate) tenant: Option<String>,
    pub(crate) secret_name: String,
    pub(crate) type_paths: Vec<String>,
    pub(crate) data_path: String,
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
            let document = self.document();
            self.0.origin.type_paths.iter().find_map(|path| document.text_at(path))
        };
        self.0.event_type.get_or_init(find).as_deref()
    }

    /// The tenant that the receiver's secret lookup named.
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

    /// The body, exactly as it was verified.
    pub fn body(&self) -> &Bytes {
        &self.0.body
    }

    /// Reads the event. See [`FromDelivery`] for the types that can be read.
    pub fn parse<E: FromDelivery>(&self) -> Result<E, ParseError> {
        E::from_delivery(self)
    }

    /// Reads one field of the body, by its dotted path or its name in a form. `None` if it is
    /// absent or null, or empty in a form.
    ///
    /// ```
    /// # use hookward::{Delivery, ParseError};
    /// fn connected_account(stripe: &Delivery) -> Result<Option<String>, ParseError> {
    ///     stripe.field("account")
    /// }
    /// ```
    pub fn field<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ParseError> {
        self.document().field(path)
    }

    /// Whether the type is at this path in the body and nowhere else, and was not looked for yet.
    pub(crate) fn has_unread_type_at(&self, path: &str) -> bool {
        self.0.event_type.get().is_none() && self.0.origin.type_paths == [path]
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
