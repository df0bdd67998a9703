//! `kvctl lock`: running a command while holding a lock.
//!
//! The lock is a key that holds its owner's id and lives on a lease. Its time to live is counted from
//! when the last successful renewal was *sent*, which is no later than the server's own count began:
//!
//! | share of the time to live | what happens |
//! |---|---|
//! | 1/4 | the next renewal is sent, and repeated until one succeeds |
//! | 2/3 | the command gets SIGTERM |
//! | 9/10 | the command gets SIGKILL |
//!
//! Two processes share the work, so that the command never runs on if one of them is killed:
//!
//! ```text
//! kvctl lock            `acquire` and `key` talk to the server; `supervise` keeps the table above
//! └─ watchdog           `watchdog` passes signals on, and kills the job if kvctl dies
//!    └─ the command     `job`: it leads a process group, and may have `descendants` outside it
//! ```

mod acquire;
mod descendants;
mod job;
mod key;
mod supervise;
mod terminal;
mod watchdog;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use kvctl::wire::{Ttl, parse_duration};
use rustix::process::Pid;

use crate::failure::Result;
use crate::settings::Settings;
use key::LockKey;

/// Run a command while holding a lock
///
/// The lock is renewed while the command runs, and released when it ends. KV_FENCING_TOKEN gives
/// the command a number that is higher for each new holder. If the lock cannot be renewed, the
/// command and all its descendants are stopped before it can lapse.
///
/// The exit code is the command's own; or 1 if another holds the lock, or 3 if it was lost.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kvctl lock nightly-report -- ./report.sh
  kvctl lock deploy --wait 5m -- sh -c './deploy.sh --fence $KV_FENCING_TOKEN'")]
pub(crate) struct Lock {
    /// The key that stands for the lock
    key: String,
    /// How long the lock outlives a holder that has vanished; at least 1s
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_ttl)]
    ttl: Ttl,
    /// If another holds the lock, wait in line: this long, or without limit
    #[arg(long, value_name = "DURATION", value_parser = parse_wait)]
    wait: Option<Option<Duration>>,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub(crate) fn run(self, settings: &Settings) -> Result<ExitCode> {
        let wait = self.wait.map_or(Duration::ZERO, |limit| limit.unwrap_or(Duration::MAX));
        let mut key = LockKey::new(settings, self.key, self.ttl)?;
        let held = acquire::acquire(&mut key, wait)?;
        let ended = supervise::run(&self.command, &key, held, settings.json);
        key.release(ended.is_ok());
        ended
    }
}

/// Plays the part of a helper process, if `lock` started this process as one.
pub(crate) fn run_if_helper() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    match arguments.next()?.to_str()? {
        watchdog::FLAG => watchdog::main(arguments),
        terminal::FLAG => terminal::main(arguments),
        _ => None,
    }
}

fn parse_pid(argument: OsString) -> Option<Pid> {
    Pid::from_raw(argument.to_str()?.parse().ok().filter(|&pid| pid > 0)?)
}

fn parse_ttl(text: &str) -> Result<Ttl, String> {
    match text.parse::<Ttl>() {
        Ok(ttl) if ttl.get() < Duration::from_secs(1) => {
            Err("under 1s leaves no time to renew the lock".to_owned())
        }
        ttl => ttl.map_err(|error| error.to_string()),
    }
}

/// A `--wait` without a limit takes a key that follows it for one.
fn parse_wait(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| {
        format!("{error}; if this is the key, put it first: kvctl lock KEY --wait -- COMMAND")
    })
}
