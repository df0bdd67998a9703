//! Answering only while this server owns its archive.
//!
//! The right to answer is checked before a request is served, so that a refused write is certainly not
//! stored, and again once its answer is decided, since the right may have ended in between. A request
//! that waits, for a change or for a commit that cannot reach the archive, ends when the right does.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::archive::owner::{NoLease, Owner};
use crate::wire::{ArchiveStatus, Outcome};

/// One task looks at the clock for all requests that wait.
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct Ownership {
    owner: Arc<Owner>,
    lease_lost: Notify,
}

impl Ownership {
    pub(super) fn new(owner: Arc<Owner>) -> Self {
        Self { owner, lease_lost: Notify::new() }
    }

    pub(crate) fn check(&self) -> Result<(), NoLease> {
        self.owner.may_answer()
    }

    pub(crate) fn status(&self) -> ArchiveStatus {
        self.owner.status()
    }

    /// Gives what `serve` does if it may be told, and else whether `serve` was begun.
    pub(crate) async fn guard<T>(
        &self,
        serve: impl Future<Output = T>,
    ) -> Result<T, (NoLease, Outcome)> {
        self.check().map_err(|no_lease| (no_lease, Outcome::NotApplied))?;
        let answer = tokio::select! {
            biased;
            answer = serve => self.check().map(|()| answer),
            no_lease = self.until_lost() => Err(no_lease),
        };
        answer.map_err(|no_lease| (no_lease, Outcome::Unknown))
    }

    pub(super) async fn watch_forever(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            if self.check().is_err() {
                self.lease_lost.notify_waiters();
            }
        }
    }

    async fn until_lost(&self) -> NoLease {
        loop {
            self.lease_lost.notified().await;
            if let Err(no_lease) = self.check() {
                return no_lease;
            }
        }
    }
}
