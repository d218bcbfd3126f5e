//! Reads a request body as JSON or as a form. It knows nothing of providers or deliveries.

mod error;
mod form;
mod last_member;
mod read;
mod seek;
pub(crate) mod strict;
mod surrogates;
mod variant;

pub use error::ParseError;
#[cfg(feature = "sha1")]
pub(crate) use form::group_fields;
#[cfg(any(feature = "sha1", feature = "testing"))]
pub(crate) use read::looks_like_json;
pub(crate) use read::{Document, is_form};
pub(crate) use variant::variant_names;
