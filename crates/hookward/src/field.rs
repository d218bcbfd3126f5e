use std::fmt;

use http::HeaderName;
use serde::{Deserialize, Serialize};

use crate::{ConfigError, Head, VerifyError, head};

/// The location of a value in a request, such as its id, event type or timestamp.
///
/// It is serialized as a string: `header:name`, `header:name:prefix` or `body:path`.
///
/// ```
/// use hookward::provider::{Field, Provider};
/// use hookward::{Verifier, testing::Sender};
///
/// let provider = Provider::github().id(Field::body("orders.0.id"));
/// let sender = Sender::random(provider.clone());
/// let signed = sender.request(r#"{"orders":[{"id":42}]}"#).sign();
///
/// let verifier = Verifier::new(provider, [sender.secret()])?;
/// assert_eq!(verifier.verify(&signed.headers, signed.body)?.id(), Some("42"));
/// assert_eq!(String::from(Field::header("X-Request-Id")), "header:x-request-id");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Field(pub(crate) Place);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    /// An empty prefix selects the header's whole value.
    Header {
        name: String,
        prefix: String,
    },
    Body(String),
}

impl Field {
    /// A whole header.
    pub fn header(name: &str) -> Self {
        Self::header_entry(name, "")
    }

    /// The value after `prefix` in a header that holds a list. In `t=1,v1=ab`, the prefix `t=`
    /// selects `1`.
    pub fn header_entry(name: &str, prefix: &str) -> Self {
        Self(Place::Header { name: name.to_ascii_lowercase(), prefix: prefix.to_owned() })
    }

    /// A JSON string or number at a dotted path, such as `event.type` or `entry.0.id`, or a form field.
    pub fn body(path: &str) -> Self {
        Self(Place::Body(path.to_owned()))
    }

    /// Its path, if it is in the body.
    pub fn body_path(&self) -> Option<&str> {
        match &self.0 {
            Place::Body(path) => Some(path),
            Place::Header { .. } => None,
        }
    }

    /// Its header's name in lower case, if it is in a header.
    pub fn header_name(&self) -> Option<&str> {
        match &self.0 {
            Place::Header { name, .. } => Some(name),
            Place::Body(_) => None,
        }
    }

    pub(crate) fn is_whole_header(&self) -> bool {
        matches!(&self.0, Place::Header { prefix, .. } if prefix.is_empty())
    }

    pub(crate) fn with_header_name(&self, name: String) -> Option<Self> {
        match &self.0 {
            Place::Header { prefix, .. } => {
                Some(Self(Place::Header { name, prefix: prefix.clone() }))
            }
            Place::Body(_) => None,
        }
    }

    pub(crate) fn in_head<'a>(&self, head: &Head<'a>) -> Option<&'a [u8]> {
        match &self.0 {
            Place::Header { name, prefix } if prefix.is_empty() => head.values(name).next(),
            Place::Header { name, prefix } => head::entries(head.values(name), prefix).next(),
            Place::Body(_) => None,
        }
    }

    /// Whether the header name or the path is syntactically valid.
    pub(crate) fn is_well_formed(&self) -> bool {
        match &self.0 {
            Place::Header { name, .. } => HeaderName::try_from(name).is_ok(),
            Place::Body(path) => !path.split('.').any(|step| matches!(step, "" | "*")),
        }
    }

    pub(crate) fn missing(&self) -> VerifyError {
        VerifyError::Missing(self.to_string())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Header { name, prefix } if prefix.is_empty() => write!(f, "the header {name}"),
            Place::Header { name, prefix } => write!(f, "`{prefix}` in the header {name}"),
            Place::Body(path) => write!(f, "the body field {path}"),
        }
    }
}

impl TryFrom<String> for Field {
    type Error = ConfigError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let field = match text.split_once(':') {
            Some(("body", path)) => Some(Self::body(path.trim())),
            Some(("header", rest)) => {
                let (name, prefix) = rest.split_once(':').unwrap_or((rest, ""));
                Some(Self::header_entry(name.trim(), prefix.trim()))
            }
            _ => None,
        };
        let advice = "write header:NAME, header:NAME:PREFIX or body:PATH, with no `*`: \
            in a batch, paths are relative to each event";
        field.filter(Self::is_well_formed).ok_or_else(|| ConfigError::Setting(advice.into()))
    }
}

impl From<Field> for String {
    fn from(field: Field) -> Self {
        match field.0 {
            Place::Header { name, prefix } if prefix.is_empty() => format!("header:{name}"),
            Place::Header { name, prefix } => format!("header:{name}:{prefix}"),
            Place::Body(path) => format!("body:{path}"),
        }
    }
}
