use std::{borrow::Cow, collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use serde_path_to_error::Track;

use super::{ParseError, variant::Variant};

/// A verified body, as the JSON or form that it holds.
pub(crate) enum Document<'a> {
    Json(Cow<'a, [u8]>),
    Form(&'a [u8]),
}

pub(crate) fn is_form(content_type: &[u8]) -> bool {
    const FORM: &[u8] = b"application/x-www-form-urlencoded";
    content_type.get(..FORM.len()).is_some_and(|start| start.eq_ignore_ascii_case(FORM))
}

pub(crate) fn looks_like_json(body: &[u8]) -> bool {
    matches!(without_bom(body).trim_ascii_start().first(), Some(b'{' | b'['))
}

fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

impl<'a> Document<'a> {
    pub(crate) fn new(content_type: Option<&str>, body: &'a [u8]) -> Self {
        // The content type is unsigned. If it alone decided, a replay could have a string inside
        // signed JSON read as form fields.
        if !content_type.map(str::as_bytes).is_some_and(is_form) || looks_like_json(body) {
            return Self::Json(without_bom(body).into());
        }
        // GitHub and Slack wrap JSON in a form of one field.
        let mut fields = form_urlencoded::parse(body);
        match (fields.next(), fields.next()) {
            (Some((name, json)), None) if name == "payload" => {
                Self::Json(json.into_owned().into_bytes().into())
            }
            _ => Self::Form(body),
        }
    }

    /// The string or number at a dotted path. It reads no further than it must.
    pub(crate) fn text_at(&self, path: &str) -> Option<String> {
        match self {
            Self::Form(form) => form_urlencoded::parse(form)
                .find(|(name, _)| name == path)
                .map(|(_, value)| value.into_owned()),
            Self::Json(json) => {
                let mut found: Option<&RawValue> = None;
                let seek = Seek { path, seed: PhantomData, found: &mut found, read_on: false };
                // Stopping early is an error to serde, so only `found` counts.
                let _ = seek.deserialize(&mut serde_json::Deserializer::from_slice(json));
                let raw = found?.get();
                match raw.as_bytes() {
                    // As written, because a float would round two long ids to one.
                    [b'0'..=b'9' | b'-', ..] => Some(raw.to_owned()),
                    [b'"', text @ .., _] if !text.contains(&b'\\') => {
                        raw.get(1..=text.len()).map(str::to_owned)
                    }
                    _ => serde_json::from_str(raw).ok(),
                }
            }
        }
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, ParseError> {
        self.read_at("", PhantomData)
    }

    pub(super) fn read_variant<E: DeserializeOwned>(
        &self,
        path: &str,
        name: &str,
    ) -> Result<E, ParseError> {
        self.read_at(path, Variant::<E>::new(name))
    }

    pub(crate) fn raw_at(&self, path: &str) -> Result<Box<RawValue>, ParseError> {
        match self {
            Self::Json(_) => self
                .read_at(path, PhantomData::<Option<Box<RawValue>>>)
                .map(Option::unwrap_or_default),
            Self::Form(_) => {
                serde_json::value::to_raw_value(&self.read::<BTreeMap<String, String>>()?)
                    .map_err(|error| ParseError::at(".", error))
            }
        }
    }

    /// A form is flat, so all of it is the data. In JSON, absent data reads as `null`.
    fn read_at<S, T>(&self, path: &str, seed: S) -> Result<T, ParseError>
    where
        S: for<'de> DeserializeSeed<'de, Value = T> + Copy,
    {
        let mut track = Track::new();
        let json = match self {
            Self::Json(json) => {
                simdutf8::basic::from_utf8(json).map_err(|_| ParseError::new("it is not UTF-8"))?
            }
            Self::Form(form) => {
                let form = serde_urlencoded::Deserializer::new(form_urlencoded::parse(form));
                let value =
                    seed.deserialize(serde_path_to_error::Deserializer::new(form, &mut track));
                return value.map_err(|error| ParseError::at(track.path(), error));
            }
        };
        let mut found = None;
        let mut reader = serde_json::Deserializer::from_str(json);
        let read = Seek { path, seed, found: &mut found, read_on: true }.deserialize(&mut reader);
        match (read.and_then(|()| reader.end()), found) {
            (Ok(()), Some(value)) => Ok(value),
            (Ok(()), None) => seed
                .deserialize(serde_json::Value::Null)
                .map_err(|error| ParseError::at(path, error)),
            (Err(error), _) if !error.is_data() => {
                Err(ParseError::new(format!("it is not JSON: {error}")))
            }
            // Tracking the path is slow, so only a body that failed is read again with it.
            (Err(error), _) => {
                let mut reader = serde_json::Deserializer::from_str(json);
                let seek = Seek { path, seed, found: &mut None, read_on: true };
                let _ = seek
                    .deserialize(serde_path_to_error::Deserializer::new(&mut reader, &mut track));
                Err(ParseError::at(track.path(), error))
            }
        }
    }
}

/// Walks down a dotted path, and gives what is there to `seed`.
struct Seek<'a, S, T> {
    path: &'a str,
    seed: S,
    found: &'a mut Option<T>,
    read_on: bool,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct MapKey<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de, S: DeserializeSeed<'de, Value = T> + Copy, T> DeserializeSeed<'de> for Seek<'_, S, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(self.seed.deserialize(deserializer)?);
            Ok(())
        } else {
            deserializer.deserialize_map(self)
        }
    }
}

impl<'de, S: DeserializeSeed<'de, Value = T> + Copy, T> Visitor<'de> for Seek<'_, S, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { path, seed, found, read_on } = self;
        let (wanted, path) = path.split_once('.').unwrap_or((path, ""));
        while let Some(MapKey(key)) = map.next_key()? {
            if key == wanted && found.is_none() {
                map.next_value_seed(Seek { path, seed, found: &mut *found, read_on })?;
                if !read_on {
                    break;
                }
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
