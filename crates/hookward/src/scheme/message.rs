use std::{fmt, time::SystemTime};

use crate::{Head, head};

/// The parts of a request that a scheme may sign.
#[non_exhaustive]
pub struct Message<'a> {
    /// The method, path, query and headers.
    pub head: &'a Head<'a>,
    /// The id, if the provider sends it in a header.
    pub id: Option<&'a str>,
    /// The timestamp as it was sent, if the provider sends it in a header.
    pub timestamp: Option<&'a str>,
    /// The raw body. If each event of a batch has its own signature, this is one event.
    pub body: &'a [u8],
    pub(crate) place: &'a SignaturePlace,
    pub(crate) fields: &'a [(&'a str, String)],
    pub(crate) clock: &'a dyn Fn() -> SystemTime,
}

impl Message<'_> {
    /// The signatures that start with `prefix`, with it removed. They are not decoded.
    pub fn signatures(&self, prefix: &str) -> impl Iterator<Item = &[u8]> {
        head::entries(self.signature_values(), prefix)
    }

    /// The whole value of each header or body field that holds signatures.
    pub fn signature_values(&self) -> impl Iterator<Item = &[u8]> {
        let in_body = self.place.body_path().and_then(|path| self.field(path));
        self.place.in_head(self.head).chain(in_body.map(str::as_bytes))
    }

    /// One of the body fields that the scheme [protects](super::Protection::Fields), as text.
    pub fn field(&self, path: &str) -> Option<&str> {
        self.fields.iter().find(|(found, _)| *found == path).map(|(_, text)| &**text)
    }

    /// The current time by the verifier's clock. When signing, it is the time of sending.
    pub fn now(&self) -> SystemTime {
        (self.clock)()
    }
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Message").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Where a request has its signatures.
#[derive(Debug, Clone)]
pub(crate) enum SignaturePlace {
    Header(String),
    /// Every header whose name is this prefix followed by a number.
    Numbered(String),
    Body(String),
}

impl SignaturePlace {
    pub(crate) fn header(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        name.strip_suffix("{n}")
            .map(|start| Self::Numbered(start.into()))
            .unwrap_or(Self::Header(name))
    }

    /// The header that a sender with one key uses.
    pub(crate) fn first_header(&self) -> Option<String> {
        match self {
            Self::Header(name) => Some(name.clone()),
            Self::Numbered(start) => Some(format!("{start}1")),
            Self::Body(_) => None,
        }
    }

    pub(crate) fn body_path(&self) -> Option<&str> {
        if let Self::Body(path) = self { Some(path) } else { None }
    }

    pub(crate) fn is_header(&self, name: &str) -> bool {
        match self {
            Self::Header(wanted) => name.eq_ignore_ascii_case(wanted),
            Self::Numbered(wanted) => {
                name.split_at_checked(wanted.len()).is_some_and(|(start, n)| {
                    start.eq_ignore_ascii_case(wanted) && n.parse::<u8>().is_ok()
                })
            }
            Self::Body(_) => false,
        }
    }

    pub(crate) fn in_head<'a>(&self, head: &Head<'a>) -> impl Iterator<Item = &'a [u8]> {
        head.lines().filter(|(name, _)| self.is_header(name)).map(|(_, value)| value)
    }
}

impl fmt::Display for SignaturePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "the header {name}"),
            Self::Numbered(start) => write!(f, "the header {start}1"),
            Self::Body(path) => write!(f, "the body field {path}"),
        }
    }
}
