//! The default command: load on a running server.
//!
//! It turns flags into a plan for the generator, and runs that once for each count of clients. With
//! `--acked` it lists what was acknowledged, so that `kvctl verify` can look for it after a crash.

mod report;

use std::cell::RefCell;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::value_parser;

use crate::generator::{Endpoint, Pace, Plan, Schedule, Workload};
use crate::terminal::{Usage, say};
use report::Report;

/// How many keys there are to read, unless `--keys` says.
const KEYS_TO_READ: u64 = 10_000;
const MAX_LOGS: u64 = 10_000_000;
const MAX_VALUE: ByteSize = ByteSize::mib(256);
const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server's URL
    #[arg(long, env = "KV_SERVER", hide_env_values = true, value_name = "URL")]
    #[arg(default_value = "http://127.0.0.1:7001")]
    server: String,
    /// An access token; writes per sync are shown only to an admin's
    #[arg(long, env = "KV_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Trust the certificates in this PEM file, in place of the public authorities
    #[arg(long, env = "KV_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// What one operation is
    #[arg(long, value_enum, default_value = "put")]
    workload: Workload,
    /// Clients, each with one request in flight; a list such as 1,8,64 runs each count in turn
    #[arg(long, default_value = "8", value_delimiter = ',', value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    clients: Vec<u32>,
    /// Operations for each client
    #[arg(long, default_value_t = 200, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    writes: u32,
    /// Run for this long (such as 10s) in place of a number of operations
    #[arg(long, conflicts_with = "writes", value_name = "TIME", value_parser = duration)]
    duration: Option<Duration>,
    /// Start this many operations a second in all, answered or not, and time each from when it was
    /// due; --clients is then the most connections to use
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Pick 12-byte keys at random from this many, or extend this many logs [default: a new key
    /// for each write; 10000 for get and mixed; 4096 for cas]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000_000_000_000))]
    keys: Option<u64>,
    /// The size of each value, such as 100 or 1MiB [default: the text "value of KEY"]
    #[arg(long, value_name = "SIZE", value_parser = value_size)]
    value_size: Option<usize>,
    /// List every acknowledged write in this file, for `kvctl verify`
    #[arg(long, value_name = "FILE", conflicts_with = "value_size")]
    acked: Option<PathBuf>,
    /// Print a line of JSON for each client count
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    args.validate()?;
    let read = |path: &PathBuf| {
        fs::read(path).map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))
    };
    let ca_cert = args.ca_cert.as_ref().map(read).transpose()?;
    let endpoint = Endpoint::new(&args.server, args.token.as_deref(), ca_cert.as_deref())?;
    let open = |path: &PathBuf| {
        kvctl::acked::List::open(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let acked = args.acked.as_ref().map(open).transpose()?.map(RefCell::new).map(Rc::new);
    if args.reads_stored_keys() {
        args.plan(1).fill(&endpoint)?;
    }

    let mut code = ExitCode::SUCCESS;
    for &clients in &args.clients {
        let plan = args.plan(clients);
        let before = endpoint.client.status().ok();
        let tally = plan.run(&endpoint, acked.clone())?;
        let after = tally.cut_short.is_none().then(|| endpoint.client.status().ok()).flatten();
        let report = Report::new(&plan, &tally, before.zip(after));
        // A run that never began has nothing to report but the reason.
        if tally.succeeded() + tally.failed() > 0 {
            say(&if args.json { serde_json::to_string(&report)? } else { report.to_string() })?;
        }
        if tally.finished()?.failed() > 0 {
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

impl Args {
    fn validate(&self) -> Result<(), Usage> {
        if self.acked.is_some() && matches!(self.workload, Workload::Get | Workload::Cas) {
            return Err(Usage("--acked lists written keys, and this workload writes none".into()));
        }
        if self.workload == Workload::Cas && self.keys > Some(MAX_LOGS) {
            return Err(Usage(format!("--workload cas takes --keys up to {MAX_LOGS}")));
        }
        Ok(())
    }

    fn reads_stored_keys(&self) -> bool {
        matches!(self.workload, Workload::Get | Workload::Mixed)
    }

    fn plan(&self, clients: u32) -> Plan {
        let pace = match (self.rate.map(f64::from), self.duration) {
            (None, None) => Pace::Each(self.writes.into()),
            (None, Some(time)) => Pace::For(time),
            (Some(rate), Some(time)) => Pace::Open(Schedule::steady(rate, time.as_secs_f64())),
            (Some(rate), None) => {
                let operations = f64::from(clients) * f64::from(self.writes);
                Pace::Open(Schedule::steady(rate, operations / rate))
            }
        };
        Plan {
            keys: self.keys.or(self.reads_stored_keys().then_some(KEYS_TO_READ)),
            value_bytes: self.value_size,
            progress: true,
            ..Plan::new(self.workload, clients, pace)
        }
    }
}

/// Reads a flag's length of time.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    match kvctl::wire::parse_duration(text)? {
        time if time.is_zero() || time > MAX_DURATION => {
            bail!("it must be more than zero and at most a year")
        }
        time => Ok(time),
    }
}

fn value_size(text: &str) -> Result<usize> {
    match text.parse::<ByteSize>() {
        Ok(size) if size <= MAX_VALUE => Ok(size.as_u64() as usize),
        Ok(_) => bail!("it must be at most {MAX_VALUE}"),
        Err(_) => bail!("not a size; write it like 100, 4KiB or 1MB"),
    }
}
