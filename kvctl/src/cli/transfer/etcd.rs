//! The format of `etcdctl get --prefix -w json`: one object, with keys and values in base64.
//!
//! etcd's JSON gateway gives the same object, with its numbers as strings.

use std::fmt;
use std::io::BufRead;

use crate::wire::Name;
use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::json_array::{Items, fault, string};
use super::record::{self, Origin, Record, Sink};
use crate::cli::failure::{Failure, Result};
use crate::cli::output;

/// What the object may start with.
pub(super) const MEMBERS: [&str; 4] = ["header", "kvs", "more", "count"];

#[derive(Deserialize)]
struct Item {
    #[serde(deserialize_with = "key")]
    key: Vec<u8>,
    /// etcdctl leaves out an empty value.
    #[serde(default, deserialize_with = "value")]
    value: Option<Vec<u8>>,
    #[serde(default)]
    lease: Number,
}

/// A count or an id, of which all that matters is whether it is zero.
#[derive(Default, Deserialize)]
#[serde(untagged, expecting = "a number")]
enum Number {
    #[default]
    Absent,
    Plain(serde_json::Number),
    Quoted(String),
}

impl Number {
    fn is_zero(&self) -> bool {
        match self {
            Self::Absent => true,
            Self::Plain(number) => number.as_u64() == Some(0),
            Self::Quoted(digits) => digits == "0",
        }
    }
}

fn key<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    string(json, record::base64)
}

fn value<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Vec<u8>>, D::Error> {
    string(json, record::base64).map(Some)
}

/// Reads the records, and says what of the file they cannot carry.
pub(super) fn read(text: impl BufRead, sink: Sink) -> Result<Vec<String>> {
    let (mut keys, mut values, mut notes, mut failure) = (0, 0, Vec::new(), None);
    let mut each = |Item { key, value, lease }| {
        keys += 1;
        values += u64::from(value.is_some());
        if !lease.is_zero() {
            let key = output::field(&key);
            notes.push(format!("left out, since a lease ends with its holder: {key}"));
            return Ok(());
        }
        sink(Origin::Item(keys), Ok(Record::key(Name::new(&key), &value.unwrap_or_default())))
    };
    let mut json = serde_json::Deserializer::from_reader(text);
    let read = json.deserialize_map(Answer(Items::new(&mut each, &mut failure)));
    let partial = (read.and_then(|partial| json.end().map(|()| partial)))
        .map_err(|error| failure.unwrap_or_else(|| fault("etcdctl's JSON", &error)))?;
    if partial {
        return Err(Failure::usage(
            "etcd has more keys than this; run etcdctl without --limit and --count-only",
        ));
    }
    if keys > 0 && values == 0 {
        return Err(Failure::usage(
            "no key has a value; run etcdctl without --keys-only, or if all really are empty, \
             pass the file through jq '.kvs[].value = \"\"'",
        ));
    }
    Ok(notes)
}

/// Reads the object, and tells whether it holds only a part of what matched.
struct Answer<'a>(Items<'a, Item>);

impl<'de> Visitor<'de> for Answer<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<bool, A::Error> {
        let (mut unread, mut more, mut count) = (Some(self.0), false, Number::Absent);
        while let Some(name) = members.next_key::<String>()? {
            match name.as_str() {
                "header" => members.next_value().map(|IgnoredAny| ())?,
                "kvs" => members
                    .next_value_seed(unread.take().ok_or(de::Error::duplicate_field("kvs"))?)?,
                "more" => more = members.next_value()?,
                "count" => count = members.next_value()?,
                _ => return Err(de::Error::unknown_field(&name, &MEMBERS)),
            }
        }
        Ok(more || (unread.is_some() && !count.is_zero()))
    }
}
