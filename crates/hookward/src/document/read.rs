use std::{borrow::Cow, marker::PhantomData};

use serde::de::{DeserializeOwned, DeserializeSeed};
use serde_json::{Value, value::RawValue};
use serde_path_to_error::Track;

use super::{
    ParseError,
    form::{Form, Values, group_fields},
    last_member::last_string_member,
    seek::Seek,
    surrogates,
    variant::Variant,
};

/// A request body, classified as JSON or as a form.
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
        // The content type is not signed. If it alone chose the format, an attacker could replay
        // signed JSON as a form, and have a string inside it parsed as form fields.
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

    /// The string or number at a dotted path. It stops reading as soon as it has the value, so for
    /// malformed JSON or a duplicate key it is unspecified which value it returns.
    pub(crate) fn text_at(&self, path: &str) -> Option<String> {
        if let Self::Json(json) = self
            && let Some(text) = last_string_member(json, path)
        {
            return Some(text.to_owned());
        }
        let find = |document: &Self| document.scalar_at(path, as_text);
        find(self).or_else(|| find(&self.repaired()?))
    }

    /// The string or number at a dotted path, for use as an id.
    pub(crate) fn id_at(&self, path: &str) -> Option<String> {
        self.unaltered_at(path, as_text)
    }

    /// Like `id_at`, for a part that only narrows an id, and so may also be a boolean.
    pub(crate) fn id_scope_at(&self, path: &str) -> Option<String> {
        self.unaltered_at(path, |raw| match raw {
            "true" | "false" => Some(raw.to_owned()),
            _ => as_text(raw),
        })
    }

    pub(crate) fn read<T: DeserializeOwned>(&self) -> Result<T, ParseError> {
        self.read_whole(PhantomData)
    }

    /// What is at a dotted path, or in a form's field. `None` if it is absent or null.
    pub(crate) fn field<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ParseError> {
        self.read_at(path, PhantomData::<Option<T>>).map(Option::flatten)
    }

    /// Reads the event's data, which is the whole body if there is nothing at `data_path`.
    pub(crate) fn read_variant<E: DeserializeOwned>(
        &self,
        data_path: &str,
        name: &str,
    ) -> Result<E, ParseError> {
        let variant = Variant::<E>::new(name);
        if let Self::Json(_) = self
            && let Some(event) = self.read_at(data_path, variant)?
        {
            return Ok(event);
        }
        // For a variant that holds an `Option`, missing data reads as `None`.
        self.read_whole(variant).or_else(|error| match self {
            Self::Json(_) => variant.deserialize(Value::Null).map_err(|_| error),
            Self::Form(_) => Err(error),
        })
    }

    /// The event's data as unparsed JSON, or the whole body if there is nothing at `data_path`.
    pub(crate) fn raw_data(&self, data_path: &str) -> Result<Box<RawValue>, ParseError> {
        if let Self::Form(_) = self {
            return serde_json::value::to_raw_value(&self.read::<Value>()?)
                .map_err(|error| ParseError::at(".", error));
        }
        // Raw JSON is not decoded, so an unpaired surrogate would raise no error: repair it up front.
        let repaired = self.repaired();
        let document = repaired.as_ref().unwrap_or(self);
        document.read_at(data_path, PhantomData)?.map_or_else(|| document.read(), Ok)
    }

    /// A copy with unpaired surrogates replaced, or `None` if there are none.
    fn repaired(&self) -> Option<Self> {
        match self {
            Self::Json(json) => Some(Self::Json(surrogates::replace_unpaired(json)?.into())),
            Self::Form(_) => None,
        }
    }

    /// Never returns text with a repaired surrogate, because two different ids could become equal.
    fn unaltered_at(&self, path: &str, decode: Decode) -> Option<String> {
        let is_unaltered = |id: &String| !id.contains(char::REPLACEMENT_CHARACTER);
        (self.scalar_at(path, decode))
            .or_else(|| self.repaired()?.scalar_at(path, decode).filter(is_unaltered))
    }

    fn scalar_at(&self, path: &str, decode: Decode) -> Option<String> {
        match self {
            Self::Form(form) => form_urlencoded::parse(form)
                .find(|(name, _)| name == path)
                .map(|(_, value)| value.into_owned()),
            Self::Json(json) => {
                let mut found: Option<&RawValue> = None;
                let seek = Seek { path, seed: PhantomData, found: &mut found, read_on: false };
                // serde_json reports an early stop as an error, so only `found` counts.
                let _ = seek.deserialize(&mut serde_json::Deserializer::from_slice(json));
                decode(found?.get())
            }
        }
    }

    fn read_whole<T>(&self, seed: impl Seed<T>) -> Result<T, ParseError> {
        self.read_at("", seed)?.ok_or_else(|| ParseError::new("it is empty"))
    }

    /// `None` if there is nothing at `path`. The empty path is the whole body.
    fn read_at<T>(&self, path: &str, seed: impl Seed<T>) -> Result<Option<T>, ParseError> {
        match self {
            Self::Form(form) => read_form(form, path, seed),
            // Unpaired surrogates are rare, so they are looked for only after a parse has failed.
            Self::Json(json) => read_json(json, path, seed).or_else(|error| {
                let repaired = surrogates::replace_unpaired(json).ok_or(error)?;
                read_json(&repaired, path, seed)
            }),
        }
    }
}

