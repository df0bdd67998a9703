//! One attempt at a job: running the command under its claim, and then deleting or postponing it.
//!
//! Each extension gives the job a new version, which the next request needs. So the version has a
//! lock, which a request holds until it is answered, and an extension is retried under one
//! `Idempotency-Key` for as long as the claim can last.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use crate::wire::{Check, KeyInfo, Op, Payload, ProblemKind, Txn};
use crate::{Client, Error};

use crate::cli::failure::Result;
use crate::cli::outage::Outage;
use crate::cli::supervise::{self, Ending, Hold, Moment, NotRenewed, Supervisor, Task};
use crate::cli::{output, spool};

const MAX_BACKOFF: Duration = Duration::from_secs(3600);

/// What all attempts of one worker share.
pub(super) struct Policy {
    pub(super) command: Vec<OsString>,
    pub(super) hold: Duration,
    pub(super) backoff: Duration,
    pub(super) max_attempts: Option<u32>,
    pub(super) json: bool,
    pub(super) is_stopping: AtomicBool,
}

impl Policy {
    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// How long a job waits after so many failed attempts. `None` if it has had its last.
    fn backoff_after(&self, attempts: u32) -> Option<Duration> {
        let doubled = self.backoff.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)));
        let has_another = self.max_attempts.is_none_or(|max| attempts < max);
        has_another.then_some(doubled.min(MAX_BACKOFF).max(self.backoff))
    }
}

pub(super) struct Attempt {
    client: Client,
    policy: Arc<Policy>,
    job: KeyInfo,
    /// The job's version, until the attempt is over.
    version: Mutex<Option<u64>>,
}

impl Attempt {
    pub(super) fn new(client: Client, policy: Arc<Policy>, job: KeyInfo) -> Arc<Self> {
        Arc::new(Self { client, policy, version: Mutex::new(Some(job.version)), job })
    }

    /// Makes the attempt. An error is one that ends the worker, and not one of the job's.
    pub(super) fn run(self: Arc<Self>, supervisor: Supervisor, mut since: Moment) -> Result {
        let Self { policy, job, .. } = &*self;
        let attempts = job.attempts.unwrap_or(1);
        let note =
            |what: &str| output::note(format_args!("{}, attempt {attempts}: {what}", job.name()));
        // The claim may have been made at any time while its request waited.
        if since.until_renewal(policy.hold).is_zero() {
            let Ok(extended) = self.extend() else {
                note("the claim was lost before the command could start");
                return Ok(());
            };
            since = extended;
        }
        let value = job.value.as_ref().map_or(&[][..], Payload::as_bytes);
        let task = Task {
            command: &policy.command,
            variables: &[("KV_JOB", job.name().to_string()), ("KV_ATTEMPTS", attempts.to_string())],
            input: Some(file_of(value).map_err(spool::failed)?),
            json: policy.json,
        };
        let (hold, attempt) =
            (Hold { what: "the claim", ttl: policy.hold, since }, Arc::downgrade(&self));
        let ttl = hold.ttl;
        let ending = supervisor.run(task, hold, move |since| {
            thread::sleep(since.until_renewal(ttl));
            attempt.upgrade().map_or(Err(NotRenewed::Lost), |attempt| attempt.extend())
        });
        let version = self.version.lock().unwrap_or_else(PoisonError::into_inner).take();
        let (code, version) = match (ending?, version) {
            (Ending::Exited(code), Some(version)) => (code, version),
            (Ending::Exited(_), None) => unreachable!("only this takes the version"),
            (Ending::Stopped(reason), _) => {
                note(&reason);
                return Ok(());
            }
        };
        // A shell's codes for a command that did not start. The command may also exit with them.
        if matches!(code, 126 | 127)
            && let Err(failure) = supervise::require_program(&policy.command[0])
        {
            policy.stop();
            // If this fails, the job comes back when its claim ends.
            let _ = self.client.extend_claim(job.name(), version, Duration::ZERO);
            return Err(failure);
        }
        let backoff = policy.backoff_after(attempts);
        let delete = Txn::new([Check::version(job.name(), version)], [Op::delete(job.name())]);
        let recorded = self.insist(|| match code {
            0 => self.client.txn(&delete).map(drop),
            _ => {
                self.client.extend_claim(job.name(), version, backoff.unwrap_or_default()).map(drop)
            }
        });
        match (recorded, code, backoff) {
            (Err(error), ..) if is_lost(&error) => {
                note(&format!("exit code {code}, but the job has changed meanwhile"));
            }
            (Err(error), ..) => return Err(error.into()),
            (Ok(()), 0, _) => {}
            (Ok(()), _, Some(backoff)) => note(&format!("exit code {code}; again in {backoff:?}")),
            (Ok(()), _, None) => note(&format!("exit code {code}; that was its last attempt")),
        }
        Ok(())
    }

    /// Extends the claim, and gives the moment at which that was first sent.
    fn extend(&self) -> Result<Moment, NotRenewed> {
        let mut version = self.version.lock().unwrap_or_else(PoisonError::into_inner);
        let (held, hold, sent) =
            (version.ok_or(NotRenewed::Lost)?, self.policy.hold, Moment::now());
        match self.client.with_timeout(hold).extend_claim(self.job.name(), held, hold) {
            Ok(extended) => *version = Some(extended.ok_or(NotRenewed::Lost)?),
            Err(error) if is_lost(&error) => return Err(NotRenewed::Lost),
            Err(error) => return Err(NotRenewed::Failed(error)),
        }
        Ok(sent)
    }

    /// Repeats `request` through an outage, unless the worker is stopping.
    fn insist(&self, request: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
        let mut outage = Outage::default();
        outage.end();
        loop {
            match request() {
                Err(error) if outage.explains(&error) && !self.policy.is_stopping() => {
                    outage.pause(&error);
                }
                answer => return answer,
            }
        }
    }
}

fn is_lost(error: &Error) -> bool {
    error.is(ProblemKind::ConditionFailed) || error.is(ProblemKind::KeyNotFound)
}

/// A file, since a pipe would give the command part of a value if kvctl were killed.
fn file_of(value: &[u8]) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(value).and_then(|()| file.rewind()).map(|()| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backoff_doubles_up_to_an_hour_and_ends_with_the_attempts() {
        let seconds = |first, attempts| {
            let (command, hold, json, is_stopping) = Default::default();
            let (backoff, max_attempts) = (Duration::from_secs(first), Some(100));
            let policy = Policy { command, hold, backoff, max_attempts, json, is_stopping };
            policy.backoff_after(attempts).map(|backoff| backoff.as_secs())
        };
        assert_eq!([1, 2, 3, 99].map(|attempts| seconds(1, attempts)), [1, 2, 4, 3600].map(Some));
        assert_eq!([seconds(0, 5), seconds(7200, 5), seconds(1, 100)], [Some(0), Some(7200), None]);
    }
}
