//! `kvctl lock`: running a command while holding a lock.
//!
//! The lock is a [`key`] that holds its owner's id and lives on a lease. [`acquire`] waits in line for
//! it, and [`supervise`] then keeps the command from outliving it.

mod acquire;
mod key;

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use crate::wire::{Ttl, parse_duration};

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::supervise::{self, Ending, Hold, Supervisor, Task, parse_ttl};
use key::{HeldLock, LockKey};

/// Run a command while holding a lock
///
/// The lock is renewed while the command runs, and released when it ends. Waiters are served in order
/// of arrival, and wait through an outage. KV_FENCING_TOKEN gives the command a number that is higher
/// for each new holder. That is the only protection if the machine is paused for longer than --ttl.
///
/// If the lock is deleted, or goes unrenewed for 2/3 of --ttl, the command and all its descendants
/// get SIGTERM. They get SIGKILL before it can lapse, and also if kvctl is killed. Other signals are
/// passed on, but Ctrl-Z is ignored.
///
/// The exit code is the command's own, as a shell would give it. It is 1 if another holds the lock,
/// and 3 if the lock was lost.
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
        let ended = run_holding(&key, held, &self.command, settings.json);
        key.release(ended.is_ok());
        ended
    }
}

fn run_holding(
    key: &LockKey,
    held: HeldLock,
    command: &[OsString],
    json: bool,
) -> Result<ExitCode> {
    let (HeldLock { fencing_token, since }, ttl) = (held, key.ttl.get());
    if since.elapsed() >= ttl / 2 {
        return Err(Failure::unfinished(acquire::TOO_SLOW));
    }
    let supervisor = Supervisor::new();
    let signals = supervisor.signal_sender();
    supervise::catch_signals(move |signal| signals.send(signal))?;
    let variables = &[("KV_FENCING_TOKEN", fencing_token.to_string())];
    let (task, key) = (Task { command, variables, input: None, json }, key.clone());
    let renew = move |since| key.keep(HeldLock { fencing_token, since });
    match supervisor.run(task, Hold { what: "the lock", ttl, since }, renew)? {
        Ending::Exited(code) => Ok(code.into()),
        Ending::Stopped(reason) => Err(Failure::unfinished(reason)),
    }
}

/// A `--wait` without a limit takes a key that follows it for one.
fn parse_wait(text: &str) -> Result<Duration, String> {
    parse_duration(text).map_err(|error| {
        format!("{error}; if this is the key, put it first: kvctl lock KEY --wait -- COMMAND")
    })
}
