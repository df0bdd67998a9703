//! The lock's key: taking it, renewing it, and giving it back.

use std::process;
use std::time::{Duration, Instant, SystemTime};

use kvctl::wire::{Check, Op, ProblemKind, Ttl, Txn};
use kvctl::{Client, Condition, Error, PutOptions};

use crate::failure::{Failure, Result};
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
        let host = nix::unistd::gethostname().unwrap_or_default();
        let unique = getrandom::u64().map_err(Failure::unfinished)?;
        Ok(Self {
            client: settings.client()?,
            renewer: settings.plain_client()?.with_timeout(settings.timeout.min(ttl.get() / 4)),
            key,
            holder: format!("{} pid {} {unique:016x}", host.display(), process::id()),
            ttl,
        })
    }

    pub(super) fn ttl(&self) -> Duration {
        self.ttl.get()
    }

    pub(super) fn acquire(&self, wait: Duration) -> Result<Grant> {
        let started = Instant::now();
        let options = PutOptions::default().condition(Condition::Absent).ttl(self.ttl);
        let mut announced = false;
        loop {
            let since = Moment::now();
            let error = match self.client.put_with(&self.key, &self.holder, options) {
                Ok(fencing_token) if since.elapsed() < self.ttl() / 4 => {
                    return Ok(Grant { fencing_token, since });
                }
                // After retries, little of the time to live may be left, or none.
                Ok(fencing_token) => match self.renew() {
                    Ok(since) => return Ok(Grant { fencing_token, since }),
                    Err(error) if error.is(ProblemKind::ConditionFailed) => continue,
                    Err(error) => error,
                },
                Err(error) => error,
            };
            let Some(current) = error.problem().and_then(|problem| problem.current_version) else {
                return Err(Failure::from(error).context("the command was not started"));
            };
            let left = wait.saturating_sub(started.elapsed());
            if left.is_zero() {
                let advice =
                    if wait.is_zero() { "--wait waits for it" } else { "the wait is over" };
                return Err(Failure::no(format!("{}; {advice}", self.who_holds_it())));
            }
            if !announced {
                output::note(format_args!("{}; waiting", self.who_holds_it()));
                announced = true;
            }
            self.client.wait_for_change(&self.key, current.unwrap_or(0), left.min(LONG_POLL))?;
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
        let patience = Duration::from_secs(if expected_to_work { 5 } else { 1 });
        let client = self.client.with_timeout(patience.min(self.ttl()));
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
