//! The format of `consul kv export` and `consul kv import`: an array of keys with base64 values.

use std::io::BufRead;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kvctl::wire::Payload;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::json_array::{Items, fault, string};
use super::record::{self, Record, Sink};
use crate::failure::Result;

const MAX_VALUE_BYTES: usize = 512 << 10;

/// `flags` is required, or any array of keys with plain text values would be taken for base64.
#[derive(Deserialize)]
struct Item {
    #[serde(deserialize_with = "key")]
    key: String,
    flags: u64,
    #[serde(deserialize_with = "value")]
    value: Vec<u8>,
}

fn key<'de, D: Deserializer<'de>>(json: D) -> Result<String, D::Error> {
    string(json, |text| record::name(text.to_owned()))
}

fn value<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    string(json, record::base64)
}

/// Reads the records, and says what of the file they cannot carry.
pub(super) fn read(text: impl BufRead, sink: Sink) -> Result<Option<String>> {
    let (mut flagged, mut failure) = (0, None);
    let mut each = |Item { key, flags, value }| {
        flagged += u64::from(flags != 0);
        sink(Record::Key { key, value: Payload::new(&value), deadline: None })
    };
    let mut json = serde_json::Deserializer::from_reader(text);
    let read = Items::new(&mut each, &mut failure).deserialize(&mut json).and_then(|()| json.end());
    read.map_err(|error| failure.unwrap_or_else(|| fault("a Consul export", &error)))?;
    Ok((flagged > 0).then(|| format!("Consul flags are not kept; keys that had some: {flagged}")))
}

/// One item of the array; `None` if Consul would refuse it, or store it under another key.
pub(super) fn item(key: &str, value: &[u8]) -> Option<String> {
    (!key.starts_with('/') && !key.contains("//") && value.len() <= MAX_VALUE_BYTES).then(|| {
        json!({"key": key, "flags": 0, "value": BASE64_STANDARD.encode(value)}).to_string()
    })
}
