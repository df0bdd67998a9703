//! Walking over an interval of keys as it was at one version, a short stretch for each hold of the lock.
//!
//! Every stretch is rewound to that version, so the walk shows one state of the store. Keys that have
//! been deleted since are found by their tombstones.

use super::past::require_in_history;
use super::{ReadError, Reader};
use crate::{Entry, Interval, Key, Version};

/// Where a walk stands.
pub(super) struct Walk {
    /// The keys that it has not passed yet.
    pub(super) rest: Interval,
    pub(super) version: Version,
    pub(super) reverse: bool,
    /// Whether it may pass over the keys that have no claim now.
    pub(super) only_claimed: bool,
    /// Whether it may read the disk, once its version has left the history in memory.
    pub(super) may_block: bool,
}

/// The next keys of a walk.
pub(super) struct Stretch {
    /// Each with its entry, unless it did not exist at the walk's version.
    pub(super) keys: Vec<(Key, Option<Entry>)>,
    pub(super) is_last: bool,
    /// If not, the entries are shared with the store.
    pub(super) is_from_disk: bool,
}

impl Reader {
    /// About the next `count` keys. The caller then takes them out of [`Walk::rest`].
    pub(super) fn stretch(&self, walk: &Walk, count: usize) -> Result<Stretch, ReadError> {
        let count = count.min(self.shared.options.sizes.items_per_lock);
        match self.stretch_from_memory(walk, count) {
            Err(ReadError::Gone(_)) if walk.may_block => {
                let window = self.shared.keys_at(&walk.rest, walk.version, walk.reverse)?;
                let (keys, is_last) = window.next_keys(&walk.rest, walk.reverse, count);
                Ok(Stretch {
                    keys,
                    is_last: is_last || walk.rest.as_key().is_some(),
                    is_from_disk: true,
                })
            }
            stretch => stretch,
        }
    }

    fn stretch_from_memory(&self, walk: &Walk, count: usize) -> Result<Stretch, ReadError> {
        let Walk { rest, version, reverse, only_claimed, .. } = walk;
        let state = self.shared.state.read();
        require_in_history(&state, *version)?;
        let mut newest = Vec::new();
        let mut take = |source: &mut dyn Iterator<Item = (&Key, &Entry)>| {
            newest.extend(source.take(count).map(|(key, entry)| (key.clone(), entry.clone())));
        };
        let is_present = *version == state.version;
        match (reverse, *only_claimed && is_present) {
            (true, _) => take(&mut state.keys.range_back(rest.bounds())),
            (false, true) => take(&mut state.keys.claimed(rest.bounds())),
            (false, false) => take(&mut state.keys.within(rest)),
        }
        if !is_present {
            let mut tombstones = state.history.tombstones(rest.bounds());
            if *reverse {
                take(&mut tombstones.rev())
            } else {
                take(&mut tombstones)
            }
            newest.sort_by(|a, b| if *reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
            newest.truncate(count);
        }
        drop(state);
        let is_last = newest.len() < count || rest.as_key().is_some();
        let rewind = |(key, entry)| self.rewind(&key, entry, *version).map(|entry| (key, entry));
        Ok(Stretch {
            keys: newest.into_iter().map(rewind).collect::<Result<_, _>>()?,
            is_last,
            is_from_disk: false,
        })
    }
}
