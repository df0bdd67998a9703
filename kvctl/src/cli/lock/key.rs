//! The lock's key, which names its holder and goes when the holder's heartbeat stops.
//!
//! It is created by a put that requires it to be absent, whose version is the fencing token. It
//! lives on a lease. A renewal of that says nothing about the key, so between renewals the holder
//! waits for the key to change, and it renews only a key that it has just seen untouched. Revoking
//! the lease releases it.
//!
//! The first release's server has no leases. There the key has a time to live, and a renewal is a
//! `touch` under a check of the holder's name. Both kinds of holder need the key to be absent, so
//! they exclude each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};
use std::{process, thread};

use kvctl::wire::{Check, Op, ProblemKind, Ttl, Txn};
use kvctl::{Client, Error};

use crate::failure::{Failure, Result};
use crate::settings::Settings;
use crate::{LONG_POLL, output};

/// A moment on two clocks: one cannot be set back, and the other goes on while the machine sleeps.
#[derive(Clone, Copy)]
pub(super) struct Moment(Instant, SystemTime);

impl Moment {
    pub(super) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub(super) fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Clone, Copy)]
pub(super) struct HeldLock {
    pub(super) fencing_token: u64,
    /// The lock is ours for its time to live from this moment.
    pub(super) since: Moment,
}

/// Why a lock was not renewed.
pub(super) enum NotRenewed {
    /// It is no longer ours.
    Lost,
    /// It may still be.
    Failed(Error),
}

impl From<Error> for NotRenewed {
    fn from(error: Error) -> Self {
        let lost = error.is(ProblemKind::ConditionFailed) || error.is(ProblemKind::LeaseNotFound);
        if lost { Self::Lost } else { Self::Failed(error) }
    }
}

#[derive(Clone)]
pub(super) struct LockKey {
    pub(super) client: Client,
    /// Gives up soon, and never retries: a replayed `touch` would tell of the past.
    pub(super) renewer: Client,
    pub(super) name: String,
    /// The value, which is unique to this run.
    pub(super) holder: String,
    pub(super) ttl: Ttl,
    /// None until one is granted, and for good with a server that has no leases.
    pub(super) lease: Option<u64>,
    /// Whether the holder has seen the key change. Clones share it.
    has_changed: Arc<AtomicBool>,
}

impl LockKey {
    pub(super) fn new(settings: &Settings, name: String, ttl: Ttl) -> Result<Self> {
        let system = rustix::system::uname();
        let host = system.nodename().to_string_lossy();
        let unique = getrandom::u64().map_err(Failure::unfinished)?;
        Ok(Self {
            client: settings.client()?,
            renewer: settings.plain_client()?.with_timeout(settings.timeout.min(ttl.get() / 4)),
            name,
            holder: format!("{host} pid {} {unique:016x}", process::id()),
            ttl,
            lease: None,
            has_changed: Arc::default(),
        })
    }

    /// How long until the next renewal is due, if the last one was sent at `since`.
    pub(super) fn until_due(&self, since: Moment) -> Duration {
        (self.ttl.get() / 4).saturating_sub(since.elapsed())
    }

    /// One attempt at a renewal. It gives the moment at which it was sent.
    pub(super) fn renew(&self) -> Result<Moment, NotRenewed> {
        let since = Moment::now();
        match self.lease {
            Some(lease) => self.renewer.lease_renew(lease).map(drop)?,
            None => {
                let touch = Op::touch(&self.name, Some(self.ttl));
                self.renewer.txn(&self.if_ours(touch)).map(drop)?;
            }
        }
        Ok(since)
    }

    /// Watches the key until a renewal is due, and then makes one attempt at it.
    pub(super) fn keep(&self, held: HeldLock) -> Result<Moment, NotRenewed> {
        let wait = self.until_due(held.since);
        if self.lease.is_none() {
            thread::sleep(wait);
        } else if self.renewer.wait_for_change(
            &self.name,
            held.fencing_token,
            wait.min(LONG_POLL),
        )? {
            self.has_changed.store(true, Relaxed);
            return Err(NotRenewed::Lost);
        }
        self.renew()
    }

    /// Deletes the key if it is still ours. If that fails, the lock lapses by itself.
    pub(super) fn release(&self, expected_to_work: bool) {
        let timeout = Duration::from_secs(if expected_to_work { 5 } else { 1 });
        let client = self.client.with_timeout(timeout.min(self.ttl.get()));
        let released = match self.lease {
            Some(lease) if !self.has_changed.load(Relaxed) => match client.lease_revoke(lease) {
                Ok(true) => Ok(()),
                Ok(false) => Err(NotRenewed::Lost),
                Err(error) => Err(error.into()),
            },
            // A key that has changed may have left the lease, and still hold our name.
            _ => {
                let deleted = client.txn(&self.if_ours(Op::delete(&self.name)));
                self.revoke_lease();
                deleted.map(drop).map_err(NotRenewed::from)
            }
        };
        match released {
            Err(NotRenewed::Lost) if expected_to_work => {
                output::note("the lock was deleted or overwritten before the command ended");
            }
            Err(NotRenewed::Failed(error)) if expected_to_work => {
                output::note(format_args!("the lock was not released, and will lapse: {error}"));
            }
            _ => {}
        }
    }

    /// Leaves the line too, and deletes the key if a put whose answer was lost has created it.
    pub(super) fn revoke_lease(&self) {
        if let Some(lease) = self.lease {
            // A lease that is left behind lapses by itself.
            let _ = self.client.with_timeout(Duration::from_secs(1)).lease_revoke(lease);
        }
    }

    fn if_ours(&self, op: Op) -> Txn {
        Txn::new([Check::value(&self.name, &self.holder)], [op])
    }
}
