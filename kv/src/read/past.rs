//! Reading the store as it was, by undoing changes.

use super::Reader;
use crate::state::State;
use crate::{Entry, Key, Version};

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
}

pub(super) fn require_in_history(state: &State, version: Version) -> Result<(), ReadError> {
    if version < state.history.oldest() {
        return Err(ReadError::Gone(state.history.oldest()));
    }
    if version > state.version { Err(ReadError::Future(state.version)) } else { Ok(()) }
}

impl Reader {
    /// The key's entry as it was at `version`. This ignores the clock: a key shows until the
    /// version that swept it.
    pub fn get_at(&self, key: &Key, version: Version) -> Result<Option<Entry>, ReadError> {
        let state = self.shared.state.read();
        require_in_history(&state, version)?;
        let newest = state.keys.map().get(key).or_else(|| state.history.markers().get(key));
        let Some(newest) = newest.cloned() else { return Ok(None) };
        drop(state);
        self.rewind(key, newest, version)
    }

    /// Follows the links back from `entry`, which `key` had at or after `version`.
    pub(super) fn rewind(
        &self,
        key: &Key,
        mut entry: Entry,
        version: Version,
    ) -> Result<Option<Entry>, ReadError> {
        while entry.version() > version {
            let state = self.shared.state.read();
            let gone = ReadError::Gone(state.history.oldest());
            let mut link = &entry;
            for _ in 0..self.shared.options.sizes.items_per_lock {
                let Some(old) = state.history.undo(key, link).ok_or(gone)? else { return Ok(None) };
                link = old;
                if link.version() <= version {
                    break;
                }
            }
            entry = link.clone();
        }
        Ok(Some(entry).filter(|entry| !entry.is_marker()))
    }
}
