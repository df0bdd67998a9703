//! Keys, and pages of them.

use serde::{Deserialize, Serialize};

use super::Payload;

/// One key, in a list or as the result of a `get` op.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KeyInfo {
    /// The key.
    pub key: String,
    /// The version of its last write.
    pub version: u64,
    /// The length of its value in bytes.
    pub size: u64,
    /// When it expires, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// Its value, unless this is a list without `values=true`.
    #[serde(flatten)]
    pub value: Option<Payload>,
}

/// One page of a list of keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KeyPage {
    /// The keys, in byte order.
    pub keys: Vec<KeyInfo>,
    /// With a `delimiter`, the prefixes that deeper keys were folded into.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefixes: Option<Vec<String>>,
    /// What to pass as `after` for the next page; null on the last.
    pub next_after: Option<String>,
    /// The version that the page shows. Pass it as `at` to keep later pages consistent.
    pub version: u64,
}
