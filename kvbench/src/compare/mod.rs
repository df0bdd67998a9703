//! `kvbench compare`: the server beside its peers, on one machine, by one method.
//!
//! A [`scenarios::Scenario`] starts a [`peers::Peer`] for each [`entrant::Entrant`], has the
//! [`drivers`] put work on them in turn, and hands the samples to [`report`].

mod drivers;
mod entrant;
mod gauges;
mod lab;
mod peers;
mod report;
mod scenarios;
mod slow_disk;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ValueEnum, value_parser};

use crate::{Usage, interrupt, printable, say};
use entrant::Entrant;
use lab::Lab;
use scenarios::Scenario;

const EXAMPLES: &str = "\
Examples:
  kvbench compare
  kvbench compare writes --clients 64 --entrants kvgroup,valkey --rounds 9
  kvbench compare slow-writes --entrants 'kvgroup,kvgroup --gather'
  kvbench compare writes --entrants 'old=/tmp/kvgroup,new=target/release/kvgroup'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// What to measure [default: all]
    #[arg(value_enum, value_name = "SCENARIO")]
    scenarios: Vec<Scenario>,
    /// Who takes part, each as `[LABEL=]PROGRAM [FLAGS]`: kvgroup, kvd, valkey, etcd, postgres, or
    /// the path of another kvgroup. Ratios are taken to the first [default: by scenario]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    entrants: Vec<Entrant>,
    /// Client counts, such as 1,8,64 [default: by scenario]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    clients: Vec<u32>,
    /// How many times each entrant takes its turn
    #[arg(long, default_value_t = 5, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1000))]
    rounds: u32,
    /// The length of a turn
    #[arg(long, default_value_t = 2, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// How many keys the work is spread over
    #[arg(long, default_value_t = 1_000_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(2..=100_000_000))]
    keys: u64,
    /// Where JSON, plots and results.md go; what is measured again replaces its earlier figures
    #[arg(long, default_value = "kvbench-results", value_name = "DIR")]
    out: PathBuf,
    /// A directory on the disk to measure; the stores are made inside it and removed afterwards
    #[arg(long, default_value = "/var/tmp", value_name = "DIR")]
    scratch: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    for (index, entrant) in args.entrants.iter().enumerate() {
        if args.entrants[..index].iter().any(|other| other.label == entrant.label) {
            let label = &entrant.label;
            Err(Usage(format!("two entrants are called {label}; name them, as in old=PROGRAM")))?;
        }
    }
    let results = report::Directory::open(&args.out)?;
    let lab = Lab::new(args)?;
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; measure with `cargo build --release`");
    }

    let all = Scenario::value_variants();
    let mut unfinished = Vec::new();
    for scenario in if args.scenarios.is_empty() { all } else { &args.scenarios } {
        let name = scenario.name();
        eprintln!("{name}: {}", scenario.about());
        let mut cases = Vec::new();
        let outcome = scenario.run(&lab, &mut cases);
        if !cases.is_empty() {
            say(&results.add(*scenario, cases)?)?;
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
