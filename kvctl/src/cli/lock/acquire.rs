//! Taking the lock.
//!
//! A waiter sends one put, which the server holds in a line until the key is absent. That blocks a
//! thread of its own, while this one renews the lease and now and then looks at the key. The look
//! names the holder to the user. It also finds out if the put's connection has died in silence: the
//! key is then ours without an answer, or it stays free although we should be in line. Each look
//! is a request, so the first is early only if a person is watching or an earlier put may have won.

use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use crate::wire::ProblemKind;
use crate::{Condition, Entry, PutOptions};

use super::key::{HeldLock, LockKey};
use crate::cli::failure::{Failure, Result};
use crate::cli::outage::Outage;
use crate::cli::supervise::{Moment, NotRenewed};
use crate::cli::{LONG_POLL, output};

/// The longest that the server lets a put with a lease wait.
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// A put that takes longer than this is probably waiting.
const FIRST_LOOK: Duration = Duration::from_millis(100);

pub(super) const TOO_SLOW: &str = "the server is too slow for this --ttl; pass a longer one";

/// Takes the lock, waiting up to `wait` for its holder and for a server that is away.
pub(super) fn acquire(key: &mut LockKey, wait: Duration) -> Result<HeldLock> {
    let mut waiter = Waiter {
        key,
        wait,
        started: Instant::now(),
        since: Moment::now(),
        outage: Outage::default(),
        announced: false,
        lost_before: false,
        looks_early: io::stderr().is_terminal(),
    };
    let failure = loop {
        let failure = match waiter.attempt() {
            Ok(Some(held)) => return Ok(held),
            Ok(None) => continue,
            Err(failure) => failure,
        };
        match &failure.request {
            Some(error) if !waiter.left().is_zero() && waiter.outage.explains(error) => {
                waiter.outage.pause(error);
            }
            Some(_) => break failure.context("the command was not started"),
            None => break failure,
        }
    };
    key.revoke_lease();
    Err(failure)
}

struct Waiter<'a> {
    key: &'a mut LockKey,
    wait: Duration,
    started: Instant,
    /// No later than the server began to count our time to live.
    since: Moment,
    outage: Outage,
    /// Whether the user has been told who holds the lock.
    announced: bool,
    /// Whether our time to live has already run out once.
    lost_before: bool,
    /// Whether to look at the key as soon as a put seems to wait.
    looks_early: bool,
}

impl Waiter<'_> {
    fn left(&self) -> Duration {
        self.wait.saturating_sub(self.started.elapsed())
    }

    /// `None` asks for another attempt.
    fn attempt(&mut self) -> Result<Option<HeldLock>> {
        let lease = match self.key.lease {
            Some(lease) => lease,
            None => self.grant_lease()?,
        };
        let fencing_token = match self.wait_in_line(lease) {
            Ok(Some(version)) => version,
            Err(failure) if failure.is(ProblemKind::LeaseNotFound) => return self.start_over(),
            other => return other.map(|_| None),
        };
        self.outage.end();
        // After retries, little of the time to live may be left, or none.
        match self.renew_if_due() {
            Ok(()) => Ok(Some(HeldLock { fencing_token, since: self.since })),
            Err(NotRenewed::Lost) => self.start_over(),
            Err(NotRenewed::Failed(error)) => Err(error.into()),
        }
    }

    fn grant_lease(&mut self) -> Result<u64> {
        let sent = Moment::now();
        let lease = self.key.client.lease_grant(self.key.ttl)?.id;
        (self.key.lease, self.since) = (Some(lease), sent);
        self.outage.end();
        Ok(lease)
    }

    fn start_over(&mut self) -> Result<Option<HeldLock>> {
        self.key.lease = None;
        if mem::replace(&mut self.lost_before, true) && self.left().is_zero() {
            return Err(Failure::unfinished(TOO_SLOW));
        }
        Ok(None)
    }

    fn renew_if_due(&mut self) -> Result<(), NotRenewed> {
        if self.since.until_renewal(self.key.ttl.get()).is_zero() {
            self.since = self.key.renew()?;
        }
        Ok(())
    }

    /// Gives the key's version once it is ours.
    fn wait_in_line(&mut self, lease: u64) -> Result<Option<u64>> {
        let wait = Some(self.left().min(MAX_WAIT)).filter(|wait| !wait.is_zero());
        let options = PutOptions::default().condition(Condition::Absent).lease(lease).wait(wait);
        let (key, (sender, answer)) = (self.key.clone(), mpsc::channel());
        thread::spawn(move || sender.send(key.client.put_with(&key.name, &key.holder, options)));
        let period = self.key.ttl.get().min(LONG_POLL);
        // The next put could wait behind a lock that this one took without our hearing of it.
        let is_early = mem::replace(&mut self.looks_early, true);
        let first_look = if is_early { Duration::ZERO } else { self.left().min(period) };
        let (mut next_look, mut free_since) = (Instant::now() + first_look, None);
        let mut renewal_backoff = Duration::ZERO;
        loop {
            let until_look = next_look.saturating_duration_since(Instant::now());
            let until_renewal = self.since.until_renewal(self.key.ttl.get()).max(renewal_backoff);
            let pause = until_renewal.min(until_look).max(FIRST_LOOK);
            match answer.recv_timeout(pause) {
                Ok(Err(error)) if error.is(ProblemKind::ConditionFailed) => {
                    let entry = self.key.client.get(&self.key.name)?;
                    return entry.map_or(Ok(None), |entry| self.ours_or_wait(&entry));
                }
                Ok(stored) => return Ok(Some(stored?)),
                Err(_) => {}
            }
            // Whatever fails here, an outage or the end of the lease, also ends the put.
            let has_failed = self.renew_if_due().is_err();
            renewal_backoff = if has_failed { self.key.ttl.get() / 16 } else { Duration::ZERO };
            if Instant::now() < next_look {
                continue;
            }
            let until_next = match self.key.renewer.get(&self.key.name) {
                Ok(Some(entry)) => {
                    if let Some(version) = self.ours_or_wait(&entry)? {
                        return Ok(Some(version));
                    }
                    free_since = None;
                    self.left().min(period)
                }
                Ok(None) => {
                    let free_for = free_since.get_or_insert_with(Instant::now).elapsed();
                    if free_for <= period {
                        // A busy lock is free between holders, so two looks would prove nothing.
                        free_for.min(period - free_for)
                    } else if wait.is_some() {
                        return Ok(None);
                    } else {
                        period
                    }
                }
                Err(_) => period,
            };
            next_look = Instant::now() + until_next;
        }
    }

    /// The key's version if it is ours. If it is another's, this fails once the wait is over.
    fn ours_or_wait(&mut self, entry: &Entry) -> Result<Option<u64>> {
        self.outage.end();
        if entry.value == self.key.holder.as_bytes() && entry.lease == self.key.lease {
            return Ok(Some(entry.version));
        }
        let name = &self.key.name;
        let held = if entry.expires_at.is_none() && entry.lease.is_none() {
            format!("the key {name:?} exists, and never expires as a lock would")
        } else {
            let holder = output::field(&entry.value[..entry.value.len().min(120)]);
            format!("the lock {name:?} is held by {holder}")
        };
        if self.left().is_zero() {
            let advice =
                if self.wait.is_zero() { "--wait waits for it" } else { "the wait is over" };
            return Err(Failure::no(format!("{held}; {advice}")));
        }
        if !mem::replace(&mut self.announced, true) {
            output::note(format_args!("{held}; waiting"));
        }
        Ok(None)
    }
}
