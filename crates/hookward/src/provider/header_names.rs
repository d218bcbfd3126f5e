//! Some senders have two sets of header names, such as `svix-*` and `webhook-*`.

use super::{Field, Provider};
use crate::scheme::SignaturePlace;

/// A provider's fields, under one of its sets of header names.
pub(crate) struct HeaderNames {
    pub(crate) signature: SignaturePlace,
    pub(crate) timestamp: Option<Field>,
    pub(crate) id: Vec<Field>,
    pub(crate) id_scope: Vec<Field>,
    pub(crate) event_type: Vec<Field>,
    /// For each kept header: the name that it is stored under, and its name in the request.
    pub(crate) kept: Vec<(String, String)>,
}

impl Provider {
    /// The provider's fields under its own header names, then under the alias if it has one.
    pub(crate) fn header_families(&self) -> Vec<HeaderNames> {
        let family = |(prefix, alias): (&str, &str)| {
            let rename = |name: &str| {
                name.strip_prefix(prefix).map_or(name.to_owned(), |rest| format!("{alias}{rest}"))
            };
            let renamed = |field: &Field| {
                let header =
                    field.header_name().and_then(|name| field.with_header_name(rename(name)));
                header.unwrap_or_else(|| field.clone())
            };
            HeaderNames {
                signature: match &self.signature {
                    SignaturePlace::Header(name) => SignaturePlace::Header(rename(name)),
                    SignaturePlace::Numbered(start) => SignaturePlace::Numbered(rename(start)),
                    in_body => in_body.clone(),
                },
                timestamp: self.timestamp.as_ref().map(renamed),
                id: self.id.iter().map(renamed).collect(),
                id_scope: self.id_scope.iter().map(renamed).collect(),
                event_type: self.event_type.iter().map(renamed).collect(),
                kept: self.kept_headers.iter().map(|name| (name.clone(), rename(name))).collect(),
            }
        };
        let alias = self.header_alias.as_ref().map(|(prefix, alias)| (&**prefix, &**alias));
        [("", "")].into_iter().chain(alias).map(family).collect()
    }
}
