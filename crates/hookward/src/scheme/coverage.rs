use std::fmt;

use serde::Serialize;

/// How much of the body the signature covers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Protection {
    /// All of it.
    Body,
    /// Only the JSON fields at these dotted paths. Whoever captures a request can alter the rest.
    Fields(Vec<String>),
    /// Only a checksum. Whoever captures a request can craft another body with the same checksum.
    Checksum,
    /// None of it. Whoever captures a request can send any body.
    SenderOnly,
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Body => f.write_str("the body"),
            Self::Fields(paths) => write!(f, "{} fields", paths.len()),
            Self::Checksum => f.write_str("a checksum"),
            Self::SenderOnly => f.write_str("the sender only"),
        }
    }
}

/// Which parts of a request a signature covers.
///
/// ```
/// use hookward::scheme::{Coverage, Hmac, Protection, Scheme};
///
/// let mut expected = Coverage::new(Protection::Fields(vec!["order.id".into()]));
/// expected.headers.push("acme-topic".into());
/// assert_eq!(Hmac::sha256("{header:Acme-Topic}:{field:order.id}").coverage(), expected);
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// How much of the body.
    pub protects: Protection,
    /// The provider's id header. If it is covered, a request without it is refused before the body
    /// is read.
    pub id_header: bool,
    /// The provider's timestamp header.
    pub timestamp_header: bool,
    /// Other headers, by their names in lower case.
    pub headers: Vec<String>,
    /// The public URL.
    pub url: bool,
    /// An expiry time, which the scheme checks by itself.
    pub expiry: bool,
}

impl Coverage {
    /// A signature that covers this much of the body, and nothing else.
    pub fn new(protects: Protection) -> Self {
        Self {
            protects,
            id_header: false,
            timestamp_header: false,
            headers: Vec::new(),
            url: false,
            expiry: false,
        }
    }
}
