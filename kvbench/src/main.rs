//! Load, linearizability checks and comparisons for the `kvgroup` server.
//!
//! - [`load`], the default command, puts a workload on a running server, through [`generator`].
//! - [`check`] starts a server, kills it under load, and checks the history that clients saw.
//! - [`compare`] starts the server and its peers, and measures them in turn.

mod check;
mod compare;
mod generator;
mod interrupt;
mod load;
mod process;
mod server;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use terminal::{Usage, printable};

const EXAMPLES: &str = "\
Examples:
  kvbench --clients 64 --writes 400 --acked acked.txt
  kvbench --workload mixed --clients 1,8,64 --duration 5s --json
  kvbench --rate 5000 --clients 256 --duration 10s
  kvbench check --operations 100000 --kills 10
  kvbench compare writes reads

Exit codes: 0 done; 1 requests failed, or a violation was found; 2 wrong usage;
3 could not reach the server, or could not finish.";

/// Puts load on a running server, and reports its rate and latency.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    load: load::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Start a server, kill it at random under load, and check that it stays linearizable
    Check(check::Args),
    /// Measure kvgroup beside kvd, Valkey, etcd and PostgreSQL
    Compare(compare::Args),
}

fn main() -> ExitCode {
    let error = match run(Cli::parse()) {
        Ok(code) => return code,
        Err(error) => error,
    };
    if let Some(usage) = error.downcast_ref::<Usage>() {
        Cli::command().error(clap::error::ErrorKind::ValueValidation, usage).exit();
    }
    eprintln!("kvbench: {}", printable(&format!("{error:#}")));
    ExitCode::from(3)
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    interrupt::catch()?;
    process::raise_descriptor_limit();
    match cli.command {
        None => load::run(&cli.load),
        Some(Command::Check(args)) => check::run(&args),
        Some(Command::Compare(args)) => compare::run(&args),
    }
}
