//! What came of a run: counts, failures by kind, and a histogram of latencies.
//!
//! The histogram has a fixed size and three significant digits, so a run of any length is cheap to
//! record. It holds successes only, since a quick refusal would flatter the percentiles.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use hdrhistogram::Histogram;
use serde::Serialize;

/// The counts and latencies of a run.
pub(crate) struct Tally {
    pub(crate) elapsed: Duration,
    /// Writes acknowledged; each put of a transaction is one.
    pub(crate) writes: u64,
    pub(crate) reads: u64,
    /// Failed operations, by their kind.
    pub(crate) failures: BTreeMap<String, Failures>,
    /// Why the run ended early, if it did.
    pub(crate) cut_short: Option<String>,
    /// Of the operations that succeeded.
    latency_us: Histogram<u64>,
}

#[derive(Serialize)]
pub(crate) struct Failures {
    pub(crate) count: u64,
    /// The words of the first.
    pub(crate) detail: String,
}

impl Tally {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            elapsed: Duration::ZERO,
            writes: 0,
            reads: 0,
            failures: BTreeMap::new(),
            cut_short: None,
            latency_us: Histogram::new_with_max(24 * 3600 * 1_000_000, 3)?,
        })
    }

    pub(crate) fn succeed(&mut self, latency: Duration) {
        self.latency_us.saturating_record(latency.as_micros() as u64);
    }

    pub(crate) fn fail(&mut self, kind: &str, detail: &str, count: u64) {
        let first = || Failures { count: 0, detail: detail.to_owned() };
        self.failures.entry(kind.to_owned()).or_insert_with(first).count += count;
    }

    pub(crate) fn succeeded(&self) -> u64 {
        self.latency_us.len()
    }

    pub(crate) fn failed(&self) -> u64 {
        self.failures.values().map(|failures| failures.count).sum()
    }

    pub(crate) fn per_second(&self, count: u64) -> f64 {
        count as f64 / self.elapsed.as_secs_f64().max(1e-9)
    }

    /// The latency that this share of the successes stayed within.
    pub(crate) fn latency_ms(&self, quantile: f64) -> f64 {
        self.latency_us.value_at_quantile(quantile) as f64 / 1000.0
    }

    /// Fails if the run ended early.
    pub(crate) fn finished(self) -> Result<Self> {
        match self.cut_short {
            Some(why) => bail!(why),
            None => Ok(self),
        }
    }

    /// Fails unless every operation succeeded.
    pub(crate) fn flawless(self) -> Result<Self> {
        let tally = self.finished()?;
        match tally.failures.first_key_value() {
            Some((kind, Failures { count, detail })) => bail!("{count} failed: {kind}: {detail}"),
            None => Ok(tally),
        }
    }
}
