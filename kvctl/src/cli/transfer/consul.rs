//! Consul's JSON: an array of keys with base64 values.
//!
//! `consul kv export` and `consul kv import` name the members in lower case. The answer to
//! `GET /v1/kv/?recurse`, which people save where they have no `consul` program, capitalises them
//! and has `null` for an empty value. Both are read.

use std::collections::BTreeSet;
use std::io::BufRead;

use crate::wire::Name;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use serde_json::json;

use super::json_array::{Items, fault, string};
use super::record::{self, Origin, Record, Sink};
use crate::cli::failure::{Failure, Result};

const MAX_VALUE_BYTES: usize = 512 << 10;

#[derive(Deserialize)]
struct Item {
    #[serde(alias = "Key")]
    key: String,
    #[serde(alias = "Flags")]
    flags: Option<u64>,
    /// It may be `null`, but not left out: `value_base64`, say, must not pass for an empty value.
    #[serde(alias = "Value", deserialize_with = "Option::deserialize")]
    value: Option<Base64>,
    #[serde(alias = "Namespace")]
    namespace: Option<String>,
    #[serde(alias = "Partition")]
    partition: Option<String>,
    #[serde(alias = "Session")]
    session: Option<String>,
}

struct Base64(Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        string(json, record::base64).map(Self)
    }
}

/// What can be judged only once the whole file has been read.
#[derive(Default)]
struct Survey {
    items: u64,
    without_flags: u64,
    flagged: u64,
    locked: u64,
    /// Each as `PARTITION/NAMESPACE`.
    namespaces: BTreeSet<String>,
    /// Whether some value may be plain text that happens to be valid base64, as `true` is.
    maybe_plain: bool,
    /// Whether some value can hardly be: it has Consul's `flags`, is padded, or decodes to text.
    surely_base64: bool,
}

impl Survey {
    fn add(&mut self, item: &Item) {
        self.items += 1;
        self.without_flags += u64::from(item.flags.is_none());
        self.flagged += u64::from(item.flags.is_some_and(|flags| flags != 0));
        self.locked += u64::from(item.session.as_ref().is_some_and(|id| !id.is_empty()));
        let [partition, namespace] = [&item.partition, &item.namespace]
            .map(|name| name.as_deref().filter(|name| !name.is_empty()).unwrap_or("default"));
        self.namespaces.insert(format!("{partition}/{namespace}"));
        if let Some(Base64(value)) = item.value.as_ref().filter(|value| !value.0.is_empty()) {
            let sure =
                item.flags.is_some() || value.len() % 3 != 0 || str::from_utf8(value).is_ok();
            self.surely_base64 |= sure;
            self.maybe_plain |= !sure;
        }
    }

    /// Refuses a file that would be misread, or says what of it the records cannot carry.
    fn conclude(self) -> Result<Vec<String>> {
        let Self { flagged, locked, namespaces, .. } = self;
        if namespaces.len() > 1 {
            return Err(Failure::usage(format!(
                "its keys are from several Consul namespaces, {namespaces:?}, which would be \
                 merged; export one at a time, or pass the file through \
                 jq 'map(with_entries(.key |= ascii_downcase) \
                 | .key = \"\\(.partition // \"default\")/\\(.namespace // \"default\")/\\(.key)\" \
                 | del(.partition, .namespace))'"
            )));
        }
        if self.maybe_plain && !self.surely_base64 {
            return Err(Failure::usage(
                "it has no Consul flags, and its values may be plain text or base64; for text \
                 pass it through jq -c '.[]', and for base64 through jq '.[].flags = 0'",
            ));
        }
        let namespace = namespaces.into_iter().find(|name| name != "default/default");
        let notes = [
            (self.without_flags > 0)
                .then(|| "the values were read as base64, as Consul writes them".to_owned()),
            (flagged > 0)
                .then(|| format!("Consul flags are not kept; keys that had some: {flagged}")),
            (locked > 0)
                .then(|| format!("Consul sessions are not kept; keys that had one: {locked}")),
            namespace.map(|name| format!("the Consul namespace {name:?} is not kept in the keys")),
        ];
        Ok(notes.into_iter().flatten().collect())
    }
}

/// Reads the records, and says what of the file they cannot carry.
pub(super) fn read(text: impl BufRead, sink: Sink) -> Result<Vec<String>> {
    let (mut survey, mut failure) = (Survey::default(), None);
    let mut each = |item: Item| {
        survey.add(&item);
        let record = Record::key(item.key, item.value.as_ref().map_or(&[], |value| &value.0));
        sink(Origin::Item(survey.items), Ok(record))
    };
    let mut json = serde_json::Deserializer::from_reader(text);
    let read = Items::new(&mut each, &mut failure).deserialize(&mut json).and_then(|()| json.end());
    read.map_err(|error| failure.unwrap_or_else(|| fault("a Consul export", &error)))?;
    survey.conclude()
}

/// Why Consul would refuse a key, or store it under another name.
pub(super) fn fault_of(key: &Name, value: &[u8]) -> Option<&'static str> {
    let Some(key) = key.as_plain() else { return Some("no path can name it") };
    match key {
        _ if key.starts_with('/') => Some("it starts with /"),
        _ if key.contains("//") => Some("it holds //"),
        _ if !key.chars().all(is_printable) => Some("it holds a character that is not printable"),
        _ => (value.len() > MAX_VALUE_BYTES).then_some("its value is over 512 KiB"),
    }
}

/// One item of the array.
pub(super) fn item(key: &Name, value: &[u8]) -> String {
    json!({"key": key.as_plain(), "flags": 0, "value": BASE64_STANDARD.encode(value)}).to_string()
}

/// Go's `unicode.IsPrint`, which Consul requires of a path: letters, marks, numbers, punctuation,
/// symbols and the ASCII space. Those are also what `escape_debug` leaves alone inside a string.
fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~') || (!c.is_ascii() && format!("a{c}").escape_debug().count() == 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consul_takes_any_script_but_no_other_space_and_nothing_invisible() {
        assert!("a \"'\\~é日本e\u{301}\u{fe0f}€😀".chars().all(is_printable));
        for c in "\t\u{7f}\u{a0}\u{ad}\u{200b}\u{200d}\u{2028}\u{3000}\u{feff}\u{e000}".chars() {
            assert!(!is_printable(c), "{c:?}");
        }
    }
}
