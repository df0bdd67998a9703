//! Bringing a successor's directory to where it can follow the chain.
//!
//! A directory whose marks agree with the chain goes on from where it is. Any other is filled from a
//! snapshot, but only if it holds no write that a client was told of and the archive lacks.

use super::candidate::Candidate;
use super::messages::Heartbeat;
use super::snapshots::restore_cost;
use super::state_file::{Content, StateFile};
use crate::archive::error::{Error, Result};
use crate::archive::object::{Header, Snapshot};
use crate::archive::point::At;
use crate::archive::restore::{self, Rebuilt};
use crate::shipping::{EmptyDirectory, Keep};

impl Candidate {
    /// Whether the data directory holds no store. It finishes a deletion that was cut short.
    pub(super) fn holds_no_store(&self) -> Result<bool> {
        if self.state().is_some_and(|state| state.is_being_cleared) {
            self.clear()?;
        }
        match EmptyDirectory::check(&self.settings.data) {
            Err(crate::Error::NotEmpty(_)) => Ok(false),
            checked => Ok(checked.map(|()| true)?),
        }
    }

    /// Replaces whatever the directory holds by the store that `head` belongs to, or an earlier state
    /// of it. Gives what was wrong with the newest snapshot.
    ///
    /// `with_history` starts from the oldest snapshot whose log fits the store's history, which the
    /// store then gets by following.
    pub(super) fn restore(&self, head: &Header, with_history: bool) -> Result<Option<Error>> {
        let chain = self.chain.with(self.patience());
        self.require_memory(Heartbeat::read(&*chain.bucket)()?.as_ref())?;
        let (archive, version) = (chain.bucket.url(), head.to.version);
        tracing::info!(archive, version, "restoring from the archive");
        let is_too_old = |snapshot: &Snapshot| {
            !with_history
                || snapshot.after + 1 < head.last_gap
                || restore_cost(snapshot, head) > self.settings.history_bytes
        };
        let at = match is_too_old(&head.snapshot) {
            true => At::Latest,
            false if !is_too_old(&head.oldest) => At::Version(head.oldest.at.version),
            false => {
                let kept = head.oldest.after + 1..head.number;
                let (_, first) = chain.bisect(kept, head, |it| is_too_old(&it.snapshot))?;
                At::Version(first.snapshot.at.version)
            }
        };
        let Rebuilt { rebuild, damage, .. } = match restore::rebuild(&chain, at, &Keep::Everything)
        {
            Err(error) if at != At::Latest && !matches!(error, Error::Storage(_)) => {
                restore::rebuild(&chain, At::Latest, &Keep::Everything)?
            }
            rebuilt => rebuilt?,
        };
        let target = match self.holds_no_store()? {
            true => EmptyDirectory::take(&self.settings.data)?,
            false => self.clear()?,
        };
        self.note_replica(&head.store)?;
        rebuild.install_as_replica(target)?;
        Ok(damage)
    }

    /// Remembers that the directory holds only what the archive of `store` has.
    pub(super) fn note_replica(&self, store: &str) -> Result<()> {
        self.state_file()?.update(|content| *content = Content::of_replica(&content.url, store))
    }

    pub(super) fn require_memory(&self, heartbeat: Option<&Heartbeat>) -> Result<()> {
        let budget = self.settings.max_memory_bytes;
        match heartbeat.filter(|_| self.settings.failover_after.is_some()) {
            Some(Heartbeat { memory_bytes, .. }) if *memory_bytes > budget => {
                Err(Error::NotOwner(format!(
                    "the store takes {memory_bytes} bytes of memory, and this standby has \
                     {budget}; give it a larger machine or a larger --max-memory"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn state(&self) -> Option<Content> {
        self.state_file().ok()?.read()
    }

    pub(super) fn state_file(&self) -> Result<StateFile> {
        StateFile::open(&self.settings.data, self.chain.bucket.url())
    }

    fn clear(&self) -> Result<EmptyDirectory> {
        let state_file = self.state_file()?;
        let cleared = EmptyDirectory::clear(&self.settings.data, || {
            state_file.update(|content| content.is_being_cleared = true)
        })?;
        state_file.update(|content| content.is_being_cleared = false)?;
        Ok(cleared)
    }
}
