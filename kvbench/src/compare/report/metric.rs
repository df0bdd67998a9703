//! What is measured.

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
    CpuMicros,
    RestartSeconds,
    ActionMs,
    LowestGoodputShare,
    Refused,
    RefusalP99Ms,
    RecoverySeconds,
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
            Self::CpuMicros => "server CPU µs each",
            Self::RestartSeconds => "restart s",
            Self::ActionMs => "its own ms",
            Self::LowestGoodputShare => "lowest ÷ peak goodput",
            Self::Refused => "503s",
            Self::RefusalP99Ms => "503 p99 ms",
            Self::RecoverySeconds => "recovery s",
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
        matches!(
            self,
            PerSecond | P99Ms | MaxMs | CpuMicros | RestartSeconds | ResidentMib | PeakResidentMib
        )
    }
}
