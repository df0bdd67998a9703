//! Reading the store as it was at an old version.
//!
//! A key's old value can be found from either end of the history. Going backwards, each entry's
//! version leads to the change that made it, which holds the entry before. Going forwards from the
//! version that is wanted, the key's first change holds the answer. The first way is short for a key
//! that is seldom written, and the second for one that is written often, so they take turns.
//!
//! What has left that history is read from the [disk](crate::past).

use std::time::SystemTime;

use super::Reader;
use crate::clock::Timestamp;
use crate::state::{Change, State};
use crate::{Entry, Interval, Key, Version};

/// Following this many links costs about as much as one turn of scanning forwards.
const LINKS_PER_TURN: usize = 8;

/// Why the store cannot be read at, or watched from, some version.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The history no longer reaches that far back. This is the oldest version that it does.
    #[error("the history goes back only to version {0}")]
    Gone(Version),
    /// The store has not got that far. This is its version.
    #[error("the store is only at version {0}")]
    Future(Version),
    /// The time that was asked for has not come, by the store's clock.
    #[error("that time has not come yet")]
    FutureTime,
    /// A range would have to load more from the disk than half the memory budget.
    #[error("that range of the past is too large to hold in memory; read it with a limit")]
    TooLarge,
    /// The log that [`Scan::seen`](crate::Scan::seen) came from is gone. Another may have its name.
    #[error("the log that was being read has been deleted")]
    LogDeleted,
}

pub(super) fn require_in_history(state: &State, version: Version) -> Result<(), ReadError> {
    if version < state.history.oldest() {
        return Err(ReadError::Gone(state.history.oldest()));
    }
    if version > state.version { Err(ReadError::Future(state.version)) } else { Ok(()) }
}

impl Reader {
    /// Whether reading the store as it was at `version` would scan the disk.
    pub fn is_on_disk(&self, version: Version) -> bool {
        let in_memory = self.shared.state.read().history.oldest();
        version < in_memory && self.shared.past.oldest().is_some_and(|base| base.ended <= version)
    }

    /// Whether [`Reader::version_at`] may scan the disk for `time`.
    pub fn is_time_on_disk(&self, time: SystemTime) -> bool {
        let state = self.shared.state.read();
        state.history.version_at(Timestamp::of(time), state.version).is_none()
    }

    /// The newest version that was not made after `time`. Format 1 recorded no times, so as far as
    /// this is concerned, the history does not reach to the versions that it stored. With no
    /// history on disk, versions that changed no key lose their times sooner, and are then passed over.
    ///
    /// It can take as long as [`Reader::get_at`] can.
    pub fn version_at(&self, time: SystemTime) -> Result<Version, ReadError> {
        let (state, time) = (self.shared.state.read(), Timestamp::of(time));
        let now = self.shared.clock.running().time;
        if time > now {
            return Err(ReadError::FutureTime);
        }
        // A wrong clock may have stamped the last version, and no later one bounds its time yet.
        let is_misdated = state.history.stamps.last().is_some_and(|last| last.time > now);
        if is_misdated && time >= self.shared.clock.right_since() {
            return Ok(state.version);
        }
        let Some(version) = state.history.version_at(time, state.version) else {
            let oldest = state.history.oldest();
            drop(state);
            return self.shared.version_on_disk_at(time, oldest);
        };
        let next_change = state.history.after(version).next().map(|change| change.version);
        let last = next_change.map_or(state.version, Version::previous);
        if last == version || state.history.stamps.has_all_since(time) {
            return Ok(version);
        }
        drop(state);
        // Only the disk still has the times of the versions in between, which changed no key.
        Ok(self.shared.version_on_disk_at(time, last).map_or(version, |exact| exact.max(version)))
    }

    /// The key's entry as it was at `version`. Deadlines are ignored: an expired key shows up to
    /// the version of the sweep that removed it.
    ///
    /// At worst it reads all of the history from the disk, so async code should call it on a
    /// thread that may block. It holds the lock only for short steps, so a writer waits for one at most.
    pub fn get_at(&self, key: &Key, version: Version) -> Result<Option<Entry>, ReadError> {
        match self.get_from_memory(key, version) {
            Err(ReadError::Gone(_)) => {
                let interval = Interval::key(key.as_bytes().to_vec());
                let window = self.shared.keys_at(&interval, version, false)?;
                Ok(window.next_keys(&interval, false, 1).0.pop().and_then(|(_, entry)| entry))
            }
            found => found,
        }
    }

    fn get_from_memory(&self, key: &Key, version: Version) -> Result<Option<Entry>, ReadError> {
        let state = self.shared.state.read();
        require_in_history(&state, version)?;
        let newest = state.keys.get(key).or_else(|| state.history.tombstone(key));
        let Some(newest) = newest.cloned() else { return Ok(None) };
        drop(state);
        self.rewind(key, newest, version)
    }

    /// What `key` had at `version`, given an `entry` that it had then or later.
    pub(super) fn rewind(
        &self,
        key: &Key,
        entry: Entry,
        version: Version,
    ) -> Result<Option<Entry>, ReadError> {
        let items_per_lock = self.shared.options.sizes.items_per_lock;
        let mut entry = Some(entry);
        // The forward scan has found no change of the key after `version` and up to this one.
        let mut scanned_through = version;
        while let Some(newer) = entry.as_ref().map(Entry::version).filter(|it| *it > version) {
            let state = self.shared.state.read();
            require_in_history(&state, version)?;
            let gone = ReadError::Gone(state.history.oldest());
            let mut change = state.history.find(key, newer).ok_or(gone)?;
            let earlier_change = |change: &Change| {
                let old = change.old.as_ref()?.version();
                (version < old && old < change.version).then_some(old)
            };
            // Backwards, along the key's own changes.
            for _ in 0..items_per_lock.min(LINKS_PER_TURN) {
                let Some(old) = earlier_change(change) else { break };
                change = state.history.find(key, old).ok_or(gone)?;
            }
            // Forwards: the key's first change after `version` replaced the entry that is wanted.
            if earlier_change(change).is_some() {
                let mut next = whole_versions(&state, &mut scanned_through, items_per_lock);
                change = next.find(|it| it.key == *key).unwrap_or(change);
            }
            // After a repair, an old entry may not be older than its change. Following it could loop.
            if change.old.as_ref().is_some_and(|old| old.version() >= change.version) {
                return Err(gone);
            }
            entry = change.old.clone();
        }
        Ok(entry.filter(|entry| !entry.is_tombstone()))
    }
}

/// About `count` changes after the version `scanned_through`, which it advances past those that it gives.
/// It never ends inside a version.
fn whole_versions<'a>(
    state: &'a State,
    scanned_through: &mut Version,
    count: usize,
) -> impl Iterator<Item = &'a Change> {
    let changes = state.history.after(*scanned_through).enumerate();
    changes.map_while(move |(seen, change)| {
        (seen < count || change.version == *scanned_through).then(|| {
            *scanned_through = change.version;
            change
        })
    })
}
