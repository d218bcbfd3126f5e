//! The variants of a URL that Twilio may have signed. Its back ends normalize URLs differently, so
//! its own SDKs also try several.

use std::iter;

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Head, document::group_fields};

/// What the WHATWG URL standard escapes in a path, and in a query.
const PATH: &AsciiSet = &QUERY.remove(b'\'').add(b'^').add(b'`').add(b'{').add(b'}');
const QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'\'').add(b'<').add(b'>');
/// What JavaScript's `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'!')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone)]
pub(super) struct PublicUrl {
    url: Uri,
    /// Each variant of the scheme and authority. It is empty if the URL is invalid.
    origins: Vec<String>,
}

impl PublicUrl {
    pub(super) fn new(text: &str) -> Self {
        let url = text.trim().parse::<Uri>().unwrap_or_default();
        Self { origins: origins(&url).unwrap_or_default(), url }
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.origins.is_empty()
    }

    pub(super) fn configured_query(&self) -> Option<&str> {
        self.url.query()
    }

    pub(super) fn query<'a>(&'a self, head: &Head<'a>) -> Option<&'a str> {
        head.query().or(self.url.query())
    }

    /// The usual variant comes first, and the others are computed lazily.
    pub(super) fn variants<'a>(&'a self, head: &Head<'a>) -> impl Iterator<Item = String> {
        let path = match (self.url.path(), head.path()) {
            ("/", requested) if !requested.is_empty() => requested,
            (configured, _) => configured,
        };
        let query = self.query(head);
        let others = iter::once_with(move || other_targets(path, query)).flatten();
        iter::once(target(path, query))
            .chain(others)
            .flat_map(|target| self.origins.iter().map(move |origin| format!("{origin}{target}")))
    }
}

/// Every combination of: without and with the credentials; the host as written and in lower case;
/// and with and without a port.
fn origins(url: &Uri) -> Option<Vec<String>> {
    let (scheme, authority) = (url.scheme_str()?, url.authority()?);
    let default_port = match scheme {
        "https" => ":443",
        "http" => ":80",
        _ => return None,
    };
    let credentials = authority.as_str().rfind('@').map_or("", |at| &authority.as_str()[..=at]);
    let ports = match authority.port() {
        Some(port) => [format!(":{port}"), String::new()],
        None => [String::new(), default_port.to_owned()],
    };
    let mut origins = Vec::new();
    for credentials in ["", credentials] {
        for host in [authority.host(), &authority.host().to_ascii_lowercase()] {
            origins
                .extend(ports.iter().map(|port| format!("{scheme}://{credentials}{host}{port}")));
        }
    }
    Some(distinct(origins))
}

/// Other variants of the path and query: without the root `/`, escaped as a WHATWG URL parser
/// would, and with the query decoded and re-encoded.
fn other_targets(path: &str, query: Option<&str>) -> Vec<String> {
    let parsed_path = utf8_percent_encode(path, PATH).to_string();
    let parsed_query = query.map(|query| utf8_percent_encode(query, QUERY).to_string());
    let targets = vec![
        target(path, query),
        target(if path == "/" { "" } else { path }, query),
        target(&parsed_path, parsed_query.as_deref()),
        target(&parsed_path, query.map(reencode).as_deref()),
    ];
    distinct(targets).split_off(1)
}

fn reencode(query: &str) -> String {
    let mut pairs = Vec::new();
    for (name, values) in group_fields(query.as_bytes()) {
        let name = utf8_percent_encode(&name, COMPONENT);
        pairs.extend(
            values.iter().map(|value| format!("{name}={}", utf8_percent_encode(value, COMPONENT))),
        );
    }
    pairs.join("&")
}

fn target(path: &str, query: Option<&str>) -> String {
    query.map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"))
}

/// Removes duplicates, keeping the order, because each variant costs an HMAC over the whole form.
fn distinct(variants: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for variant in variants {
        if !kept.contains(&variant) {
            kept.push(variant);
        }
    }
    kept
}
