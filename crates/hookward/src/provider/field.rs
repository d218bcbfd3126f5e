use std::fmt;

use crate::{Head, VerifyError};

/// Where a request carries its id, type or timestamp.
#[derive(Debug, Clone)]
pub struct Field(pub(crate) Place);

#[derive(Debug, Clone)]
pub(crate) enum Place {
    /// An empty prefix stands for the header's whole value.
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

    /// What follows `prefix` in a header that is a list, such as `t=` in `t=1,v1=ab`.
    pub fn header_entry(name: &str, prefix: &str) -> Self {
        Self(Place::Header { name: name.to_ascii_lowercase(), prefix: prefix.to_owned() })
    }

    /// A JSON string or number at a dotted path, such as `event.type` or `entry.0.id`, or a form field.
    pub fn body(path: &str) -> Self {
        Self(Place::Body(path.to_owned()))
    }

    pub(crate) fn body_path(&self) -> Option<&str> {
        match &self.0 {
            Place::Body(path) => Some(path),
            Place::Header { .. } => None,
        }
    }

    pub(crate) fn header_name(&self) -> Option<&str> {
        match &self.0 {
            Place::Header { name, .. } => Some(name),
            Place::Body(_) => None,
        }
    }

    pub(super) fn is_whole_header(&self) -> bool {
        matches!(&self.0, Place::Header { prefix, .. } if prefix.is_empty())
    }

    pub(super) fn with_header_name(&self, name: String) -> Option<Self> {
        match &self.0 {
            Place::Header { prefix, .. } => {
                Some(Self(Place::Header { name, prefix: prefix.clone() }))
            }
            Place::Body(_) => None,
        }
    }

    #[inline]
    pub(crate) fn in_head<'a>(&self, head: &Head<'a>) -> Option<&'a [u8]> {
        match &self.0 {
            Place::Header { name, prefix } if prefix.is_empty() => head.values(name).next(),
            Place::Header { name, prefix } => head.entries(name, prefix).next(),
            Place::Body(_) => None,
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
