//! The bounded undo ring, which serves reads of the past and watches.

use std::collections::{BTreeMap, VecDeque};

use super::Garbage;
use crate::{Entry, Key, Version};

/// Twice a change's own size, since the ring's buffer grows by doubling.
const CHANGE_BYTES: u64 = 2 * size_of::<Change>() as u64;
/// A marker's allocation and its place in the tree.
const MARKER_BYTES: u64 = 88;

pub(crate) struct Change {
    pub(crate) key: Key,
    /// What the key had before. Its version is the link to the change before this one.
    old: Option<Entry>,
    pub(crate) new: Entry,
}

impl Change {
    /// Entries are shared with the map and with other changes, so that only one of the two is
    /// kept alive on this change's account.
    fn cost(&self) -> u64 {
        let entry = self.old.as_ref().map_or(0, Entry::heap_bytes).max(self.new.heap_bytes());
        let marker = if self.new.is_marker() { MARKER_BYTES } else { 0 };
        CHANGE_BYTES + self.key.heap_bytes() + entry + marker
    }
}

/// Holds every change of a key after version `oldest`, ordered by version and then by key.
pub(crate) struct History {
    changes: VecDeque<Change>,
    /// The keys whose last change in the ring removed them. They are kept apart from the map, so
    /// that a list of the present never wades through them.
    markers: BTreeMap<Key, Entry>,
    oldest: Version,
    bytes: u64,
    max_bytes: u64,
}

impl History {
    pub(super) fn new(max_bytes: u64) -> Self {
        let (changes, markers) = Default::default();
        Self { changes, markers, oldest: Version::default(), bytes: 0, max_bytes }
    }

    /// Forgets everything, and remembers only changes after `oldest` from now on.
    pub(crate) fn restart_at(&mut self, oldest: Version) {
        *self = Self { oldest, ..Self::new(self.max_bytes) };
    }

    pub(crate) fn oldest(&self) -> Version {
        self.oldest
    }

    pub(crate) fn markers(&self) -> &BTreeMap<Key, Entry> {
        &self.markers
    }

    /// The changes with a version above `version`.
    pub(crate) fn after(&self, version: Version) -> impl Iterator<Item = &Change> {
        self.changes.range(self.changes.partition_point(|it| it.new.version() <= version)..)
    }

    /// What `key` had before it got `entry`, or `None` if the ring does not know.
    pub(crate) fn undo(&self, key: &Key, entry: &Entry) -> Option<Option<&Entry>> {
        let sought = (entry.version(), key);
        let index = self.changes.binary_search_by(|it| (it.new.version(), &it.key).cmp(&sought));
        let old = self.changes[index.ok()?].old.as_ref();
        old.is_none_or(|old| old.version() < entry.version()).then_some(old)
    }

    pub(super) fn push(&mut self, key: Key, old: Option<Entry>, new: Entry) {
        let old = old.or_else(|| self.markers.remove(&key));
        if new.is_marker() {
            self.markers.insert(key.clone(), new.clone());
        }
        let change = Change { key, old, new };
        self.bytes += change.cost();
        self.changes.push_back(change);
    }

    /// Drops whole versions, none above `limit`, until the ring fits its budget.
    pub(super) fn evict_up_to(&mut self, limit: Version, garbage: &mut Garbage) {
        while let Some(version) = self.changes.front().map(|change| change.new.version())
            && (version == self.oldest || (self.bytes > self.max_bytes && version <= limit))
            && let Some(change) = self.changes.pop_front()
        {
            self.oldest = version;
            self.bytes -= change.cost();
            if change.new.is_marker() && self.markers.get(&change.key) == Some(&change.new) {
                self.markers.remove(&change.key);
            }
            garbage.entries.extend(change.old);
        }
    }
}
