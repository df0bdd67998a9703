//! The lease: a key that names its holder and has a time to live.
//!
//! It is taken by a put that requires the key to be absent, whose version is the fencing token.
//! Renewal and release are transactions that first check the holder's name, so neither can touch a
//! lease that has since passed to another.

use std::time::{Duration, Instant, SystemTime};
use std::{mem, process};

use kvctl::wire::{Check, Op, ProblemKind, Ttl, Txn};
use kvctl::{Client, Condition, Error, PutOptions};

use crate::failure::{Failure, Result};
use crate::outage::Outage;
use crate::output;
use crate::settings::Settings;

const LONG_POLL: Duration = Duration::from_secs(15);

/// A moment on two clocks: one cannot be set back, and the other goes on while the machine sleeps.
#[derive(Clone, Copy)]
pub(super) struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub(super) fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

pub(super) struct Grant {
    pub(super) fencing_token: u64,
    /// The lock is ours for its time to live from this moment.
    pub(super) since: Moment,
}

enum Attempt {
    Granted(Grant),
    /// Another holds the lock, whose key has this version.
    HeldAt(u64),
}

#[derive(Clone)]
pub(super) struct Lease {
    client: Client,
    /// Never retries: a replayed renewal would tell of the past.
    renewer: Client,
    key: String,
    holder: String,
    ttl: Ttl,
}

impl Lease {
    pub(super) fn new(settings: &Settings, key: String, ttl: Ttl) -> Result<Self> {
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        let unique = getrandom::u64().map_err(Failure::unfinished)?;
        Ok(Self {
            client: settings.client()?,
            renewer: settings.plain_client()?.with_timeout(settings.timeout.min(ttl.get() / 4)),
            key,
            holder: format!("{host} pid {} {unique:016x}", process::id()),
            ttl,
        })
    }

    pub(super) fn ttl(&self) -> Duration {
        self.ttl.get()
    }

    /// Takes the lock, waiting up to `wait` for its holder and for a server that is away.
    pub(super) fn acquire(&self, wait: Duration) -> Result<Grant> {
        let started = Instant::now();
        let left = || wait.saturating_sub(started.elapsed());
        let mut outage = Outage::default();
        let (mut announced, mut in_doubt) = (false, false);
        loop {
            let error = match self.try_acquire(in_doubt) {
                Ok(Attempt::Granted(grant)) => return Ok(grant),
                Ok(Attempt::HeldAt(version)) => {
                    outage.end();
                    in_doubt = false;
                    if left().is_zero() {
                        let advice =
                            if wait.is_zero() { "--wait waits for it" } else { "the wait is over" };
                        return Err(Failure::no(format!("{}; {advice}", self.who_holds_it())));
                    }
                    if !mem::replace(&mut announced, true) {
                        output::note(format_args!("{}; waiting", self.who_holds_it()));
                    }
                    match self.client.wait_for_change(&self.key, version, left().min(LONG_POLL)) {
                        Ok(_) => continue,
                        Err(error) => error,
                    }
                }
                Err(error) => {
                    in_doubt = true;
                    error
                }
            };
            if left().is_zero() || !outage.explains(&error) {
                return Err(Failure::from(error).context("the command was not started"));
            }
            outage.pause(&error);
        }
    }

    /// `in_doubt` says that a failed attempt may have created the key. Its version, the fencing
    /// token, is then unknown, so it is deleted and created anew instead of being waited for.
    fn try_acquire(&self, in_doubt: bool) -> Result<Attempt, Error> {
        if in_doubt
            && let Err(error) = self.client.txn(&self.if_ours(Op::delete(&self.key)))
            && !error.is(ProblemKind::ConditionFailed)
        {
            return Err(error);
        }
        let options = PutOptions::default().condition(Condition::Absent).ttl(self.ttl);
        loop {
            let mut since = Moment::now();
            let fencing_token = match self.client.put_with(&self.key, &self.holder, options) {
                Ok(version) => version,
                Err(error) => {
                    let current = error.problem().and_then(|problem| problem.current_version);
                    return current.map(|it| Attempt::HeldAt(it.unwrap_or(0))).ok_or(error);
                }
            };
            // After retries, little of the time to live may be left, or none.
            if since.elapsed() >= self.ttl() / 4 {
                since = match self.renew() {
                    Err(error) if error.is(ProblemKind::ConditionFailed) => continue,
                    renewed => renewed?,
                };
            }
            return Ok(Attempt::Granted(Grant { fencing_token, since }));
        }
    }

    fn who_holds_it(&self) -> String {
        let Ok(Some(entry)) = self.client.get(&self.key) else {
            return format!("the lock {:?} is held", self.key);
        };
        if entry.expires_at.is_none() {
            return format!("the key {:?} exists, and never expires as a lock would", self.key);
        }
        let holder = output::field(&entry.value[..entry.value.len().min(120)]);
        format!("the lock {:?} is held by {holder}", self.key)
    }

    /// One attempt. The refusal `ConditionFailed` means that the lock is no longer ours.
    pub(super) fn renew(&self) -> Result<Moment, Error> {
        let since = Moment::now();
        self.renewer.txn(&self.if_ours(Op::touch(&self.key, Some(self.ttl)))).map(|_| since)
    }

    /// Deletes the key if it is still ours. If that fails, the lock lapses by itself.
    pub(super) fn release(&self, expected_to_work: bool) {
        let timeout = Duration::from_secs(if expected_to_work { 5 } else { 1 });
        let client = self.client.with_timeout(timeout.min(self.ttl()));
        match client.txn(&self.if_ours(Op::delete(&self.key))) {
            Err(error) if expected_to_work && error.is(ProblemKind::ConditionFailed) => {
                output::note("the lock was deleted or overwritten before the command ended");
            }
            Err(error) if expected_to_work => {
                output::note(format_args!("the lock was not released, and will lapse: {error}"));
            }
            _ => {}
        }
    }

    fn if_ours(&self, op: Op) -> Txn {
        Txn::new([Check::value(&self.key, &self.holder)], [op])
    }
}
