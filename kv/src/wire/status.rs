//! What the server says about itself.

use serde::{Deserialize, Serialize};

/// Whether the server can store writes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Health {
    /// `ok`, `disk-full`, `memory-full`, `unavailable`, `failed`, `fenced` or `stopping`. The port
    /// for probes also says `starting` and `standby`.
    pub status: String,
    /// How many keys it holds.
    pub keys: u64,
    /// The newest version.
    pub last_sequence: u64,
    /// Why it is not `ok`. Only an admin is told the names of files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// Present while the archive fails, even if writes go on. Only an admin is told the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive_error: Option<String>,
    /// On a standby, the name of the owner's machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// On a standby, how long ago it last had all that was in the archive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lag_ms: Option<u64>,
}

/// The store's size, activity and limits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Status {
    /// The newest version.
    pub version: u64,
    /// The lowest valid `at` or `after`.
    pub oldest_version: u64,
    /// The earliest time that the history reaches, in RFC 3339, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_time: Option<String>,
    /// The part of `disk_bytes` that is kept only for the history.
    #[serde(default)]
    pub history_disk_bytes: u64,
    /// How many keys it holds.
    pub keys: u64,
    /// How many logs it holds.
    pub logs: u64,
    /// Writes stored since the start.
    pub writes: u64,
    /// Syncs that stored them.
    pub syncs: u64,
    /// Memory that keys and logs take, overhead included.
    pub memory_bytes: u64,
    /// The size of the store's files.
    pub disk_bytes: u64,
    /// The limits in force.
    pub limits: Limits,
    /// The `status` of `/healthz`.
    pub health: String,
    /// Why that is not `ok`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The age of the oldest answer that is remembered for a retry, if any is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_answer_age_ms: Option<u64>,
    /// How many leases it holds.
    pub leases: u64,
    /// The store's identity, which it gets with its first archive and loses in a restore or repair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
    /// How far the archive has come, if the server has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<ArchiveStatus>,
    /// The store's files plus the disk's free space. The data may grow to a third of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_capacity_bytes: Option<u64>,
}

/// How far a server's archive has come.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct ArchiveStatus {
    /// The newest version in it; null until this server has reached it.
    pub version: Option<u64>,
    /// At most how long ago the oldest write that it lacks was made; 0 if it lacks none.
    pub lag_ms: u64,
    /// What is failing, or null. Only an admin is told the cause.
    pub error: Option<String>,
    /// The name of the machine that owns the archive: this server's.
    #[serde(default)]
    pub owner: String,
    /// The standbys that have been heard from lately. Absent without `--standby`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standbys: Option<Vec<StandbyStatus>>,
}

/// What a standby says of itself.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct StandbyStatus {
    /// The name of its machine.
    pub name: String,
    /// The newest version that it has.
    pub version: u64,
    /// How long ago it last had all that was in the archive.
    pub lag_ms: u64,
    /// Why it could not take over, or would not serve as the owner does; or null.
    pub problem: Option<String>,
}

/// The limits in force, each named after its flag.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Limits {
    /// The largest value or log entry.
    pub max_value_bytes: u64,
    /// The most writes in one sync.
    pub batch: u64,
    /// The most writes that may wait.
    pub queue: u64,
    /// The budget for bodies and answers in flight.
    pub queue_memory_bytes: u64,
    /// The budget for keys and logs.
    pub max_memory_bytes: u64,
    /// The budget for recent changes.
    pub history_memory_bytes: u64,
    /// The budget for remembered answers.
    pub idempotency_memory_bytes: u64,
    /// The most open connections.
    pub max_connections: u64,
}

/// The answer to a compaction.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "server"), non_exhaustive)]
pub struct Compacted {
    /// The snapshot covers the log up to this version.
    pub version: u64,
    /// The size of the store's files afterwards.
    pub disk_bytes: u64,
}
