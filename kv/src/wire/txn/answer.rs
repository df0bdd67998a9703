//! What a transaction answers.

use std::collections::BTreeMap;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

use crate::wire::KeyInfo;

/// The answer to a transaction that succeeded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct TxnAnswer {
    /// The version that it took, or the one that it read at if it changed nothing.
    pub version: u64,
    /// A result for each op; null for a `get` of an absent key.
    pub results: Vec<Option<OpResult>>,
}

/// The result of one op.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(untagged)]
#[non_exhaustive]
pub enum OpResult {
    /// Of `put`.
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Put {
        /// Whether the key was absent before.
        created: bool,
    },
    /// Of `delete` and `delete_prefix`.
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Deleted {
        /// How many keys it removed.
        deleted: u64,
    },
    /// Of `get`.
    Got(KeyInfo),
    /// Of `add`.
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Added {
        /// The new value, in decimal.
        value: String,
    },
    /// Of `touch`.
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Touched {
        /// The new deadline in RFC 3339, or null.
        #[serde(deserialize_with = "Option::deserialize")]
        expires_at: Option<String>,
    },
    /// Of `append`.
    #[serde(deserialize_with = "no_members")]
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Appended {},
    /// Of `push`.
    #[cfg_attr(not(feature = "server"), non_exhaustive)]
    Pushed {
        /// The name that the new key got.
        key: String,
    },
    /// A result that this release does not know.
    #[cfg_attr(feature = "server", schemars(skip))]
    Other(UnknownResult),
}

/// The JSON of [`OpResult::Other`], which serializes to what was read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnknownResult(serde_json::Value);

/// Reads `{}` alone, where serde would take any object.
fn no_members<'de, D: Deserializer<'de>>(json: D) -> Result<(), D::Error> {
    let members = BTreeMap::<String, IgnoredAny>::deserialize(json)?;
    if members.is_empty() { Ok(()) } else { Err(de::Error::custom("expected no members")) }
}
