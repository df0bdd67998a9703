//! `wrk`, for the servers that speak HTTP.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Job, Outcome, VALUE_BYTES};
use crate::compare::entrant::Kind;
use crate::compare::peers::Peer;
use crate::generator::{PUTS_PER_TXN, Workload};
use crate::process::{find_program, output_of};

/// The last line that `requests.lua` prints.
#[derive(Deserialize)]
struct Summary {
    micros: u64,
    answers: u64,
    refused: u64,
    /// Answers that came after the timeout, and are not in `latency`.
    late: u64,
    broken: u64,
    /// Microseconds, and how many answers took that long.
    latency: Vec<(u64, u64)>,
}

pub(crate) fn find() -> Result<PathBuf> {
    find_program("wrk").context("wrk is not on the PATH; get it by `apt install wrk`")
}

pub(super) fn run(job: &Job, peer: &Peer) -> Result<Outcome> {
    let script = peer.site.directory.path().join("requests.lua");
    fs::write(&script, include_str!("requests.lua"))?;
    let (work, each) = match job.workload {
        _ if peer.site.entrant.kind == Kind::Etcd => ("etcd-put", 1),
        Workload::Get => ("get", 1),
        Workload::Txn => ("txn", PUTS_PER_TXN),
        _ => ("put", 1),
    };
    let mut wrk = Command::new(find()?);
    wrk.args(["-t1", &format!("-c{}", job.clients), &format!("-d{}s", job.seconds)]);
    wrk.args(["--timeout", "10s", "-s"]).arg(script);
    wrk.args([&format!("http://127.0.0.1:{}", peer.port), "--", work]);
    wrk.args([job.keys, VALUE_BYTES as u64, each, fastrand::u64(..1 << 31)].map(|n| n.to_string()));
    let output = output_of(&mut wrk)?;
    let summary: Summary = serde_json::from_str(output.lines().last().unwrap_or_default())
        .context("wrk did not print the script's summary")?;

    let latency = summary.measured_latency(job.clients)?;
    let succeeded = (summary.answers.saturating_sub(summary.refused) * each) as f64;
    Ok(Outcome {
        succeeded,
        failed: summary.refused + summary.broken,
        per_second: succeeded * 1e6 / summary.micros as f64,
        p50_ms: quantile_ms(&latency, 0.5),
        p99_ms: quantile_ms(&latency, 0.99),
    })
}

impl Summary {
    /// The latencies as they were measured, which is how the other clients report theirs.
    ///
    /// For each slow answer `wrk` adds samples for the requests that it might have sent meanwhile:
    /// one at every mean interval below it, down to one interval. So above that, a bin holds its
    /// own samples plus all of the bin one interval higher.
    fn measured_latency(&self, connections: u32) -> Result<BTreeMap<u64, u64>> {
        let reported: BTreeMap<u64, u64> = self.latency.iter().copied().collect();
        let timed = self.answers.saturating_sub(self.late);
        let interval = self.micros.checked_div(self.answers / u64::from(connections));
        let Some(interval) = interval.filter(|_| reported.values().sum::<u64>() > timed) else {
            return Ok(reported);
        };
        let mut measured = reported.clone();
        for (micros, count) in measured.range_mut(interval + 1..) {
            *count = count.saturating_sub(reported.get(&(micros + interval)).map_or(0, |n| *n));
        }
        ensure!(measured.values().sum::<u64>() == timed, "wrk's latencies do not add up");
        Ok(measured)
    }
}

fn quantile_ms(latency: &BTreeMap<u64, u64>, quantile: f64) -> f64 {
    let rank = quantile * latency.values().sum::<u64>() as f64;
    let mut seen = 0;
    let found = latency.iter().find(|&(_, count)| {
        seen += count;
        seen as f64 >= rank
    });
    found.map_or(0.0, |(&micros, _)| micros as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_that_wrk_makes_up_are_taken_out_again() {
        // With a mean interval of 100 µs, one answer after 450 adds samples at 350, 250 and 150.
        let latency = vec![(50, 8), (150, 2), (250, 1), (350, 1), (450, 1)];
        let summary =
            Summary { micros: 1000, answers: 10, refused: 0, late: 0, broken: 0, latency };
        let measured = summary.measured_latency(1).unwrap();
        assert_eq!(measured, [(50, 8), (150, 1), (250, 0), (350, 0), (450, 1)].into());
        assert_eq!(quantile_ms(&measured, 0.5), 0.05);
        assert_eq!(quantile_ms(&measured, 0.99), 0.45);
    }
}
