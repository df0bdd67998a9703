//! Compare-and-set logs.

use serde::{Deserialize, Serialize};

use super::Payload;

/// One entry of a log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LogEntry {
    /// Its number.
    pub seqno: u64,
    /// Its value.
    #[serde(flatten)]
    pub value: Payload,
}

/// One page of a log's entries.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LogPage {
    /// The entries, in order.
    pub entries: Vec<LogEntry>,
    /// What to pass as `from` for the next page; null once the page reaches the head.
    pub next_from: Option<u64>,
    /// The lowest number that the log keeps; 0 if it has never had an entry.
    pub first: u64,
    /// What to pass as `seen` for the entries after these, to be told if the log is deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<u64>,
}

/// A log's name and extent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LogInfo {
    /// The name.
    pub name: String,
    /// The lowest number kept.
    pub first: u64,
    /// The highest number.
    pub head: u64,
}

/// One page of a list of logs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct LogList {
    /// The logs, in byte order of their names.
    pub logs: Vec<LogInfo>,
    /// What to pass as `after` for the next page; null on the last.
    pub next_after: Option<String>,
}

/// The answer to a truncation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Deleted {
    /// How many entries it removed.
    pub deleted: u64,
}

/// The answer to an append at whatever number is next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Appended {
    /// The number that the entry took.
    pub seqno: u64,
}
