use http::{HeaderName, Uri};

use super::{Coverage, Message, Protection, boundaries};
use crate::{Head, VerifyError};

/// Which parts of a request are signed, and the text that joins them.
#[derive(Debug, Clone)]
pub(crate) struct Template {
    parts: Vec<Part>,
    url: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Text(String),
    Id,
    Timestamp,
    Body,
    Method,
    Url,
    Header(String),
    Field(String),
    Unknown(String),
}

impl Template {
    pub(crate) fn new(mut rest: &str) -> Self {
        let mut parts = Vec::new();
        while let Some((text, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            parts.push(Part::Text(text.to_owned()));
            parts.push(match (name, name.split_once(':')) {
                ("id", _) => Part::Id,
                ("timestamp", _) => Part::Timestamp,
                ("body", _) => Part::Body,
                ("method", _) => Part::Method,
                ("url", _) => Part::Url,
                (_, Some(("header", name))) if HeaderName::try_from(name).is_ok() => {
                    Part::Header(name.to_ascii_lowercase())
                }
                (_, Some(("field", path))) if !path.is_empty() => Part::Field(path.to_owned()),
                _ => Part::Unknown(name.to_owned()),
            });
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        parts.retain(|part| *part != Part::Text(String::new()));
        Self { parts, url: None }
    }

    pub(super) fn set_url(&mut self, url: &str) {
        self.url = Some(url.trim().to_owned());
    }

    pub(crate) fn check_parts(&self) -> Result<(), String> {
        let (has_body, has_fields) = (self.parts.contains(&Part::Body), !self.fields().is_empty());
        match self.parts.iter().find(|part| matches!(part, Part::Unknown(_))) {
            Some(Part::Unknown(name)) => {
                Err(format!("the signed content has an unknown part, {{{name}}}"))
            }
            _ if has_body == has_fields => {
                Err("the signed content must include {body} or {field:path} parts, but not both"
                    .into())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check(&self) -> Result<(), String> {
        self.check_parts()?;
        let is_usable = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
        match (self.parts.contains(&Part::Url), &self.url) {
            (true, Some(url)) if url.parse().is_ok_and(is_usable) => Ok(()),
            (true, _) => Err("the public URL must look like https://host/path".into()),
            (false, Some(_)) => Err("a public URL is given, but {url} is not signed".into()),
            (false, None) => Ok(()),
        }
    }

    pub(super) fn coverage(&self) -> Coverage {
        let has = |part| self.parts.contains(&part);
        let headers = self.parts.iter().filter_map(|part| match part {
            Part::Header(name) => Some(name.clone()),
            _ => None,
        });
        let body =
            if has(Part::Body) { Protection::Body } else { Protection::Fields(self.fields()) };
        Coverage {
            id_header: has(Part::Id),
            timestamp_header: has(Part::Timestamp),
            headers: headers.collect(),
            url: has(Part::Url),
            ..Coverage::new(body)
        }
    }

    /// Refuses a message whose signed content could be split into parts in more than one way. See
    /// [`boundaries`].
    pub(super) fn check_boundaries(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let (id, timestamp) =
            (message.id.unwrap_or_default(), message.timestamp.unwrap_or_default());
        let is_unambiguous = match &self.parts[..] {
            [Part::Id, Part::Text(separator), Part::Timestamp, ..] => {
                !boundaries::id_contains_timestamp(id, separator, message.body)
            }
            [Part::Timestamp, Part::Body] => {
                boundaries::timestamp_end_is_unambiguous(timestamp, message.body)
            }
            [Part::Id, Part::Timestamp, Part::Body] => {
                boundaries::json_starts_after(id, message.body)
                    && boundaries::json_starts_after(timestamp, message.body)
            }
            [.., Part::Url, Part::Body] | [.., Part::Url, Part::Body, _] => {
                let [_, from_request @ ..] = self.url_pieces(message.head);
                from_request.iter().all(|text| {
                    text.is_empty() || boundaries::json_starts_after(text, message.body)
                })
            }
            _ => true,
        };
        is_unambiguous.then_some(()).ok_or(VerifyError::Scheme(
            "the boundaries between the signed parts are ambiguous; it may be an altered replay",
        ))
    }

    /// Gives the signed content to `write` in pieces, so that the body is never copied.
    pub(super) fn write(&self, message: &Message<'_>, mut write: impl FnMut(&[u8])) {
        for part in &self.parts {
            match part {
                Part::Text(text) | Part::Unknown(text) => write(text.as_bytes()),
                Part::Id => write(message.id.unwrap_or_default().as_bytes()),
                Part::Timestamp => write(message.timestamp.unwrap_or_default().as_bytes()),
                Part::Body => write(message.body),
                Part::Method => write(message.head.method().as_bytes()),
                Part::Url => {
                    self.url_pieces(message.head).iter().for_each(|text| write(text.as_bytes()));
                }
                Part::Header(name) => write(message.head.values(name).next().unwrap_or_default()),
                Part::Field(path) => write(message.field(path).unwrap_or_default().as_bytes()),
            }
        }
    }

    pub(super) fn joined(&self, message: &Message<'_>) -> Vec<u8> {
        let mut content = Vec::new();
        self.write(message, |piece| content.extend_from_slice(piece));
        content
    }

    /// The configured URL, then the request's path and query if that URL is only an origin.
    fn url_pieces<'a>(&'a self, head: &Head<'a>) -> [&'a str; 4] {
        let url = self.url.as_deref().unwrap_or_default();
        let origin = url.trim_end_matches('/');
        let is_origin = origin.matches(['/', '?']).count() == 2;
        match (head.path(), head.query()) {
            (path, Some(query)) if is_origin => [origin, path, "?", query],
            (path, None) if is_origin && path.len() > 1 => [origin, path, "", ""],
            _ => [url, "", "", ""],
        }
    }

    fn fields(&self) -> Vec<String> {
        let paths = self.parts.iter().filter_map(|part| match part {
            Part::Field(path) => Some(path.clone()),
            _ => None,
        });
        paths.collect()
    }
}
