//! Repeating a request until it is answered or the time is up, and what is known by then.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use kvd::wire::{Outcome, ProblemKind};
use ureq::http::HeaderName;

use super::attempt::{Fault, Response};
use super::request::Request;
use super::{Client, Error};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Pauses that double, each shortened at random so that clients do not come back together.
#[derive(Debug)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(FIRST_PAUSE)
    }

    pub(super) fn next_pause(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
        pause
    }
}

impl Client {
    /// Sends `request` until `read` has made something of a whole answer.
    pub(super) fn call<T>(
        &self,
        mut request: Request,
        read: impl Fn(Response) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        if self.retries && request.writes {
            request.headers.push((HeaderName::from_static("idempotency-key"), unique_key()?));
        }
        let deadline = Instant::now() + self.timeout + request.wait;
        // An answer that vanishes without a trace must leave time for another attempt.
        let mut patience = if self.retries { self.timeout / 2 } else { self.timeout };
        let mut backoff = Backoff::new();
        let mut doubt: Option<Fault> = None;
        loop {
            let fault = match self.attempt(&request, patience).and_then(&read) {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            let pause = self.least_pause(&fault).map(|least| least + backoff.next_pause());
            let left = deadline.saturating_duration_since(Instant::now());
            let Some(pause) = pause.filter(|&pause| pause + FIRST_PAUSE < left) else {
                return Err(conclude(fault, doubt, request.writes));
            };
            if request.writes
                && may_have_stored(&fault)
                && !doubt.as_ref().is_some_and(Fault::may_yet_arrive)
            {
                doubt = Some(fault);
            }
            thread::sleep(pause);
            patience = self.timeout.min(left - pause);
        }
    }

    /// How long to stay away after `fault`, if another attempt may help.
    fn least_pause(&self, fault: &Fault) -> Option<Duration> {
        match fault {
            _ if !self.retries => None,
            Fault::NotConnected(_) if self.reached.load(Ordering::Relaxed) => Some(Duration::ZERO),
            Fault::Lost(_) | Fault::Silent | Fault::Abandoned(_) => Some(Duration::ZERO),
            Fault::Refused { problem, retry_after } if problem.status == 503 => {
                Some(self.timeout.min(*retry_after))
            }
            _ => None,
        }
    }
}

fn unique_key() -> Result<String, Error> {
    let mut random = [0; 16];
    getrandom::fill(&mut random)
        .map_err(|error| Error::NotSent(format!("no random numbers: {error}").into()))?;
    Ok(format!("{:032x}", u128::from_le_bytes(random)))
}

fn may_have_stored(fault: &Fault) -> bool {
    match fault {
        Fault::Unsendable(_) | Fault::NotConnected(_) => false,
        Fault::Lost(_) | Fault::Silent | Fault::Abandoned(_) | Fault::Foreign(_) => true,
        Fault::Refused { problem, .. } => {
            problem.status >= 500 && problem.outcome != Some(Outcome::NotApplied)
        }
    }
}

/// Whether the store itself judged the write. It looks the `Idempotency-Key` up first, so no
/// earlier attempt had been stored.
fn judged_by_store(fault: &Fault) -> bool {
    use ProblemKind::*;
    matches!(fault, Fault::Refused { problem, .. } if matches!(
        problem.kind,
        ConditionFailed | KeyNotFound | LogNotFound | ExpectationMismatch | TruncatePastHead
            | OperationFailed
    ))
}

/// Whether the fault lies in the request itself, which every attempt shared. The server refuses
/// such a one unread and hangs up, which can well lose an answer.
fn unacceptable(fault: &Fault) -> bool {
    matches!(fault, Fault::Refused { problem, .. } if matches!(problem.status, 400 | 413))
}

/// The error of a call whose `last` attempt failed, after one that left a `doubt`.
fn conclude(last: Fault, doubt: Option<Fault>, writes: bool) -> Error {
    if writes && may_have_stored(&last) {
        return Error::Unknown(last.into());
    }
    let doubt = doubt.filter(|_| !unacceptable(&last));
    // An attempt that may yet arrive leaves its doubt, whatever the store has said since.
    if let Some(doubt) = doubt.filter(|d| d.may_yet_arrive() || !judged_by_store(&last)) {
        return Error::Unknown(format!("{doubt}; and on the last retry: {last}").into());
    }
    match last {
        Fault::Refused { problem, .. } => Error::Refused(problem),
        Fault::Unsendable(cause) | Fault::NotConnected(cause) => Error::NotSent(cause),
        Fault::Lost(_) | Fault::Silent | Fault::Abandoned(_) | Fault::Foreign(_) => {
            Error::NoAnswer(last.into())
        }
    }
}
