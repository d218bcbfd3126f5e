//! Reads JSON that is not verified yet, or that is signed only in part.
//!
//! Parsers disagree on which value of a duplicate key counts, so one value could be verified and
//! the other handled. Here a duplicate key on a requested path is an error. Time is linear in the
//! input, and other values are skipped without being allocated.

use std::fmt;

use serde::{
    Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::seek::MapKey;
use crate::VerifyError;

/// The most events that one request may hold.
const MAX_EVENTS: usize = 10_000;

/// Each path that is present, with its string, number or boolean as text.
pub(crate) fn texts<'p>(
    json: &[u8],
    paths: &'p [String],
) -> Result<Vec<(&'p str, String)>, VerifyError> {
    let wanted: Vec<_> = paths.iter().map(|path| (&**path, &**path)).collect();
    let mut found = Vec::new();
    find(utf8(json)?, &wanted, &mut found).map_err(|_| VerifyError::MalformedBody)?;
    let text = |raw: &str| match raw.as_bytes() {
        [b'"' | b'{' | b'[', ..] => serde_json::from_str(raw).ok(),
        _ => Some(raw.to_owned()),
    };
    let texts = found.into_iter().map(|(path, raw)| Some((path, text(raw)?)));
    texts.collect::<Option<_>>().ok_or(VerifyError::MalformedBody)
}

/// The events at a path such as `entry.*`, as slices of `json`. `None` if there is no such array.
pub(crate) fn events<'a>(json: &'a [u8], path: &str) -> Result<Option<Vec<&'a [u8]>>, VerifyError> {
    let (to_array, in_item) = path.split_once('*').unwrap_or((path, ""));
    let Some(array) = at(utf8(json)?, to_array)? else { return Ok(None) };
    let (mut items, mut reader) = (Vec::new(), serde_json::Deserializer::from_str(array));
    let read = reader.deserialize_seq(Items(&mut items)).and_then(|()| reader.end());
    if items.len() > MAX_EVENTS {
        return Err(VerifyError::TooManyEvents(MAX_EVENTS));
    }
    read.map_err(|_| VerifyError::MalformedBody)?;
    let event = |item| Ok(Some(at(item, in_item)?.unwrap_or(item).as_bytes()));
    items.into_iter().map(event).collect()
}

fn utf8(json: &[u8]) -> Result<&str, VerifyError> {
    let text = simdutf8::basic::from_utf8(json).map_err(|_| VerifyError::MalformedBody)?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(text))
}

fn at<'a>(json: &'a str, path: &str) -> Result<Option<&'a str>, VerifyError> {
    let (path, mut found) = (path.trim_matches('.'), Vec::new());
    if path.is_empty() {
        return Ok(Some(json));
    }
    find(json, &[(path, path)], &mut found).map_err(|_| VerifyError::MalformedBody)?;
    Ok(found.pop().map(|(_, raw)| raw))
}

/// Each item of `wanted` is a full path and the part of it that remains at this depth.
fn find<'p, 'a>(
    json: &'a str,
    wanted: &[(&'p str, &'p str)],
    found: &mut Vec<(&'p str, &'a str)>,
) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Members { wanted, found })?;
    reader.end()
}

struct Members<'v, 'p, 'a> {
    wanted: &'v [(&'p str, &'p str)],
    found: &'v mut Vec<(&'p str, &'a str)>,
}

impl<'a> Visitor<'a> for Members<'_, '_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = Vec::new();
        while let Some(MapKey(key)) = map.next_key()? {
            let matching = self.wanted.iter().filter_map(|&(path, left)| {
                let (first, rest) = left.split_once('.').unwrap_or((left, ""));
                (first == key).then_some((path, rest))
            });
            let (here, deeper): (Vec<_>, Vec<_>) = matching.partition(|(_, rest)| rest.is_empty());
            if here.is_empty() && deeper.is_empty() {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            if seen.contains(&key) {
                return Err(A::Error::custom("a key is repeated"));
            }
            seen.push(key);
            let Some(raw) = map.next_value::<Option<&RawValue>>()? else { continue };
            self.found.extend(here.iter().map(|&(path, _)| (path, raw.get())));
            if !deeper.is_empty() {
                find(raw.get(), &deeper, self.found).map_err(A::Error::custom)?;
            }
        }
        Ok(())
    }
}

/// Collects an array's items, stopping at one more than `MAX_EVENTS`.
struct Items<'v, 'a>(&'v mut Vec<&'a str>);

impl<'a> Visitor<'a> for Items<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        while self.0.len() <= MAX_EVENTS
            && let Some(item) = items.next_element::<&RawValue>()?
        {
            self.0.push(item.get());
        }
        Ok(())
    }
}
