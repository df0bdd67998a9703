//! Waiting for a server to come back, in commands that run until they are stopped.

use std::thread;
use std::time::Duration;

use kvctl::Error;

use crate::output;

const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Outage {
    /// Until the server has answered once, its address is more likely wrong.
    answered: bool,
}

impl Outage {
    /// Repeats `read` for as long as a server that has answered before is away.
    pub(crate) fn ride_out<T>(
        &mut self,
        mut read: impl FnMut() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut away = false;
        loop {
            match read() {
                Err(error) if self.answered && error.problem().is_none_or(|p| p.status == 503) => {
                    if !away {
                        output::note(format_args!("{error}; trying until it is back"));
                    }
                    away = true;
                    thread::sleep(PAUSE);
                }
                result => {
                    if away {
                        output::note("the server is back");
                    }
                    self.answered = true;
                    return result;
                }
            }
        }
    }
}
