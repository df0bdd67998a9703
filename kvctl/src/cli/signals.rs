//! Catching signals.
//!
//! A signal handler may do next to nothing, so each signal is passed to an ordinary thread, where
//! any code can run.

use std::{fs, thread};

use rustix::process::Signal;
use signal_hook::iterator::Signals;

use crate::cli::failure::{Failure, Result};

/// Calls `handler`, on a thread of its own, for each of these signals from now on.
///
/// A signal that was ignored at the start, as SIGHUP is under `nohup`, stays ignored.
pub(crate) fn handle(
    signals: impl IntoIterator<Item = Signal>,
    handler: impl FnMut(Signal) + Send + 'static,
) -> Result {
    // With SIGCHLD ignored, a child's exit code would be thrown away. SIGALRM is how a supervisor
    // has its watchdog kill the command.
    let ignored = ignored_mask() & !bit(Signal::CHILD) & !bit(Signal::ALARM);
    let wanted = signals.into_iter().filter(|&signal| ignored & bit(signal) == 0);
    let mut caught = Signals::new(wanted.map(Signal::as_raw))
        .map_err(|error| Failure::unfinished(format!("cannot catch signals: {error}")))?;
    thread::spawn(move || caught.forever().filter_map(Signal::from_named_raw).for_each(handler));
    Ok(())
}

fn bit(signal: Signal) -> u64 {
    1 << (signal.as_raw() - 1)
}

/// Only Linux tells this without `unsafe`; elsewhere no signal counts as ignored.
fn ignored_mask() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