/// Turns a raw JSON value into text, if it is of an accepted kind.
type Decode = fn(&str) -> Option<String>;

fn as_text(raw: &str) -> Option<String> {
    match raw.as_bytes() {
        // Numbers keep their digits: parsing as a float could round two long ids to the same value.
        [b'0'..=b'9' | b'-', ..] => Some(raw.to_owned()),
        _ => serde_json::from_str(raw).ok(),
    }
}

/// A reusable `DeserializeSeed` whose output does not borrow from the input.
trait Seed<T>: for<'de> DeserializeSeed<'de, Value = T> + Copy {}

impl<S: for<'de> DeserializeSeed<'de, Value = T> + Copy, T> Seed<T> for S {}

fn read_form<T>(form: &[u8], name: &str, seed: impl Seed<T>) -> Result<Option<T>, ParseError> {
    if name.is_empty() {
        let mut track = Track::new();
        let value =
            seed.deserialize(serde_path_to_error::Deserializer::new(Form(form), &mut track));
        return value.map(Some).map_err(|error| ParseError::at(track.path(), error));
    }
    let field = group_fields(form).into_iter().find(|(field, _)| field == name);
    let value = field.map(|(_, values)| seed.deserialize(Values(&values)));
    value.transpose().map_err(|error| ParseError::at(name, error))
}

fn read_json<T>(json: &[u8], path: &str, seed: impl Seed<T>) -> Result<Option<T>, ParseError> {
    let json = simdutf8::basic::from_utf8(json).map_err(|_| ParseError::new("it is not UTF-8"))?;
    let mut found = None;
    let mut reader = serde_json::Deserializer::from_str(json);
    let read = Seek { path, seed, found: &mut found, read_on: true }.deserialize(&mut reader);
    match read.and_then(|()| reader.end()) {
        Ok(()) => Ok(found),
        Err(error) if !error.is_data() => Err(ParseError::new(format!("it is not JSON: {error}"))),
        // Tracking the JSON path is slow, so it is done in a second pass, only to report an error.
        Err(error) => {
            let (mut reader, mut track) = (serde_json::Deserializer::from_str(json), Track::new());
            let seek = Seek { path, seed, found: &mut None, read_on: true };
            let _ =
                seek.deserialize(serde_path_to_error::Deserializer::new(&mut reader, &mut track));
            Err(ParseError::at(track.path(), error))
        }
    }
}
