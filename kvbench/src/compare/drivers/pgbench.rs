//! `pgbench`, with prepared statements, each a transaction of its own under READ COMMITTED.

use std::fs;

use anyhow::{Context, Result};

use super::{Job, Outcome, VALUE_BYTES};
use crate::compare::peers::{Peer, postgres};
use crate::compare::report::quantile;
use crate::generator::{APPENDS_PER_TRUNCATION, LOGS, Workload};
use crate::process::output_of;

const KEYS_TABLE: &str = "CREATE TABLE IF NOT EXISTS keys (key text PRIMARY KEY, value bytea)";

const UPSERT: &str = r"
\set key 100000000000 + random(0, :keys - 1)
INSERT INTO keys VALUES (:key, :value) ON CONFLICT (key) DO UPDATE SET value = excluded.value;
";

const LOGS_TABLE: &str = "
DROP TABLE IF EXISTS logs;
CREATE TABLE logs (log bigint, seqno bigint, value bytea, PRIMARY KEY (log, seqno));
";

/// Each client goes round its own logs. `\gset` ends the run if an append stores no row.
const APPEND: &str = r"
\if :extended = 1 AND random(1, :appends_per_truncation) = 1
  \set extended 0
  DELETE FROM logs WHERE log = :log AND seqno < :head;
\else
  \set log :client_id * :logs_each + :count % :logs_each
  \set previous :count / :logs_each
  \set count :count + 1
  \set extended 1
  INSERT INTO logs SELECT log, seqno + 1, :value FROM logs
    WHERE log = :log AND seqno = :previous FOR KEY SHARE RETURNING seqno AS head \gset
\endif
";

pub(super) fn run(job: &Job, peer: &Peer) -> Result<Outcome> {
    let logs_each = LOGS.div_ceil(job.clients.into());
    let (tables, statements) = if job.workload == Workload::Cas {
        let logs = logs_each * u64::from(job.clients);
        let first_entries = format!("INSERT INTO logs SELECT generate_series(0, {logs} - 1), 0");
        (format!("{LOGS_TABLE}{first_entries}"), APPEND)
    } else {
        (KEYS_TABLE.to_owned(), UPSERT)
    };
    output_of(postgres::client("psql", peer)?.args(["-X", "-c", &tables]))?;

    let directory = tempfile::tempdir_in(&peer.site.directory)?;
    let script = directory.path().join("script.sql");
    fs::write(&script, statements)?;
    let mut pgbench = postgres::client("pgbench", peer)?;
    // Its clock runs while it connects, though its rate leaves that time out.
    let seconds = job.seconds + job.clients / 200;
    pgbench.args(["-n", "-M", "prepared", "-c", &job.clients.to_string()]);
    pgbench.args(["-T", &seconds.to_string(), "--log", "-f"]).arg(&script);
    for (name, value) in [
        ("keys", job.keys),
        ("logs_each", logs_each),
        ("appends_per_truncation", APPENDS_PER_TRUNCATION),
        ("count", 0),
        ("extended", 0),
    ] {
        pgbench.arg(format!("-D{name}={value}"));
    }
    pgbench.arg(format!("-Dvalue={}", "v".repeat(VALUE_BYTES)));
    let output = output_of(pgbench.current_dir(&directory))?;
    let rate = output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());

    fs::remove_file(script)?;
    let log = fs::read_dir(&directory)?.next().context("pgbench left no log")??;
    let log = fs::read_to_string(log.path())?;
    let micros = |line: &str| line.split(' ').nth(2)?.parse().ok();
    let latencies: Vec<f64> = log.lines().filter_map(micros).collect();
    Ok(Outcome {
        succeeded: latencies.len() as f64,
        failed: (log.lines().count() - latencies.len()) as u64,
        per_second: rate
            .context("pgbench spent its whole turn connecting; raise --seconds")?
            .parse()?,
        p50_ms: quantile(&latencies, 0.5).unwrap_or_default() / 1000.0,
        p99_ms: quantile(&latencies, 0.99).unwrap_or_default() / 1000.0,
    })
}
