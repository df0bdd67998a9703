//! Keys, and pages of them.

use serde::{Deserialize, Serialize};

use super::Payload;

/// One key, in a list, in a claim or as the result of a `get` op.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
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
    /// The lease that it ends with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<u64>,
    /// How often it has been claimed since it was put, if at all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// When its delay or its last claim ends or ended, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_until: Option<String>,
}

/// One page of a list of keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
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

/// The answer to a claim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Claimed {
    /// The jobs that it took, with their values and new versions; none if there was nothing to take.
    pub keys: Vec<KeyInfo>,
    /// With `max_attempts`, how many jobs it moved to the dead letters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead: Option<u32>,
}

/// One page of a count of keys. Add the pages up for the whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Usage {
    /// How many keys this page covers, with those under its `prefixes`.
    pub keys: u64,
    /// The length of those keys and their values.
    pub bytes: u64,
    /// With a `delimiter`, the share of each deeper prefix.
    pub prefixes: Vec<PrefixUsage>,
    /// What to pass as `after` for the next page; null on the last.
    pub next_after: Option<String>,
}

/// What lies under one prefix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct PrefixUsage {
    /// The prefix, which ends with the delimiter.
    pub prefix: String,
    /// How many keys start with it.
    pub keys: u64,
    /// The length of those keys and their values.
    pub bytes: u64,
}

/// The answer to a push.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Pushed {
    /// The name that the new key got.
    pub key: String,
}
