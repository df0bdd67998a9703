//! The data of a watch's events.

use serde::{Deserialize, Serialize};

use super::{Name, Payload};

/// A `change` event: what one version did to the watched keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct ChangeEvent {
    /// The version.
    pub version: u64,
    /// Each key once, in its final state.
    pub changes: Vec<Change>,
    /// When it was made, in RFC 3339, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The name of the token that made it, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

/// What happened to one key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Change {
    /// The kind of change.
    #[serde(rename = "type")]
    pub kind: ChangeKind,
    /// The key, unless it needs `key_base64`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// The key in base64, if no path can name it. Only etcd's protocol and transactions make such keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_base64: Option<String>,
    /// For a put, the new value.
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

impl Change {
    /// The key, whichever member holds it.
    pub fn name(&self) -> Name {
        Name::from_members(&self.key, self.key_base64.as_deref())
    }
}

/// The kind of a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The key was written.
    Put,
    /// A request deleted the key.
    Delete,
    /// The key was swept after its deadline, or its lease's.
    Expire,
    /// A kind that this release does not know.
    #[serde(other)]
    #[cfg_attr(feature = "server", schemars(skip))]
    Other,
}

/// A `progress` event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Progress {
    /// Nothing that matches is outstanding up to this version.
    pub version: u64,
}
