use super::Message;
use serde::de::IgnoredAny;

use crate::{Provider, VerifyError, provider::Field};

/// Which parts of a request are signed, and the text that joins them.
#[derive(Debug, Clone)]
pub(super) struct Template(Vec<Part>);

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Text(String),
    Id,
    Timestamp,
    Body,
    Header(String),
    Unknown(String),
}

impl Template {
    pub(super) fn new(mut rest: &str) -> Self {
        let mut parts = Vec::new();
        while let Some((text, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            parts.push(Part::Text(text.to_owned()));
            parts.push(match (name, name.strip_prefix("header:")) {
                ("id", _) => Part::Id,
                ("timestamp", _) => Part::Timestamp,
                ("body", _) => Part::Body,
                (_, Some(header)) => Part::Header(header.to_owned()),
                _ => Part::Unknown(name.to_owned()),
            });
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        parts.retain(|part| *part != Part::Text(String::new()));
        Self(parts)
    }

    pub(super) fn check(&self, provider: &Provider) -> Result<(), String> {
        let in_header =
            |field: &Option<Field>| field.as_ref().and_then(Field::header_name).is_some();
        for part in &self.0 {
            match part {
                Part::Unknown(name) => {
                    return Err(format!("the signed content has an unknown part, {{{name}}}"));
                }
                Part::Id if !in_header(&provider.id) => {
                    return Err("{id} is signed, but no header is named for it".into());
                }
                Part::Timestamp if !in_header(&provider.timestamp) => {
                    return Err("{timestamp} is signed, but no header is named for it".into());
                }
                _ => {}
            }
        }
        if in_header(&provider.timestamp) && !self.0.contains(&Part::Timestamp) {
            return Err("the timestamp header is not signed, so it would stop no replay".into());
        }
        if self.0.contains(&Part::Body) {
            Ok(())
        } else {
            Err("the signed content must include {body}".into())
        }
    }

    /// Refuses a message that may be an authentic one cut at other places. The same bytes would be
    /// signed, but the id would be new and the body would be text from inside the old one.
    #[inline]
    pub(super) fn check_cuts(&self, message: &Message<'_>) -> Result<(), VerifyError> {
        let is_recut = match &self.0[..] {
            // Such an id has swallowed the old timestamp. What is left of the body is never JSON.
            [Part::Id, Part::Text(joint), Part::Timestamp, ..] => {
                let id = message.id.unwrap_or_default();
                let is_timestamp = |part: &str| part.len() >= 10 && is_number(part);
                joint
                    .bytes()
                    .next()
                    .is_some_and(|first| memchr::memchr(first, id.as_bytes()).is_some())
                    && id.split(joint).skip(1).any(is_timestamp)
                    && serde_json::from_slice::<IgnoredAny>(message.body).is_err()
            }
            [Part::Timestamp, Part::Body] => {
                !has_one_boundary(message.timestamp.unwrap_or_default(), message.body)
            }
            _ => false,
        };
        if is_recut {
            Err(VerifyError::Scheme(
                "the boundaries between the signed parts are ambiguous, as in a replay",
            ))
        } else {
            Ok(())
        }
    }

    pub(super) fn has_id(&self) -> bool {
        self.0.contains(&Part::Id)
    }

    /// The signed content in pieces, so that the body is never copied.
    pub(super) fn pieces<'a>(&'a self, message: &'a Message<'a>) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().map(|part| match part {
            Part::Text(text) | Part::Unknown(text) => text.as_bytes(),
            Part::Id => message.id.unwrap_or_default().as_bytes(),
            Part::Timestamp => message.timestamp.unwrap_or_default().as_bytes(),
            Part::Body => message.body,
            Part::Header(name) => message.head.values(name).next().unwrap_or_default(),
        })
    }
}

/// Whether a timestamp and a body, signed with nothing between them, can be split only here.
fn has_one_boundary(timestamp: &str, body: &[u8]) -> bool {
    if is_number(timestamp) {
        return !body.first().is_some_and(u8::is_ascii_digit);
    }
    let starts_json = matches!(body.first(), Some(b'{' | b'[')) && !timestamp.contains(['{', '[']);
    // The parser also takes `+01`, which would leave `:00` to the body.
    let has_whole_offset =
        matches!(timestamp.as_bytes(), [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
    starts_json || (has_whole_offset && timestamp.parse::<jiff::Timestamp>().is_ok())
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
