use std::fmt;

use serde::Serialize;

/// How much of the body is proved to be the sender's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Protection {
    /// All of it.
    Body,
    /// Only the JSON fields at these dotted paths. Whoever captures a request can alter the rest.
    Fields(Vec<String>),
    /// Only a checksum. Whoever captures a request can make another body that fits it.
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

/// What a valid signature vouches for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// How much of the body.
    pub protects: Protection,
    /// The provider's id header. A request without it is then refused unread.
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
    /// This much of the body, and nothing else.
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
