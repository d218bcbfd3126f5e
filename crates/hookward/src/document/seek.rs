//! Follows a dotted path into JSON, skipping everything else without allocating it.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};

/// Deserializes the value at `path` with `seed`. A number in the path is a key, or an array's index.
pub(super) struct Seek<'a, S, T> {
    pub(super) path: &'a str,
    pub(super) seed: S,
    pub(super) found: &'a mut Option<T>,
    /// Whether to read the rest of the document once the path is found.
    pub(super) read_on: bool,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct MapKey<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

impl<'de, S: DeserializeSeed<'de, Value = T> + Copy, T> DeserializeSeed<'de> for Seek<'_, S, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.path.is_empty() {
            *self.found = Some(self.seed.deserialize(deserializer)?);
            Ok(())
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

impl<'de, S: DeserializeSeed<'de, Value = T> + Copy, T> Visitor<'de> for Seek<'_, S, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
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

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, path) = self.path.split_once('.').unwrap_or((self.path, ""));
        let read_on = self.read_on;
        for _ in 0..wanted.parse().unwrap_or(usize::MAX) {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        items.next_element_seed(Seek { path, ..self })?;
        while read_on && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}
