//! `valkey-benchmark`, which stops with an error at the first refusal.

use std::process::Command;

use anyhow::{Context, Result};

use super::{Job, Outcome, VALUE_BYTES};
use crate::compare::peers::valkey;
use crate::generator::{PUTS_PER_TXN, Workload};
use crate::process::output_of;

const SET: [&str; 3] = ["SET", "__rand_int__", "__data__"];
const GET: [&str; 2] = ["GET", "__rand_int__"];

pub(super) fn run(job: &Job, port: u16) -> Result<Outcome> {
    let pipeline = if job.workload == Workload::Txn { PUTS_PER_TXN } else { 1 };
    let mut command = command(port, job.keys)?;
    command.args(["-c", &job.clients.to_string(), "-P", &pipeline.to_string()]);
    command.args(["--duration", &job.seconds.to_string(), "--"]);
    command.args(if job.workload == Workload::Get { &GET[..] } else { &SET });
    let csv = output_of(&mut command)?;
    let per_second = column(&csv, "rps")?;
    Ok(Outcome {
        succeeded: per_second * f64::from(job.seconds),
        failed: 0,
        per_second,
        p50_ms: column(&csv, "p50_latency_ms")?,
        p99_ms: column(&csv, "p99_latency_ms")?,
    })
}

/// Stores each of the first `keys` keys.
pub(crate) fn fill(port: u16, keys: u64) -> Result<()> {
    let mut command = command(port, keys)?;
    command.args(["--sequential", "-n", &keys.to_string(), "-c", "4", "-P", "1000", "--"]);
    output_of(command.args(SET)).map(drop)
}

fn command(port: u16, keys: u64) -> Result<Command> {
    let mut command = Command::new(valkey::find("valkey-benchmark")?);
    command.args(["-h", "127.0.0.1", "-p", &port.to_string(), "--csv"]);
    command.args(["-r", &keys.to_string(), "-d", &VALUE_BYTES.to_string()]);
    Ok(command)
}

fn column(csv: &str, name: &str) -> Result<f64> {
    let mut rows = csv.lines().rev().map(|row| row.split(',').map(|cell| cell.trim_matches('"')));
    let cell = rows.next().zip(rows.next()).and_then(|(values, names)| {
        names.zip(values).find(|&(found, _)| found == name)?.1.parse().ok()
    });
    cell.with_context(|| format!("valkey-benchmark printed no {name}"))
}
