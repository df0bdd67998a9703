//! What the server tells a caller about that caller.

use serde::{Deserialize, Serialize};

/// Who the caller is, and what it may do.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Identity {
    /// The name of its token, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// On a server without tokens, every caller is an admin.
    pub grants: Vec<Grant>,
}

/// A level of access to some keys and logs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Grant {
    /// It covers the names that start with this.
    pub prefix: String,
    /// `read`, `write`, `metrics` or `admin`.
    pub level: String,
}
