//! Waiting for a server to come back.
//!
//! `--timeout` bounds one request. A watch, a follower of a log and a waiter for a lock are meant to
//! outlast a restart of the server, so they repeat their request when it has timed out.

use std::time::Duration;
use std::{mem, thread};

use crate::Error;

use crate::cli::output;

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Outage {
    /// Until the server has answered once, its address is more likely wrong.
    answered: bool,
    /// Whether the user has been told that it is away.
    announced: bool,
}

impl Outage {
    /// Repeats `read` for as long as a server that has answered before is away.
    pub(crate) fn ride_out<T>(
        &mut self,
        mut read: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        loop {
            match read() {
                Err(error) if self.answered && is_unavailable(&error) => self.pause(&error),
                result => {
                    self.end();
                    return result;
                }
            }
        }
    }

    /// Whether `error` is worth waiting out, for a caller that has been asked to wait.
    pub(crate) fn explains(&self, error: &Error) -> bool {
        is_unavailable(error) && (self.answered || !matches!(error, Error::NotSent(_)))
    }

    /// Waits before the next attempt, and says why if this is the first.
    pub(crate) fn pause(&mut self, error: &Error) {
        if !mem::replace(&mut self.announced, true) {
            output::note(format_args!("{error}; trying until it is back"));
        }
        thread::sleep(PAUSE);
    }

    /// Notes that the server has answered.
    pub(crate) fn end(&mut self) {
        if mem::take(&mut self.announced) {
            output::note("the server is back");
        }
        self.answered = true;
    }
}

fn is_unavailable(error: &Error) -> bool {
    error.problem().is_none_or(|problem| problem.status == 503)
}
