//! Whether the owner may answer clients, and what has been going wrong.
//!
//! With `--archive-wait` the right to answer is a lease. It runs for a [`WINDOW`] from the *sending*
//! of a check that found no fence, and a successor waits that long after its fence before it serves.
//! So no answer of the old owner is decided after the first write of the new one. This assumes only
//! that the two machines' clocks run at about the same rate.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use crate::archive::Error;
use crate::archive::clock::{Clock, Now};

pub(super) const WINDOW: Duration = Duration::from_secs(3);

/// Why a server may not answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotOwner {
    /// Another has the archive. This is for good.
    Fenced,
    /// The archive has not confirmed lately that no other has.
    Unconfirmed,
    /// It is handing the archive over.
    Leaving,
}

#[derive(Debug, Clone, Copy)]
pub(in crate::archive) enum Task {
    Shipping,
    Checking,
    Snapshots,
    Retention,
    Heartbeat,
}

pub(super) struct LeaseState {
    needs_lease: bool,
    confirmed_at: Mutex<Option<Now>>,
    fenced: OnceLock<String>,
    is_leaving: AtomicBool,
    stopped: OnceLock<()>,
    /// For each task, how its last step failed.
    errors: Mutex<[Option<String>; 5]>,
}

impl LeaseState {
    pub(super) fn new(needs_lease: bool) -> Self {
        let (confirmed_at, fenced, is_leaving, stopped, errors) = Default::default();
        Self { needs_lease, confirmed_at, fenced, is_leaving, stopped, errors }
    }

    pub(super) fn check(&self, clock: &dyn Clock) -> Result<(), NotOwner> {
        let is_recent = |at| clock.now().since(at) < WINDOW && !self.has_ended();
        if self.fenced.get().is_some() {
            Err(NotOwner::Fenced)
        } else if self.is_leaving.load(SeqCst) {
            Err(NotOwner::Leaving)
        } else if self.needs_lease && !self.confirmed_at.lock().is_some_and(is_recent) {
            Err(NotOwner::Unconfirmed)
        } else {
            Ok(())
        }
    }

    pub(super) fn confirm(&self, sent_at: Now) {
        *self.confirmed_at.lock() = Some(sent_at);
    }

    /// Says whether this is news.
    pub(super) fn fence(&self, cause: &str) -> bool {
        self.fenced.set(cause.to_owned()).is_ok()
    }

    /// Says whether this is news.
    pub(super) fn set_leaving(&self, is_leaving: bool) -> bool {
        self.is_leaving.swap(is_leaving, SeqCst) != is_leaving
    }

    pub(super) fn stop(&self) {
        let _ = self.stopped.set(());
    }

    pub(super) fn has_ended(&self) -> bool {
        self.fenced.get().is_some() || self.stopped.get().is_some()
    }

    /// Keeps the outcome of a step, and logs it if it differs in kind from the last.
    pub(super) fn note(&self, task: Task, error: Option<&Error>) {
        let slot = &mut self.errors.lock()[task as usize];
        match (&slot, error) {
            _ if self.has_ended() => {}
            (None, Some(cause)) => {
                tracing::warn!(?task, %cause, "the archive failed, and will be tried again");
            }
            (Some(_), None) => tracing::info!(?task, "the archive works again"),
            _ => {}
        }
        *slot = error.map(Error::to_string);
    }

    pub(super) fn is_failing(&self, task: Task) -> bool {
        self.errors.lock()[task as usize].is_some()
    }

    /// The gravest of the present failures.
    pub(super) fn error(&self) -> Option<String> {
        self.fenced.get().or(self.errors.lock().iter().flatten().next()).cloned()
    }
}
