//! The recent past, as a bounded undo log in memory. It serves reads at an old version, and watches.
//!
//! Each change of a key is kept with the entry before and the entry after, in one ring. The map
//! holds only the present; an older value is found by undoing that key's changes. A watcher is
//! just a position in the ring. When the ring is over its budget, its oldest versions are dropped.

use std::collections::{BTreeMap, VecDeque};

use super::stamps::{Resolved, Stamps};
use super::{Bounds, Garbage};
use crate::clock::Timestamp;
use crate::format::Stamp;
use crate::{Entry, Key, Version};

/// Twice a change's own size, since the ring's buffer grows by doubling.
const CHANGE_BYTES: u64 = 2 * size_of::<Change>() as u64;
/// A tombstone's allocation and its place in the tree.
const TOMBSTONE_BYTES: u64 = 88;

pub(crate) struct Change {
    /// That of `new`. A search of the ring compares it without following a pointer.
    pub(crate) version: Version,
    pub(crate) key: Key,
    /// What the key had before. Its version is the link to the change before this one.
    pub(crate) old: Option<Entry>,
    pub(crate) new: Entry,
}

impl Change {
    /// Entries are shared with the map and with other changes, so that only one of the two is
    /// kept alive on this change's account.
    fn cost(&self) -> u64 {
        let entry = self.old.as_ref().map_or(0, Entry::heap_bytes).max(self.new.heap_bytes());
        let tombstone = if self.new.is_tombstone() { TOMBSTONE_BYTES } else { 0 };
        CHANGE_BYTES + self.key.heap_bytes() + entry + tombstone
    }
}

/// Holds every change of a key after version `oldest`, ordered by version and then by key.
pub(crate) struct History {
    changes: VecDeque<Change>,
    /// The keys whose last change in the ring removed them. They are kept apart from the map, so
    /// that a list of the present never wades through them.
    tombstones: BTreeMap<Key, Entry>,
    pub(crate) stamps: Stamps,
    oldest: Version,
    /// Of the changes and tombstones.
    bytes: u64,
    max_bytes: u64,
}

impl History {
    pub(super) fn new(max_bytes: u64) -> Self {
        let ((changes, tombstones), stamps) = (Default::default(), Stamps::new(max_bytes / 16));
        Self { changes, tombstones, stamps, oldest: Version::default(), bytes: 0, max_bytes }
    }

    /// Forgets all but the last stamp, and remembers only changes after `oldest` from now on.
    pub(crate) fn restart_at(&mut self, oldest: Version) {
        let last_stamp = self.stamps.last().cloned();
        *self = Self { oldest, ..Self::new(self.max_bytes) };
        last_stamp.into_iter().for_each(|stamp| self.push_stamp(stamp));
    }

    pub(crate) fn oldest(&self) -> Version {
        self.oldest
    }

    /// How far the last commit has left the ring over its budget.
    pub(crate) fn excess_bytes(&self) -> u64 {
        (self.bytes + self.stamps.bytes()).saturating_sub(self.max_bytes)
    }

    pub(crate) fn tombstone(&self, key: &Key) -> Option<&Entry> {
        self.tombstones.get(key)
    }

    /// The tombstones within `bounds`, in order.
    pub(crate) fn tombstones<'a>(
        &'a self,
        bounds: Bounds,
    ) -> impl DoubleEndedIterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        self.tombstones.range::<[u8], _>(bounds)
    }

    /// The newest version up to `present` that was not made after `time`, if the history knows it. If
    /// versions that changed no key have lost their times, it is the newest that changed one.
    pub(crate) fn version_at(&self, time: Timestamp, present: Version) -> Option<Version> {
        match self.stamps.resolve(time) {
            Resolved::Before(later) => {
                Some(later.map_or(present, Version::previous)).filter(|it| *it >= self.oldest)
            }
            Resolved::AtLastChangeBefore(later) => {
                let later = Some(later.unwrap_or(present.next())).filter(|it| *it > self.oldest)?;
                let version = self.before(later).next().map_or(self.oldest, |it| it.version);
                let is_known = version == Version::default() || self.stamps.of(version).is_some();
                is_known.then_some(version)
            }
        }
    }

    /// The changes with a version below `version`, newest first.
    pub(crate) fn before(&self, version: Version) -> impl Iterator<Item = &Change> {
        self.changes.range(..self.changes.partition_point(|change| change.version < version)).rev()
    }

    /// The changes with a version above `version`.
    pub(crate) fn after(&self, version: Version) -> impl Iterator<Item = &Change> {
        self.changes.range(self.changes.partition_point(|change| change.version <= version)..)
    }

    /// The change that gave `key` its entry of this version, if the ring still has it.
    pub(crate) fn find(&self, key: &Key, version: Version) -> Option<&Change> {
        let index = self.changes.binary_search_by(|it| (it.version, &it.key).cmp(&(version, key)));
        Some(&self.changes[index.ok()?])
    }

    pub(super) fn push(&mut self, key: Key, old: Option<Entry>, new: Entry) {
        let old = old.or_else(|| self.tombstones.remove(&key));
        if new.is_tombstone() {
            self.tombstones.insert(key.clone(), new.clone());
        }
        let change = Change { version: new.version(), key, old, new };
        self.bytes += change.cost();
        self.changes.push_back(change);
        self.stamps.keep_last();
    }

    pub(crate) fn push_stamp(&mut self, stamp: Stamp) {
        let may_be_of_oldest = stamp.version <= self.oldest;
        self.stamps.push(stamp);
        if may_be_of_oldest {
            self.stamps.keep_last();
            self.stamps.drop_before(self.oldest);
        }
    }

    /// Drops whole versions, none above `limit`, until the ring fits its budget.
    pub(crate) fn evict_up_to(&mut self, limit: Version, garbage: &mut Garbage) {
        while let Some(version) = self.changes.front().map(|change| change.version)
            && (version == self.oldest || (self.excess_bytes() > 0 && version <= limit))
            && let Some(change) = self.changes.pop_front()
        {
            self.oldest = version;
            self.bytes -= change.cost();
            self.stamps.drop_before(version);
            if change.new.is_tombstone() && self.tombstone(&change.key) == Some(&change.new) {
                self.tombstones.remove(&change.key);
            }
            garbage.changes.push(change);
        }
    }

    /// Visits the entries that changes replaced, after passing over `skip` changes, until `visit`
    /// says to stop. Returns how many to pass over next time, unless that was all.
    pub(super) fn visit_newest_first(
        &mut self,
        skip: usize,
        mut visit: impl FnMut(&mut Entry) -> bool,
    ) -> Option<usize> {
        let mut changes = self.changes.iter_mut().rev().skip(skip);
        let last = changes.position(|it| !visit(it.old.as_mut().unwrap_or(&mut it.new)))?;
        Some(skip + last + 1)
    }
}
