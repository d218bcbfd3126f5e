//! Reads a form, in which a field may repeat.
//!
//! `serde_urlencoded` keeps only one of a field's values, and `serde_html_form` reads an empty
//! value as `Some("")`.

use std::{borrow::Cow, collections::HashMap, slice};

use serde::{
    Deserializer,
    de::{
        Error as _, IntoDeserializer, Unexpected, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer, StrDeserializer},
    },
    forward_to_deserialize_any,
};

type Text<'a> = Cow<'a, str>;

/// Each field's name and values, in the order in which they first appear.
pub(crate) fn group_fields(form: &[u8]) -> Vec<(Text<'_>, Vec<Text<'_>>)> {
    let (mut fields, mut positions) = (Vec::<(_, Vec<_>)>::new(), HashMap::new());
    for (name, value) in form_urlencoded::parse(form) {
        let position = *positions.entry(name.clone()).or_insert(fields.len());
        match fields.get_mut(position) {
            Some((_, values)) => values.push(value),
            None => fields.push((name, vec![value])),
        }
    }
    fields
}

/// A whole form: a map, or a sequence of name and value pairs.
pub(super) struct Form<'a>(pub(super) &'a [u8]);

impl<'de> Deserializer<'de> for Form<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let fields = group_fields(self.0);
        let fields = fields.iter().map(|(name, values)| (Values::one(name), Values(values)));
        MapDeserializer::new(fields).deserialize_map(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let pairs: Vec<_> = form_urlencoded::parse(self.0).collect();
        let pairs = pairs.iter().map(|(name, value)| (Values::one(name), Values::one(value)));
        MapDeserializer::new(pairs).deserialize_seq(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// One field's values: text if there is one, and a sequence if there are more or one is asked for.
pub(super) struct Values<'a>(pub(super) &'a [Text<'a>]);

impl<'a> Values<'a> {
    fn one(value: &'a Text<'a>) -> Self {
        Self(slice::from_ref(value))
    }
}

impl IntoDeserializer<'_> for Values<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_text {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            let [text] = self.0 else { return self.deserialize_any(visitor) };
            match text.parse() {
                Ok(value) => visitor.$visit(value),
                Err(_) => Err(Error::invalid_value(Unexpected::Str(text), &visitor)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Values<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            [text] => visitor.visit_str(text),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.0.iter().map(Values::one)).deserialize_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0 == [""] { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let [text] = self.0 else { return self.deserialize_any(visitor) };
        visitor.visit_enum(StrDeserializer::new(text))
    }

    parse_text! {
        deserialize_bool => visit_bool, deserialize_f32 => visit_f32, deserialize_f64 => visit_f64,
        deserialize_i8 => visit_i8, deserialize_i16 => visit_i16, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16, deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64, deserialize_u128 => visit_u128
    }

    forward_to_deserialize_any! {
        char str string bytes byte_buf unit unit_struct tuple tuple_struct map struct identifier
        ignored_any
    }
}
