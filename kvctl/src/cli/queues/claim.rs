//! `kvctl claim`. A job is finished with `kvctl del KEY --if-match VERSION`.
//!
//! A claim whose outcome is unknown may have hidden jobs, but only until it lapses. So a worker that
//! has been asked to wait simply claims again after an outage.

use std::time::{Duration, Instant};

use crate::wire::{KeyInfo, ProblemKind, parse_duration};
use crate::{ClaimOptions, Client};
use serde_json::json;

use super::DeadLetters;
use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::settings::Settings;
use crate::cli::when::parse_version;
use crate::cli::{FULL_PAGE, LONG_POLL, hints, output};

/// Take jobs from a queue for a time, or extend a claim, or give a job back
///
/// A line is a job's key, its new version, how often it has been claimed, and its value, with tabs
/// between. Finish it with `kvctl del KEY --if-match VERSION`, or it returns to the queue when the
/// claim lapses. With no job to take, the exit code is 1.
///
/// With --key it extends that job's claim and prints its new version, or gives the job back.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl claim jobs/ --for 5m --wait
  kvctl claim --key jobs/0000000000000042-000 --if-match 43 --for 5m
  kvctl claim --key jobs/0000000000000042-000 --if-match 44 --for 0")]
pub(crate) struct Claim {
    /// The queue: a prefix that ends in a separator, such as jobs/
    #[arg(required_unless_present = "key", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    prefix: Option<String>,
    /// How long until the claim lapses, 30s by default; with --key, 0 gives the job back
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    hold: Option<Duration>,
    /// Take up to this many jobs, instead of one
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=FULL_PAGE))]
    limit: Option<u64>,
    /// If there is no job, wait for one: this long, or without limit
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    wait: Option<Option<Duration>>,
    #[command(flatten)]
    dead_letters: DeadLetters,
    /// The job whose claim to extend or end
    #[arg(long, conflicts_with_all = ["prefix", "limit", "wait", "dead"], requires_all = ["if_match", "hold"])]
    key: Option<String>,
    /// The private key of --cert, which other commands take as --key
    #[arg(id = "cert_key", long = "cert-key", value_name = "FILE", env = "KV_CERT_KEY")]
    _cert_key: Option<std::ffi::OsString>,
    /// The version that its claim gave that job
    #[arg(long, value_name = "VERSION", value_parser = parse_version, conflicts_with = "prefix")]
    if_match: Option<u64>,
}

impl Claim {
    pub(crate) fn run(self, settings: &Settings) -> Result {
        let client = settings.client()?;
        if let (Some(key), Some(version), Some(hold)) = (&self.key, self.if_match, self.hold) {
            return extend(&client, key, version, hold, settings);
        }
        let prefix = self.prefix.unwrap_or_default();
        hints::prefix(Some(&prefix), settings);
        let options = ClaimOptions::default().hold(self.hold).limit(self.limit);
        let wait = self.wait.map_or(Duration::ZERO, |limit| limit.unwrap_or(Duration::MAX));
        let jobs = take(&client, &prefix, options, &self.dead_letters, wait)?;
        if settings.json {
            output::json(&json!({"keys": jobs}))
        } else {
            output::text(jobs.iter().map(line).collect::<String>())
        }
    }
}

/// Claims at least one job, waiting up to `wait` for it and for a server that is away.
fn take(
    client: &Client,
    prefix: &str,
    options: ClaimOptions,
    dead_letters: &DeadLetters,
    wait: Duration,
) -> Result<Vec<KeyInfo>> {
    let started = Instant::now();
    let left = || Some(wait.saturating_sub(started.elapsed())).filter(|left| !left.is_zero());
    let mut outage = Outage::default();
    loop {
        let options = options.wait(left().map(|left| left.min(LONG_POLL)));
        match dead_letters.claim(client, prefix, options) {
            Ok(None) => outage.end(),
            Ok(Some(jobs)) => {
                outage.end();
                if !jobs.is_empty() {
                    return Ok(jobs);
                }
                if left().is_none() {
                    return Err(Failure::no(format!("there is no job to take under {prefix:?}")));
                }
            }
            Err(error) if left().is_some() && outage.explains(&error) => outage.pause(&error),
            Err(error) => return Err(error.into()),
        }
    }
}

fn extend(client: &Client, key: &str, version: u64, hold: Duration, settings: &Settings) -> Result {
    const STALE: &str = "the job has been claimed or changed since";
    match client.extend_claim(key, version, hold) {
        Err(error) if error.is(ProblemKind::ConditionFailed) => {
            Err(Failure::from(error).context(STALE))
        }
        Err(error) => Err(error.into()),
        Ok(None) if !hold.is_zero() => Err(Failure::no(STALE)),
        Ok(version) if settings.json => output::json(&json!({"key": key, "version": version})),
        Ok(Some(version)) if !hold.is_zero() => output::line(version),
        Ok(_) => output::line("given back"),
    }
}

fn line(job: &KeyInfo) -> String {
    let value = job.value.as_ref().map(|value| output::field(value.as_bytes())).unwrap_or_default();
    format!("{}\t{}\t{}\t{value}\n", job.name(), job.version, job.attempts.unwrap_or(0))
}
