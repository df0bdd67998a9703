//! `kvbench check`: is the server linearizable, also across `kill -9`?
//!
//! A [`trial`] sends the requests of a [`script`] and records a [`history`]. The [`verdict`] is
//! whether some order of it fits the [`model`].

mod exchange;
mod gate;
mod history;
mod model;
#[cfg(test)]
mod planted_faults;
mod script;
mod trial;
mod verdict;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::value_parser;

use crate::{load, say, server};
use history::Answer;
use verdict::Verdict;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The server to start: a path, or a name to find beside kvbench or on the PATH
    #[arg(long, default_value = "kvgroup")]
    program: String,
    /// How many operations to record, at least
    #[arg(long, default_value_t = 100_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(1..=100_000_000))]
    operations: u64,
    /// How many times to kill the server under load
    #[arg(long, default_value_t = 10, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(..=1_000_000))]
    kills: u32,
    /// Concurrent clients
    #[arg(long, default_value_t = 16, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=256))]
    clients: u32,
    /// Decides the requests and when the kills come, but not how they interleave [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How long the checker may search each group of about 1,000 operations
    #[arg(long, default_value = "30s", value_name = "TIME", value_parser = load::duration)]
    timeout: Duration,
    /// Where to make a directory for the store, which is kept only if the check does not pass
    #[arg(long, default_value = ".", value_name = "DIR")]
    scratch: PathBuf,
    /// Flags for the server, such as `-- --batch 4`
    #[arg(last = true, value_name = "SERVER FLAGS")]
    server_flags: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let program = server::find(&args.program)?;
    let mut directory = tempfile::Builder::new()
        .prefix("kvbench-check-")
        .tempdir_in(&args.scratch)
        .with_context(|| format!("cannot make a directory in {}", args.scratch.display()))?;
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..1 << 32));
    eprintln!("seed {seed}");

    let start = Instant::now();
    let (mut history, outcome) = trial::run(args, seed, &program, directory.path());
    if history.is_empty() {
        return outcome.map(|()| ExitCode::from(3));
    }
    let ran = start.elapsed().as_secs_f64();
    let verdict = verdict::judge(&mut history, args.timeout)?;
    if outcome.is_ok() {
        say(&format!(
            "{} operations and {} kills in {ran:.1} s, {} writes unanswered; checked in {:.1} s",
            history.len(),
            args.kills,
            history.iter().filter(|event| event.answer == Answer::Unknown).count(),
            start.elapsed().as_secs_f64() - ran,
        ))?;
        if verdict == Verdict::Linearizable {
            say("linearizable")?;
            return Ok(ExitCode::SUCCESS);
        }
    }

    directory.disable_cleanup(true);
    let kept = directory.path();
    verdict::save(&history, &kept.join("history.jsonl")).context("cannot save the history")?;
    eprintln!("the history, the store and the server's output are in {}", kept.display());
    match verdict {
        Verdict::Violation { group } => {
            let page = kept.join("violation.html");
            say(&format!("violation: no order explains group {group}; see {}", page.display()))?;
            verdict::draw(&history, group, args.timeout, &page)?;
            return Ok(ExitCode::FAILURE);
        }
        Verdict::Inconclusive { groups } => say(&format!(
            "inconclusive: the search timed out on {groups} groups; raise --timeout or lower --clients"
        ))?,
        Verdict::Linearizable => {}
    }
    outcome.map(|()| ExitCode::from(3))
}
