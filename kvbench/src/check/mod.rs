//! `kvbench check`: is the server linearizable, also across `kill -9` and takeovers?
//!
//! A history is linearizable if each request seems to take effect at one instant between its call
//! and its answer. A lost write, a stale read and half a transaction all break that, so one test
//! finds them all. A [`trial`] sends the requests of a [`script`] and records a [`history`]. The
//! [`verdict`] is whether some order of it fits the [`model`].

mod args;
mod contention;
mod deadline;
mod etcd;
mod exchange;
mod gate;
mod history;
mod lock;
mod model;
#[cfg(test)]
mod planted_faults;
mod queue;
mod script;
mod servers;
mod trial;
mod verdict;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::server;
use crate::terminal::say;
pub(crate) use args::Args;
use args::Fault;
use history::Answer;
use verdict::Verdict;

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
            "{} operations and {} {} in {ran:.1} s, {} writes unanswered; checked in {:.1} s",
            history.len(),
            args.kills,
            if args.fault == Fault::Kill { "kills" } else { "takeovers" },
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
