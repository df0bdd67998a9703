//! Leases: one heartbeat for many keys.

use serde::{Deserialize, Serialize};

/// The answer to a grant or a renewal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Lease {
    /// The version that its grant took.
    pub id: u64,
    /// How long it lives after each renewal.
    pub ttl_ms: u64,
}

/// A lease as it stands.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LeaseInfo {
    /// The version that its grant took.
    pub id: u64,
    /// How long it lives after each renewal.
    pub ttl_ms: u64,
    /// How long it lives unless it is renewed.
    pub remaining_ms: u64,
    /// How many keys end with it.
    pub keys: u64,
    /// The name of the token that made it, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

/// One page of a list of leases.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LeasePage {
    /// The leases, oldest first. A page that is not the last may be short, or empty.
    pub leases: Vec<LeaseInfo>,
    /// What to pass as `after` for the next page; null on the last.
    pub next_after: Option<u64>,
}
