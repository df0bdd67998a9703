//! Who changed what, and when.

use serde::{Deserialize, Serialize};

use super::{ChangeKind, Name, Payload};

/// One page of the recent changes to a key or a prefix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct HistoryPage {
    /// The changes, newest version first. A page ends between versions.
    pub changes: Vec<HistoryChange>,
    /// What to pass as `before` for the next page; null on the last.
    pub next_before: Option<u64>,
    /// The history holds the changes after this version.
    pub oldest_version: u64,
    /// The store's identity, which its archive has too. A store gets one with its first archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
}

/// What one version did to one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct HistoryChange {
    /// The version.
    pub version: u64,
    /// When it was made, in RFC 3339, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The name of the token that made it, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// The kind of change.
    #[serde(rename = "type")]
    pub kind: ChangeKind,
    /// The key, unless it needs `key_base64`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// The key in base64, if no path can name it. Only etcd's protocol and transactions make such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    /// For a put, the new value, with `values=true`.
    #[serde(flatten)]
    pub value: Option<Payload>,
    /// For a put, when the key expires, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    /// For a put, the lease that the key ends with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<u64>,
    /// For a claim, how often the key has been claimed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    /// For a claim, when it lapses, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claimed_until: Option<String>,
}

impl HistoryChange {
    /// The key, whichever member holds it.
    pub fn name(&self) -> Name {
        Name::from_members(&self.key, self.key_base64.as_deref())
    }
}
