//! What is measured.
//!
//! The names are the members of the JSON files, which later runs read again, so none may change.

use serde::{Deserialize, Serialize};

/// What one turn gave. The first is shown as progress.
pub(crate) type Figures = Vec<(Metric, f64)>;

/// A column of the table, in the table's order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Metric {
    Capacity,
    PerSecond,
    P50Ms,
    P99Ms,
    MaxMs,
    ReadsPerSecond,
    ReadP99Ms,
    ReadMaxMs,
    PutP50Ms,
    PutP99Ms,
    PutMaxMs,
    WritesPerSync,
    WriteAmplification,
    CpuMicros,
    UserMicros,
    SystemMicros,
    CpuPercent,
    ClientCpuMicros,
    ClientCpuPercent,
    RestartSeconds,
    ActionMs,
    LowestGoodputShare,
    Refused,
    RefusalP99Ms,
    RecoverySeconds,
    StoredMib,
    BudgetShare,
    ResidentMib,
    PeakResidentMib,
    MemoryGrowthPercent,
    DirectoryMib,
    PeakDirectoryMib,
    Failed,
}

impl Metric {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Capacity => "capacity per second",
            Self::PerSecond => "per second",
            Self::P50Ms => "p50 ms",
            Self::P99Ms => "p99 ms",
            Self::MaxMs => "slowest ms",
            Self::ReadsPerSecond => "GETs per second",
            Self::ReadP99Ms => "GET p99 ms",
            Self::ReadMaxMs => "slowest GET ms",
            Self::PutP50Ms => "PUT p50 ms",
            Self::PutP99Ms => "PUT p99 ms",
            Self::PutMaxMs => "slowest PUT ms",
            Self::WritesPerSync => "writes per sync",
            Self::WriteAmplification => "bytes written ÷ stored",
            Self::CpuMicros => "server CPU µs each",
            Self::UserMicros => "user µs",
            Self::SystemMicros => "system µs",
            Self::CpuPercent => "server CPU %",
            Self::ClientCpuMicros => "client CPU µs each",
            Self::ClientCpuPercent => "client CPU %",
            Self::RestartSeconds => "restart s",
            Self::ActionMs => "its own ms",
            Self::LowestGoodputShare => "lowest ÷ peak goodput",
            Self::Refused => "503s",
            Self::RefusalP99Ms => "503 p99 ms",
            Self::RecoverySeconds => "recovery s",
            Self::StoredMib => "stored MiB",
            Self::BudgetShare => "live ÷ budget",
            Self::ResidentMib => "resident MiB",
            Self::PeakResidentMib => "peak resident MiB",
            Self::MemoryGrowthPercent => "memory growth %",
            Self::DirectoryMib => "directory MiB",
            Self::PeakDirectoryMib => "peak directory MiB",
            Self::Failed => "failed",
        }
    }

    /// Whether it is summed over the rounds, since a median would hide a rare one.
    pub(super) fn is_count(self) -> bool {
        matches!(self, Self::Refused | Self::Failed)
    }

    /// Whether the ratio of two rows is worth showing.
    pub(super) fn is_compared(self) -> bool {
        use Metric::*;
        let rates = [PerSecond, ReadsPerSecond];
        let latencies = [P99Ms, MaxMs, ReadP99Ms];
        let costs = [CpuMicros, RestartSeconds, ResidentMib, PeakResidentMib];
        [&rates[..], &latencies, &costs].concat().contains(&self)
    }
}
