//! Deserializes a plain derived enum from an event type and its data.
//!
//! serde's tagged enums do not fit: they buffer the data when the tag comes last, and an untagged
//! fallback for unknown types would also swallow a known type with malformed data.

use std::marker::PhantomData;

use serde::{
    Deserialize, Deserializer,
    de::{
        self, DeserializeSeed, EnumAccess, IgnoredAny, IntoDeserializer, VariantAccess, Visitor,
        value,
    },
    forward_to_deserialize_any,
};

use super::ParseError;

type Names = &'static [&'static str];

/// The names of `E`'s variants, aliases included.
pub(crate) fn variant_names<'de, E: Deserialize<'de>>() -> Result<Names, ParseError> {
    let mut names = None;
    let _ = E::deserialize(Probe(&mut names));
    names
        .ok_or_else(|| ParseError::new("OrUnknown needs a plain enum, with no `tag` or `untagged`"))
}

/// A deserializer that only records the variant names that a derived enum passes to it.
struct Probe<'a>(&'a mut Option<Names>);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = value::Error;

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Some(names);
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom(""))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// Reads data as the named variant of `E`.
pub(super) struct Variant<'a, E>(&'a str, PhantomData<E>);

impl<'a, E> Variant<'a, E> {
    pub(super) fn new(name: &'a str) -> Self {
        Self(name, PhantomData)
    }
}

impl<E> Copy for Variant<'_, E> {}

impl<E> Clone for Variant<'_, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'de, E: Deserialize<'de>> DeserializeSeed<'de> for Variant<'_, E> {
    type Value = E;

    fn deserialize<D: Deserializer<'de>>(self, data: D) -> Result<E, D::Error> {
        E::deserialize(value::EnumAccessDeserializer::new(Named { name: self.0, data }))
    }
}

struct Named<'a, D> {
    name: &'a str,
    data: D,
}

impl<'de, D: Deserializer<'de>> EnumAccess<'de> for Named<'_, D> {
    type Error = D::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), D::Error> {
        Ok((seed.deserialize(self.name.into_deserializer())?, self))
    }
}

impl<'de, D: Deserializer<'de>> VariantAccess<'de> for Named<'_, D> {
    type Error = D::Error;

    fn unit_variant(self) -> Result<(), D::Error> {
        IgnoredAny::deserialize(self.data).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, D::Error> {
        seed.deserialize(self.data)
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.data.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.data.deserialize_struct("", fields, visitor)
    }
}
