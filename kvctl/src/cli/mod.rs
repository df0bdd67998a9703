//! The command line: a thin layer over the library, made for shells and scripts.
//!
//! Each command is a `clap::Args` struct with a `run` method, in a file of its own, and its doc
//! comment is its help. The modules that commands share form a stack, in which each uses only those
//! below it:
//!
//! ```text
//! settings   the global flags, and the client that they describe
//! input      files and standard input
//! output     results and notes, safe for a terminal
//! failure    a message and an exit code, which `report` prints once `run` has returned
//! ```

mod acked;
mod compact;
mod failure;
mod health;
mod hints;
mod history;
mod input;
mod keys;
mod leases;
mod lines;
mod lock;
mod logs;
mod offline;
mod outage;
mod output;
mod progress;
mod queues;
mod report;
mod rollback;
mod settings;
mod signals;
mod spool;
mod status;
mod supervise;
mod transfer;
mod view;
mod when;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use failure::Result;
use settings::Settings;

/// The most keys or entries that the server puts on a page.
const FULL_PAGE: u64 = 1000;

/// How long a request waits if it is repeated until something happens.
const LONG_POLL: Duration = Duration::from_secs(15);

const AFTER_HELP: &str = "\
Examples:
  kvctl put greeting hello
  kvctl get greeting
  kvctl watch --prefix config/
  kvctl lock deploy -- ./deploy.sh
  kvctl help put

Exit codes:
  0  done
  1  the answer is no: absent, condition failed, writes missing, damage found
  2  wrong usage, or input that cannot be used
  3  could not reach the server, or could not finish

Results go to standard output, and all else to standard error. Prefixes are never patterns. An empty
variable counts as unset, and proxy variables are ignored.";

/// The command line of the kvgroup key-value server
#[derive(Parser)]
#[command(version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    Get(keys::Get),
    Put(keys::Put),
    Edit(keys::Edit),
    Del(keys::Del),
    List(keys::List),
    Du(keys::Du),
    Txn(keys::Txn),
    Watch(keys::Watch),
    History(history::History),
    Rollback(rollback::Rollback),
    #[command(subcommand)]
    Lease(leases::Lease),
    Env(keys::Env),
    Lock(lock::Lock),
    Push(queues::Push),
    Work(queues::Work),
    Claim(queues::Claim),
    #[command(subcommand)]
    Log(logs::Log),
    Status(status::Status),
    Health(health::Health),
    Compact(compact::Compact),
    Load(acked::Load),
    Verify(acked::Verify),
    Export(transfer::Export),
    Import(transfer::Import),
    Backup(offline::Backup),
    Restore(offline::Restore),
    #[command(subcommand)]
    Archive(offline::Archive),
    Check(offline::Check),
    Repair(offline::Repair),
    /// Print a script that completes kvctl's commands in a shell
    #[command(after_help = "Examples:
  source <(kvctl completions bash)
  kvctl completions fish > ~/.config/fish/completions/kvctl.fish")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    if let Some(code) = supervise::run_if_helper() {
        return code;
    }
    let matches = Cli::command().mut_args(ignore_empty_variable).get_matches();
    let Cli { command, settings } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(command, &settings)
        .unwrap_or_else(|failure| report::failure(failure, settings.json, &settings.server))
}

/// An empty variable means unset, since that is how Compose passes one that has no value.
fn ignore_empty_variable(flag: Arg) -> Arg {
    match flag.get_env().and_then(env::var_os) {
        Some(value) if value.is_empty() => flag.env(None),
        _ => flag,
    }
}

fn run(command: Command, settings: &Settings) -> Result<ExitCode> {
    match command {
        Command::Get(get) => get.run(settings),
        Command::Put(put) => put.run(settings),
        Command::Edit(edit) => edit.run(settings),
        Command::Del(del) => del.run(settings),
        Command::List(list) => list.run(settings),
        Command::Du(du) => du.run(settings),
        Command::Txn(txn) => txn.run(settings),
        Command::Watch(watch) => watch.run(settings),
        Command::History(history) => history.run(settings),
        Command::Rollback(rollback) => rollback.run(settings),
        Command::Lease(lease) => lease.run(settings),
        Command::Env(env) => env.run(settings),
        Command::Lock(lock) => return lock.run(settings),
        Command::Push(push) => push.run(settings),
        Command::Work(work) => work.run(settings),
        Command::Claim(claim) => claim.run(settings),
        Command::Log(log) => log.run(settings),
        Command::Status(status) => status.run(settings),
        Command::Health(health) => health.run(settings),
        Command::Compact(compact) => compact.run(settings),
        Command::Load(load) => load.run(settings),
        Command::Verify(verify) => verify.run(settings),
        Command::Export(export) => export.run(settings),
        Command::Import(import) => import.run(settings),
        Command::Backup(backup) => backup.run(settings),
        Command::Restore(restore) => restore.run(settings),
        Command::Archive(archive) => archive.run(settings),
        Command::Check(check) => check.run(settings),
        Command::Repair(repair) => repair.run(settings),
        Command::Completions { shell } => {
            // The generator panics if its output fails, as a closed pipe does.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "kvctl", &mut script);
            output::bytes(&script)
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_examples_and_every_flag_has_help() {
        let mut commands: Vec<_> = Cli::command().get_subcommands().cloned().collect();
        while let Some(command) = commands.pop() {
            let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(examples.contains("kvctl "), "{command} has no example");
            for flag in command.get_arguments() {
                assert!(flag.get_help().is_some(), "{command}: {} has no help", flag.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
        Cli::command().debug_assert();
    }
}
