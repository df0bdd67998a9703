//! A value inside JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A value as a member of a JSON object: `value` if it is plain text, else `value_base64`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub enum Payload {
    /// UTF-8 with no control character but tab, CR and LF.
    #[serde(rename = "value")]
    Text(String),
    /// Any other bytes, in base64.
    #[serde(rename = "value_base64", serialize_with = "encode", deserialize_with = "decode")]
    #[cfg_attr(feature = "server", schemars(with = "String"))]
    Binary(Vec<u8>),
}

impl Payload {
    /// Picks the form that suits `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        match Self::as_text(bytes) {
            Some(text) => Self::Text(text.to_owned()),
            None => Self::Binary(bytes.to_vec()),
        }
    }

    /// `bytes` as text, if they suit [`Payload::Text`].
    pub fn as_text(bytes: &[u8]) -> Option<&str> {
        let unprintable = |c: char| c.is_control() && !matches!(c, '\t' | '\r' | '\n');
        str::from_utf8(bytes).ok().filter(|text| !text.contains(unprintable))
    }

    /// The value itself.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }

    /// The value itself, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Text(text) => text.into_bytes(),
            Self::Binary(bytes) => bytes,
        }
    }

    /// The members `value` and `value_base64` of a request that carries `bytes`.
    pub(super) fn members(bytes: &[u8]) -> (Option<String>, Option<String>) {
        match Self::new(bytes) {
            Self::Text(text) => (Some(text), None),
            Self::Binary(bytes) => (None, Some(BASE64_STANDARD.encode(bytes))),
        }
    }
}

fn encode<S: Serializer>(bytes: &[u8], json: S) -> Result<S::Ok, S::Error> {
    json.serialize_str(&BASE64_STANDARD.encode(bytes))
}

fn decode<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(json)?).map_err(de::Error::custom)
}
