//! Reads a request body as JSON or as a form. It knows nothing of providers or deliveries.

mod document;
mod error;
mod form;
mod last_member;
mod seek;
pub(crate) mod strict;
mod surrogates;
mod variant;

#[cfg(any(feature = "sha1", feature = "testing"))]
pub(crate) use document::looks_like_json;
pub(crate) use document::{Document, is_form};
pub use error::ParseError;
#[cfg(feature = "sha1")]
pub(crate) use form::group_fields;
pub(crate) use variant::variant_names;
