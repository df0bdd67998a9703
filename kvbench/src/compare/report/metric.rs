//! What is measured.
//!
//! The names are the members of the JSON files, which later runs read again, so none may change.

use serde::{Deserialize, Serialize};

/// What one turn gave. The first is shown as progress.
pub(crate) type Figures = Vec<(Metric, f64)>;

/// Declares [`Metric`] from each one's name and the title of its column.
macro_rules! metrics {
    ($($name:ident: $title:literal,)*) => {
        /// A column of the table, in the table's order.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub(crate) enum Metric { $($name,)* }

        impl Metric {
            pub(crate) fn title(self) -> &'static str {
                match self { $(Self::$name => $title,)* }
            }
        }
    };
}

metrics! {
    PerSecond: "per second",
    P50Ms: "p50 ms",
    P99Ms: "p99 ms",
    ReadsPerSecond: "GETs per second",
    ReadP99Ms: "GET p99 ms",
    ReadMaxMs: "slowest GET ms",
    ConnectMaxMs: "slowest new connection ms",
    PutP99Ms: "PUT p99 ms",
    PutMaxMs: "slowest PUT ms",
    WritesPerSync: "writes per sync",
    WriteAmplification: "bytes written ÷ stored",
    CpuMicros: "server CPU µs each",
    CpuSeconds: "server CPU s",
    UserMicros: "user µs",
    SystemMicros: "system µs",
    CpuPercent: "server CPU %",
    ClientCpuMicros: "client CPU µs each",
    ClientCpuPercent: "client CPU %",
    WorstLagMs: "worst lag ms",
    WorstSweepMs: "latest sweep ms",
    RestartSeconds: "restart s",
    OutageSeconds: "no writes for s",
    ActionMs: "its own ms",
    Refused: "503s",
    StoreFull: "507s",
    ResidentMib: "resident MiB",
    PeakResidentMib: "peak resident MiB",
    AddedMib: "added MiB",
    AnonymousMib: "anonymous MiB",
    PeakAnonymousMib: "peak anonymous MiB",
    Killed: "killed",
    DirectoryMib: "directory MiB",
    Failed: "failed",
}

impl Metric {
    /// Whether it is summed over the rounds, since a median would hide a rare one.
    pub(super) fn is_count(self) -> bool {
        matches!(self, Self::Refused | Self::StoreFull | Self::Killed | Self::Failed)
    }

    /// Whether the ratio of two rows is worth showing.
    pub(super) fn is_compared(self) -> bool {
        use Metric::*;
        let rates = [PerSecond, ReadsPerSecond];
        let latencies = [P99Ms, ReadP99Ms];
        let costs = [CpuMicros, CpuSeconds, RestartSeconds, ResidentMib, PeakResidentMib];
        [&rates[..], &latencies, &costs].concat().contains(&self)
    }
}
