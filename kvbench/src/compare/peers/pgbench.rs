//! PostgreSQL's load, which alone does not come from our own client.
//!
//! Its protocol needs a login and prepared statements, and `pgbench` already has both, in one thread
//! of C. Each statement is a transaction of its own under READ COMMITTED.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::postgres;
use super::site::Site;
use crate::generator::{APPENDS_PER_TRUNCATION, KEY_DIGITS, LOGS, Pace, Plan, Tally, Workload};
use crate::process::output_of;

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

/// Stores every key of the plan, and leaves no vacuum or checkpoint owing.
pub(super) fn fill(plan: &Plan, site: &Site, port: u16) -> Result<()> {
    let (key, value, keys) = (key(plan, "n::text"), value(plan), plan.keys.unwrap_or_default());
    let table = "CREATE TABLE keys (key text PRIMARY KEY, value bytea)";
    let rows =
        format!("INSERT INTO keys SELECT {key}, '{value}' FROM generate_series(0, {keys} - 1) n");
    execute(site, port, &[table, &rows, "VACUUM ANALYZE", "CHECKPOINT"])
}

/// Runs a closed loop of upserts or appends.
pub(super) fn run(plan: &Plan, site: &Site, port: u16) -> Result<Tally> {
    let Pace::For(time) = plan.pace else { bail!("pgbench runs only for a length of time") };
    let logs_each = LOGS.div_ceil(plan.clients.into());
    let statements = if plan.workload == Workload::Cas {
        let logs = logs_each * u64::from(plan.clients);
        let first_entries = format!("INSERT INTO logs SELECT generate_series(0, {logs} - 1), 0");
        execute(site, port, &[LOGS_TABLE, &first_entries])?;
        APPEND.to_owned()
    } else {
        format!(
            "\\set n random(0, :keys - 1)\nINSERT INTO keys VALUES ({}, :value) \
             ON CONFLICT (key) DO UPDATE SET value = excluded.value;",
            key(plan, ":n")
        )
    };

    let directory = tempfile::tempdir_in(&site.directory)?;
    let script = directory.path().join("script.sql");
    fs::write(&script, statements)?;
    let mut pgbench = postgres::client("pgbench", site, port)?;
    // Its clock runs while it connects, though its rate leaves that time out.
    let seconds = time.as_secs_f64().ceil() as u32 + plan.clients / 200;
    pgbench.args(["-n", "-M", "prepared", "-c", &plan.clients.to_string()]);
    pgbench.args(["-T", &seconds.to_string(), "--log", "-f"]).arg(&script);
    for (name, value) in [
        ("keys", plan.keys.unwrap_or_default()),
        ("logs_each", logs_each),
        ("appends_per_truncation", APPENDS_PER_TRUNCATION),
        ("count", 0),
        ("extended", 0),
    ] {
        pgbench.arg(format!("-D{name}={value}"));
    }
    pgbench.arg(format!("-Dvalue={}", value(plan)));
    let output = output_of(pgbench.current_dir(&directory))?;
    let rate = output.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    let rate = rate.context("pgbench spent its whole turn connecting; raise --seconds")?;

    fs::remove_file(script)?;
    let log = fs::read_dir(&directory)?.next().context("pgbench left no log")??;
    let mut tally = Tally::new()?;
    for line in fs::read_to_string(log.path())?.lines() {
        match line.split(' ').nth(2).and_then(|micros| micros.parse().ok()) {
            Some(micros) => tally.succeed(Duration::from_micros(micros)),
            None => tally.fail("failed", line, 1),
        }
    }
    tally.writes = tally.succeeded();
    tally.elapsed = Duration::try_from_secs_f64(tally.writes as f64 / rate.parse::<f64>()?)?;
    Ok(tally)
}

/// The SQL for the key with this number.
fn key(plan: &Plan, number: &str) -> String {
    format!("'{}' || lpad({number}, {KEY_DIGITS}, '0')", plan.key_prefix)
}

fn value(plan: &Plan) -> String {
    "v".repeat(plan.value_bytes.unwrap_or_default())
}

fn execute(site: &Site, port: u16, statements: &[&str]) -> Result<()> {
    let mut psql = postgres::client("psql", site, port)?;
    psql.args(["-X", "-v", "ON_ERROR_STOP=1"]).args(statements.iter().flat_map(|sql| ["-c", sql]));
    output_of(&mut psql).map(drop)
}
