//! Keys, and pages of them.

use serde::{Deserialize, Serialize};

use super::{Name, Payload};

/// One key, in a list, in a claim or as the result of a `get` op.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct KeyInfo {
    /// The key, unless it needs `key_base64`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// The key in base64, if no path can name it. Only etcd's protocol and transactions make such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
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
    /// In a list, when it was last written, in RFC 3339, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// In a list, the name of the token that wrote it, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl KeyInfo {
    /// The key, whichever member holds it.
    pub fn name(&self) -> Name {
        Name::from_members(&self.key, self.key_base64.as_deref())
    }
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
    /// How many have a running claim.
    #[serde(default)]
    pub claimed: u64,
    /// How many are jobs whose delay has not ended.
    #[serde(default)]
    pub delayed: u64,
    /// The key that was written longest ago, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<LastWrite>,
    /// The key that was written last, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<LastWrite>,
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
    /// How many have a running claim.
    #[serde(default)]
    pub claimed: u64,
    /// How many are jobs whose delay has not ended.
    #[serde(default)]
    pub delayed: u64,
    /// The key that was written longest ago, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest: Option<LastWrite>,
    /// The key that was written last, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<LastWrite>,
}

/// A key, and when it was last written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LastWrite {
    /// The key, unless it needs `key_base64`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// The key in base64, if no path can name it. Only etcd's protocol and transactions make such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    /// The version of that write.
    pub version: u64,
    /// Its time in RFC 3339, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

/// The answer to a push.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Pushed {
    /// The name that the new key got.
    pub key: String,
}
