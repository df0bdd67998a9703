//! Retrying a request until it is answered or the time is up, and what is known by then.
//!
//! All attempts at one write share a random `Idempotency-Key`, under which the server remembers its
//! answer, so a retry cannot store the write twice. That memory is bounded. Once an attempt is in
//! doubt, each retry says how long ago it left, in `Idempotency-Age`, and a server that may have
//! forgotten it answers "unknown" instead of applying the write again.
//!
//! A refusal speaks only of its own attempt. So a call that was ever in doubt ends as
//! [`Error::Unknown`], unless its last answer also rules out the earlier attempts.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use kv::wire::{Outcome, ProblemKind};
use ureq::http::HeaderName;

use super::attempt::{Fault, Response};
use super::request::Request;
use super::{Client, Error};

const MIN_BACKOFF: Duration = Duration::from_millis(20);
const MAX_BACKOFF: Duration = Duration::from_secs(1);

/// Pauses that double, each shortened at random so that clients do not come back together.
#[derive(Debug)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub(super) fn new() -> Self {
        Self(MIN_BACKOFF)
    }

    pub(super) fn next_pause(&mut self) -> Duration {
        let pause = self.0.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.0 = MAX_BACKOFF.min(self.0 * 2);
        pause
    }
}

/// The earlier attempts at a write that may have been stored.
struct InDoubt {
    /// On two clocks: one cannot be set back, and the other goes on while the machine sleeps.
    first_sent: (Instant, SystemTime),
    /// The fault that is hardest to settle: one that may yet arrive, or else the latest.
    fault: Fault,
}

impl InDoubt {
    fn age(&self) -> Duration {
        self.first_sent.0.elapsed().max(self.first_sent.1.elapsed().unwrap_or_default())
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
        let mut deadline = Instant::now() + self.timeout;
        let mut unused_wait = request.wait;
        // An answer that vanishes without a trace must leave time for another attempt.
        let mut attempt_timeout = if self.retries { self.timeout / 2 } else { self.timeout };
        let mut backoff = Backoff::new();
        let mut in_doubt: Option<InDoubt> = None;
        loop {
            let sent = (Instant::now(), SystemTime::now());
            let fault = match self.attempt(&request, attempt_timeout).and_then(&read) {
                Ok(answer) => return Ok(answer),
                Err(fault) => fault,
            };
            // Only time that the server really held the request is added to the timeout, so quick
            // refusals of a long poll or a compaction end as soon as any others.
            let waited = unused_wait.min(sent.0.elapsed());
            unused_wait -= waited;
            deadline += waited;
            if request.long_poll {
                request.wait = unused_wait;
            }

            let pause = self.retry_delay(&fault).map(|least| least + backoff.next_pause());
            let left = deadline.saturating_duration_since(Instant::now());
            let Some(pause) = pause.filter(|&pause| pause + MIN_BACKOFF < left) else {
                return Err(conclude(fault, in_doubt.map(|doubt| doubt.fault), request.writes));
            };
            if request.writes && may_have_stored(&fault) {
                match &mut in_doubt {
                    None => in_doubt = Some(InDoubt { first_sent: sent, fault }),
                    Some(doubt) if !doubt.fault.may_be_in_flight() => doubt.fault = fault,
                    Some(_) => {}
                }
            }
            thread::sleep(pause);
            attempt_timeout = self.timeout.min(left - pause);
            if let Some(doubt) = &in_doubt {
                let age = HeaderName::from_static("idempotency-age");
                request.headers.retain(|(name, _)| *name != age);
                request.headers.push((age, format!("{}ms", doubt.age().as_millis() + 1)));
            }
        }
    }

    /// How long to stay away after `fault`, if another attempt may help.
    fn retry_delay(&self, fault: &Fault) -> Option<Duration> {
        match fault {
            _ if !self.retries => None,
            // In a failover no server of a group has its port open.
            Fault::NotConnected(_) if self.servers.count() > 1 => Some(Duration::ZERO),
            Fault::NotConnected(_) if self.reached.load(Ordering::Relaxed) => Some(Duration::ZERO),
            Fault::ConnectionLost(_) | Fault::TimedOut | Fault::GatewayError(_) => {
                Some(Duration::ZERO)
            }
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
        Fault::Unsendable(_) | Fault::NotConnected(_) | Fault::Intercepted(_) => false,
        Fault::ConnectionLost(_)
        | Fault::TimedOut
        | Fault::GatewayError(_)
        | Fault::Malformed(_) => true,
        Fault::Refused { problem, .. } => match problem.outcome {
            Some(outcome) => outcome == Outcome::Unknown,
            None => problem.status >= 500,
        },
    }
}

/// Whether the store itself judged the write. It looks the `Idempotency-Key` up first, so no
/// earlier attempt had been stored.
fn judged_by_store(fault: &Fault) -> bool {
    use ProblemKind::*;
    matches!(fault, Fault::Refused { problem, .. } if matches!(
        problem.kind,
        ConditionFailed | KeyNotFound | LogNotFound | ExpectationMismatch | TruncatePastHead
            | OperationFailed | LeaseNotFound | LogClosed
    ))
}

/// Whether the `last` fault proves that the attempt which ended in `earlier` stored nothing.
fn settles(last: &Fault, earlier: &Fault) -> bool {
    match last {
        // The fault lies in the request, which every attempt shared. The server refuses such a one
        // unread and hangs up, which can well lose an answer.
        Fault::Refused { problem, .. } if matches!(problem.status, 400 | 413) => true,
        // An attempt that is still on its way can be stored after whatever has been said since.
        _ if earlier.may_be_in_flight() => false,
        // A proxy hangs up on a body that is too large as the server does.
        Fault::Intercepted(problem) => problem.kind == ProblemKind::TooLarge,
        _ => judged_by_store(last),
    }
}

/// The error of a call whose `last` attempt failed, after an `earlier` one that may be stored.
fn conclude(last: Fault, earlier: Option<Fault>, writes: bool) -> Error {
    if writes && may_have_stored(&last) {
        return Error::Unknown(last.into());
    }
    if let Some(earlier) = earlier.filter(|earlier| !settles(&last, earlier)) {
        return Error::Unknown(format!("{earlier}; and on the last retry: {last}").into());
    }
    match last {
        Fault::Refused { problem, .. } => Error::Refused(problem),
        Fault::Intercepted(problem) if writes || problem.kind == ProblemKind::TooLarge => {
            Error::Refused(problem)
        }
        Fault::Unsendable(cause) | Fault::NotConnected(cause) => Error::NotSent(cause),
        _ => Error::NoAnswer(last.into()),
    }
}
