//! The figures of one run, as text or JSON.

use std::fmt;

use kvctl::wire::Status;
use serde::Serialize;

use crate::generator::{Plan, Tally, Workload};
use crate::terminal::printable;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    workload: Workload,
    clients: u32,
    seconds: f64,
    writes: u64,
    writes_per_second: f64,
    reads: u64,
    reads_per_second: f64,
    /// Null if no operation succeeded.
    latency_ms: Option<Latency>,
    /// By the server's own counts, so other clients' writes are in it.
    writes_per_sync: Option<f64>,
    failed: u64,
    failures: Vec<Failure<'a>>,
    cut_short: Option<&'a str>,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

#[derive(Serialize)]
struct Failure<'a> {
    kind: &'a str,
    count: u64,
    detail: &'a str,
}

impl<'a> Report<'a> {
    /// `status` is the server's, from before the run and after it.
    pub(super) fn new(plan: &Plan, tally: &'a Tally, status: Option<(Status, Status)>) -> Self {
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(|q| tally.latency_ms(q));
        let writes_per_sync = status.and_then(|(before, after)| {
            let syncs = after.syncs.checked_sub(before.syncs).filter(|&syncs| syncs > 0)?;
            Some(after.writes.checked_sub(before.writes)? as f64 / syncs as f64)
        });
        let failures = tally.failures.iter();
        Self {
            workload: plan.workload,
            clients: plan.clients,
            seconds: tally.elapsed.as_secs_f64(),
            writes: tally.writes,
            writes_per_second: tally.per_second(tally.writes),
            reads: tally.reads,
            reads_per_second: tally.per_second(tally.reads),
            latency_ms: (tally.succeeded() > 0).then_some(Latency { p50, p90, p99, p999, max }),
            writes_per_sync,
            failed: tally.failed(),
            failures: failures
                .map(|(kind, all)| Failure { kind, count: all.count, detail: &all.detail })
                .collect(),
            cut_short: tally.cut_short.as_deref(),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clients, seconds, writes, writes_per_second, reads, reads_per_second, .. } =
            self;
        let writes = format!(
            "{writes} writes acknowledged in {seconds:.2} s, {writes_per_second:.0} writes per second"
        );
        let reads = format!(
            "{reads} reads answered in {seconds:.2} s, {reads_per_second:.0} reads per second"
        );
        match self.workload {
            Workload::Get => write!(f, "{clients} clients: {reads}")?,
            Workload::Mixed | Workload::WriteRead => {
                write!(f, "{clients} clients: {writes}\n  {reads}")?;
            }
            _ => write!(f, "{clients} clients: {writes}")?,
        }
        if let Some(Latency { p50, p90, p99, p999, max }) = self.latency_ms {
            write!(f, "\n  latency in ms: p50 {p50:.2}, p90 {p90:.2}, p99 {p99:.2}, ")?;
            write!(f, "p99.9 {p999:.2}, max {max:.2}")?;
        }
        if let Some(ratio) = self.writes_per_sync {
            let what = if self.workload == Workload::Txn { "transactions" } else { "writes" };
            write!(f, "\n  {ratio:.1} {what} per sync")?;
        }
        for Failure { kind, count, detail } in &self.failures {
            write!(f, "\n  {count} failed, {kind}: {}", printable(detail).replace('\n', " "))?;
        }
        Ok(())
    }
}
