//! Reading a JSON array of any length one item at a time, with errors that name the line.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, SeqAccess, Visitor};

use crate::cli::failure::{Failure, Result};

/// Hands each item of an array to a function.
pub(super) struct Items<'a, T> {
    each: &'a mut dyn FnMut(T) -> Result,
    /// Keeps that function's failure, which serde could only carry as text.
    failure: &'a mut Option<Failure>,
}

impl<'a, T> Items<'a, T> {
    pub(super) fn new(
        each: &'a mut dyn FnMut(T) -> Result,
        failure: &'a mut Option<Failure>,
    ) -> Self {
        Self { each, failure }
    }
}

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for Items<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Items<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(item) = array.next_element()? {
            if let Err(failure) = (self.each)(item) {
                *self.failure = Some(failure);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

/// Converts a string while the parser still stands at it, so that an error has the right line.
pub(super) fn string<'de, T, D: Deserializer<'de>>(
    json: D,
    convert: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Converting<T>(fn(&str) -> Result<T, String>);

    impl<T> Visitor<'_> for Converting<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }

    json.deserialize_str(Converting(convert))
}

/// A fault in a document of the given `format`.
pub(super) fn fault(format: &str, error: &serde_json::Error) -> Failure {
    let (line, column) = (error.line(), error.column());
    let cause = if error.is_eof() { "the file is cut short".to_owned() } else { cause(error) };
    Failure::usage(format!("line {line}, column {column}: {cause} (read as {format})"))
}

/// The error's text without its position.
pub(super) fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}
