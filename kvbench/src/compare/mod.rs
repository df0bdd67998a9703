//! `kvbench compare`: the server beside its peers, on one machine, by one method.
//!
//! Each part uses only those after it:
//!
//! - [`scenarios`] are the questions. Each names some servers and the work for them.
//! - The [`lab`] starts them, and has them take turns in shuffled rounds.
//! - A [`turn`] is one server under one load, and what that cost it and the client.
//! - [`peers`] are the servers, and [`report`] turns samples into tables and plots.

mod lab;
mod peers;
mod report;
mod scenarios;
mod turn;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::interrupt;
use crate::terminal::{printable, say};
use lab::{Lab, Settings};
use scenarios::Scenario;

const EXAMPLES: &str = "\
Examples:
  kvbench compare
  kvbench compare writes --clients 64 --entrants kvgroup,valkey --rounds 9
  kvbench compare writes --entrants 'kvgroup,kvgroup --batch 64' --key-bytes 60
  kvbench compare writes reads txn footprint --entrants old=/tmp/kvgroup,new=kvgroup";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What to measure [default: all]
    #[arg(value_enum, value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    #[command(flatten)]
    settings: Settings,
    /// Where JSON, plots and results.md go; what is measured again replaces its earlier figures
    #[arg(long, default_value = "kvbench-results", value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let lab = Lab::new(&args.settings)?;
    let all = Scenario::value_variants();
    let results = report::Directory::open(&args.out, all.iter().map(Scenario::describe).collect())?;
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; measure with `cargo build --release`");
    }

    let mut unfinished = Vec::new();
    for scenario in if args.scenarios.is_empty() { all } else { &args.scenarios } {
        let (name, about) = scenario.describe();
        eprintln!("{name}: {about}");
        let outcome = scenario.run(&lab);
        let cases = lab.take_cases();
        if !cases.is_empty() {
            say(&results.add(&name, &about, cases)?)?;
        }
        interrupt::check()?;
        if let Err(error) = outcome {
            eprintln!("kvbench: {name}: {}", printable(&format!("{error:#}")));
            unfinished.push(name);
        }
    }
    ensure!(unfinished.is_empty(), "could not finish {}", unfinished.join(", "));
    eprintln!("the results are in {}", args.out.display());
    Ok(ExitCode::SUCCESS)
}
