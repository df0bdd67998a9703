//! A key inside JSON: the member `key`, or `key_base64` if no path could name it.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::key::check_plain;

/// The name of a key. etcd's protocol allows any bytes there, so it may not be text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    bytes: Vec<u8>,
    /// Text is sent as `key` even if it is not valid there, so that a typing error is refused.
    is_text: bool,
}

impl Name {
    /// Names exactly these bytes, whatever they are.
    pub fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), is_text: check_plain(bytes).is_ok() }
    }

    /// The name as bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The name as text, unless it needs `key_base64`.
    pub fn as_plain(&self) -> Option<&str> {
        str::from_utf8(&self.bytes).ok().filter(|_| self.is_text)
    }

    /// Reads the members `key` and `key_base64`.
    pub fn from_members(key: &str, key_base64: Option<&str>) -> Self {
        match key_base64.and_then(|text| BASE64_STANDARD.decode(text).ok()) {
            Some(bytes) => Self::new(&bytes),
            None => key.into(),
        }
    }

    /// The members `key` and `key_base64`. The first is empty if there is a second.
    pub fn into_members(self) -> (String, Option<String>) {
        match self.is_text {
            true => (String::from_utf8(self.bytes).expect("it is text"), None),
            false => (String::new(), Some(BASE64_STANDARD.encode(self.bytes))),
        }
    }
}

impl<T: Into<String>> From<T> for Name {
    fn from(text: T) -> Self {
        Self { bytes: text.into().into_bytes(), is_text: true }
    }
}

/// A name alone is an object with one of the two members.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Member {
    Key(String),
    KeyBase64(String),
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        let (key, key_base64) = self.clone().into_members();
        key_base64.map_or(Member::Key(key), Member::KeyBase64).serialize(json)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Ok(match Member::deserialize(json)? {
            Member::Key(text) => text.into(),
            Member::KeyBase64(it) => {
                Self::new(&BASE64_STANDARD.decode(it).map_err(de::Error::custom)?)
            }
        })
    }
}

/// A name that needs `key_base64` is shown with escapes, such as `\xff`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_plain() {
            Some(text) => text.fmt(f),
            None => self.bytes.escape_ascii().fmt(f),
        }
    }
}
