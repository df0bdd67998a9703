//! The clients that put work on a peer: each has one thread, and one request in flight on each
//! connection.

mod pgbench;
pub(super) mod valkey_benchmark;
pub(super) mod wrk;

use std::time::Duration;

use anyhow::{Result, ensure};

use super::entrant::Kind;
use super::peers::Peer;
use super::report::{Figures, Metric};
use super::slow_disk::SYNC_TIME;
use crate::generator::{Pace, Plan, Tally, Workload};

pub(super) const VALUE_BYTES: usize = 100;

/// One turn's work.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub(super) workload: Workload,
    /// Whether this program's own generator does it, in place of the peer's usual client.
    pub(super) by_kvbench: bool,
    pub(super) clients: u32,
    pub(super) keys: u64,
    pub(super) seconds: u32,
}

/// What a client saw. A transaction or a pipeline counts as its puts, and is timed as a whole.
struct Outcome {
    succeeded: f64,
    failed: u64,
    per_second: f64,
    p50_ms: f64,
    p99_ms: f64,
}

impl Job {
    /// Does the work, and waits for the peer to finish what it put off, which counts as its CPU.
    pub(super) fn run(&self, peer: &mut Peer) -> Result<Figures> {
        let before = peer.cpu_time()?;
        let outcome = match peer.site.entrant.kind {
            Kind::Kv if self.by_kvbench => self
                .plan()
                .run(&peer.endpoint()?, None)
                .and_then(Tally::finished)
                .map(Outcome::from),
            Kind::Kv | Kind::Etcd => wrk::run(self, peer),
            Kind::Valkey => valkey_benchmark::run(self, peer.port),
            Kind::Postgres => pgbench::run(self, peer),
        };
        // If the peer has died, that explains more than its client's complaint.
        peer.settle()?;
        let (outcome, cpu) = (outcome?, peer.cpu_time()?.saturating_sub(before));
        ensure!(outcome.succeeded > 0.0, "no request succeeded, and {} failed", outcome.failed);
        if peer.site.slow_disk.is_some() {
            let possible = f64::from(self.clients) / SYNC_TIME.as_secs_f64();
            ensure!(
                outcome.per_second < 1.1 * possible,
                "it answers faster than the slow disk syncs: it skips syncs, or bypasses libc"
            );
        }
        Ok(vec![
            (Metric::PerSecond, outcome.per_second),
            (Metric::P50Ms, outcome.p50_ms),
            (Metric::P99Ms, outcome.p99_ms),
            (Metric::CpuMicros, cpu.as_secs_f64() * 1e6 / outcome.succeeded),
            (Metric::Failed, outcome.failed as f64),
        ])
    }

    /// The same work, for this program's own generator.
    pub(super) fn plan(&self) -> Plan {
        let pace = Pace::For(Duration::from_secs(self.seconds.into()));
        Plan {
            keys: (self.workload != Workload::Cas).then_some(self.keys),
            value_bytes: Some(VALUE_BYTES),
            ..Plan::new(self.workload, self.clients, pace)
        }
    }
}

impl From<Tally> for Outcome {
    fn from(tally: Tally) -> Self {
        Self {
            succeeded: tally.succeeded() as f64,
            failed: tally.failed(),
            per_second: tally.per_second(tally.succeeded()),
            p50_ms: tally.latency_ms(0.5),
            p99_ms: tally.latency_ms(0.99),
        }
    }
}
