//! Protobuf's mapping to JSON, as etcd's gateway has it.
//!
//! Bytes are base64, 64-bit numbers are strings, enums are names, and defaults are left out. A reader
//! also takes plain numbers, `null`, either case of a name, and members that it does not know.

use std::fmt;
use std::marker::PhantomData;

use base64::Engine;
use base64::display::Base64Display;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use serde::de::{self, DeserializeSeed, Error, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The names of an enum's values, from 0 on. A field of another type has none.
pub(super) type Names = &'static [&'static str];

/// The type of a message's field.
pub(super) trait Field: Default + PartialEq {
    fn write<S: Serializer>(&self, names: Names, to: S) -> Result<S::Ok, S::Error>;
    fn read<'de, D: Deserializer<'de>>(names: Names, from: D) -> Result<Self, D::Error>;
}

pub(super) struct Writer<'a, T>(pub(super) &'a T, pub(super) Names);

impl<T: Field> Serialize for Writer<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.write(self.1, to)
    }
}

/// Reads a field, and takes `null` for its default.
pub(super) struct Reader<T>(pub(super) Names, pub(super) PhantomData<T>);

impl<'de, T: Field> DeserializeSeed<'de> for Reader<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de, T: Field> Visitor<'de> for Reader<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value or null")
    }

    fn visit_none<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        T::read(self.0, from)
    }
}

/// Whether two spellings, such as `rangeEnd` and `range_end`, name one member.
pub(super) fn is_same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

/// For a type whose JSON is what serde makes of it.
macro_rules! plain_field {
    ($type:ty) => {
        impl $crate::wire::etcd::json::Field for $type {
            fn write<S: Serializer>(&self, _: Names, to: S) -> Result<S::Ok, S::Error> {
                self.serialize(to)
            }

            fn read<'de, D: Deserializer<'de>>(_: Names, from: D) -> Result<Self, D::Error> {
                Self::deserialize(from)
            }
        }
    };
}
pub(super) use plain_field;

plain_field!(bool);
plain_field!(String);

macro_rules! number_field {
    ($type:ty) => {
        impl Field for $type {
            fn write<S: Serializer>(&self, names: Names, to: S) -> Result<S::Ok, S::Error> {
                match usize::try_from(*self).ok().and_then(|index| names.get(index)) {
                    Some(name) => to.serialize_str(name),
                    None => to.collect_str(self),
                }
            }

            fn read<'de, D: Deserializer<'de>>(names: Names, from: D) -> Result<Self, D::Error> {
                from.deserialize_any(Number(names))?.try_into().map_err(Error::custom)
            }
        }
    };
}

number_field!(i32);
number_field!(i64);
number_field!(u64);

struct Number(Names);

impl Visitor<'_> for Number {
    type Value = i128;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            [] => f.write_str("an integer"),
            names => write!(f, "one of {}", names.join(", ")),
        }
    }

    fn visit_i64<E>(self, number: i64) -> Result<i128, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<i128, E> {
        Ok(number.into())
    }

    /// Some languages write every number as `30.0`.
    fn visit_f64<E: Error>(self, number: f64) -> Result<i128, E> {
        let is_exact = number.fract() == 0.0 && number.abs() <= (1_u64 << 53) as f64;
        let wrong = || E::invalid_value(Unexpected::Float(number), &self);
        is_exact.then_some(number as i128).ok_or_else(wrong)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<i128, E> {
        let named = self.0.iter().position(|name| *name == text).map(|index| index as i128);
        let wrong = || E::invalid_value(Unexpected::Other("another string"), &self);
        named.or(text.parse().ok()).ok_or_else(wrong)
    }
}

impl Field for Bytes {
    fn write<S: Serializer>(&self, _: Names, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&Base64Display::new(self, &STANDARD))
    }

    fn read<'de, D: Deserializer<'de>>(_: Names, from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        let text = text.trim_end_matches('=');
        let bytes = STANDARD_NO_PAD.decode(text).or_else(|_| URL_SAFE_NO_PAD.decode(text));
        bytes.map(Self::from).map_err(|_| de::Error::custom("keys and values must be base64"))
    }
}

impl<T: Field> Field for Option<T> {
    fn write<S: Serializer>(&self, names: Names, to: S) -> Result<S::Ok, S::Error> {
        self.as_ref().map(|value| Writer(value, names)).serialize(to)
    }

    fn read<'de, D: Deserializer<'de>>(names: Names, from: D) -> Result<Self, D::Error> {
        T::read(names, from).map(Some)
    }
}

impl<T: Field> Field for Vec<T> {
    fn write<S: Serializer>(&self, names: Names, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.iter().map(|item| Writer(item, names)))
    }

    fn read<'de, D: Deserializer<'de>>(names: Names, from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(List(names, PhantomData))
    }
}

struct List<T>(Names, PhantomData<T>);

impl<'de, T: Field> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(Reader(self.0, PhantomData))? {
            list.push(Option::ok_or_else(item, || A::Error::custom("a list cannot hold null"))?);
        }
        Ok(list)
    }
}
