//! The lock's key, which names its holder and goes when the holder's heartbeat stops.
//!
//! It is created by a put that requires it to be absent, whose version is the fencing token. It
//! lives on a lease. A renewal of that says nothing about the key, so between renewals the holder
//! waits for the key to change, and it renews only a key that it has just seen untouched. Revoking
//! the lease releases it.

use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::wire::{Check, Op, ProblemKind, Ttl, Txn};
use crate::{Client, Error};

use crate::cli::failure::{Failure, Result};
use crate::cli::settings::Settings;
use crate::cli::supervise::{Moment, NotRenewed};
use crate::cli::{LONG_POLL, output};

#[derive(Clone, Copy)]
pub(super) struct HeldLock {
    pub(super) fencing_token: u64,
    /// The lock is ours for its time to live from this moment.
    pub(super) since: Moment,
}

fn not_renewed(error: Error) -> NotRenewed {
    let lost = error.is(ProblemKind::ConditionFailed) || error.is(ProblemKind::LeaseNotFound);
    if lost { NotRenewed::Lost } else { NotRenewed::Failed(error) }
}

#[derive(Clone)]
pub(super) struct LockKey {
    pub(super) client: Client,
    /// Gives up soon, and never retries, since its callers keep their own time.
    pub(super) renewer: Client,
    pub(super) name: String,
    /// The value, which is unique to this run.
    pub(super) holder: String,
    pub(super) ttl: Ttl,
    /// None until one is granted.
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

    /// One attempt at a renewal. It gives the moment at which it was sent.
    pub(super) fn renew(&self) -> Result<Moment, NotRenewed> {
        let since = Moment::now();
        self.renewer.lease_renew(self.lease.ok_or(NotRenewed::Lost)?).map_err(not_renewed)?;
        Ok(since)
    }

    /// Watches the key until a renewal is due, and then makes one attempt at it.
    pub(super) fn keep(&self, held: HeldLock) -> Result<Moment, NotRenewed> {
        let wait = held.since.until_renewal(self.ttl.get()).min(LONG_POLL);
        let has_changed = self.renewer.wait_for_change(&self.name, held.fencing_token, wait);
        if has_changed.map_err(not_renewed)? {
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
                Err(error) => Err(not_renewed(error)),
            },
            // A key that has changed may have left the lease, and still hold our name.
            _ => {
                let is_ours = Check::value(&self.name, &self.holder);
                let deleted = client.txn(&Txn::new([is_ours], [Op::delete(&self.name)]));
                self.revoke_lease();
                deleted.map(drop).map_err(not_renewed)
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
}
