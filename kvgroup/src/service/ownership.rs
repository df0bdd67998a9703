//! Answering only while this server owns its archive.
//!
//! The right to answer is checked before a request is served, so that a refused write is certainly not
//! stored, and again once its answer is decided, since the right may have ended in between. A request
//! that waits, for a change or for a commit that cannot reach the archive, ends when the right does.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use kv::archive::owner::{NotOwner, Owner};
use kv::wire::{ArchiveStatus, Outcome};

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

    pub(crate) fn check(&self) -> Result<(), NotOwner> {
        self.owner.may_answer()
    }

    pub(crate) fn status(&self) -> ArchiveStatus {
        self.owner.status()
    }

    pub(crate) fn has_shipped_all(&self) -> bool {
        self.owner.has_shipped_all()
    }

    /// Gives what `serve` does if it may be told, and else whether `serve` was begun.
    pub(crate) async fn guard<T>(
        &self,
        serve: impl Future<Output = T>,
    ) -> Result<T, (NotOwner, Outcome)> {
        self.check().map_err(|not_owner| (not_owner, Outcome::NotApplied))?;
        let answer = tokio::select! {
            biased;
            answer = serve => self.check().map(|()| answer),
            not_owner = self.until_lost() => Err(not_owner),
        };
        answer.map_err(|not_owner| (not_owner, Outcome::Unknown))
    }

    pub(super) async fn watch_forever(&self) {
        loop {
            sleep(LOOK_EVERY).await;
            if self.check().is_err() {
                self.lease_lost.notify_waiters();
            }
        }
    }

    pub(crate) async fn until_lost(&self) -> NotOwner {
        loop {
            self.lease_lost.notified().await;
            if let Err(not_owner) = self.check() {
                return not_owner;
            }
        }
    }
}
