//! The map from keys to entries.
//!
//! A B-tree keeps the keys in order, and a hash index finds a key's entry. Real keys share long
//! prefixes and lie outside the tree's nodes, so a descent misses the cache at each comparison.
//! This way only a range, a create or a delete makes one. Keys that have a deadline or a lease are
//! also listed by that.
//!
//! The order is kept in two trees, and a claim moves its key from one to the other until it lapses.
//! So the next job of a queue is one descent away, however many are claimed, and a key that is never
//! claimed pays nothing.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::index::{Index, PREFETCH_KEYS};
use crate::clock::Timestamp;
use crate::entry::ATTRIBUTE_BYTES;
use crate::{Entry, Key, Version};

/// A key's places in the tree and in the index, less what [`Entry::heap_bytes`] counts too much.
const SLOT_BYTES: u64 = 40;
/// The fields of a record besides its key, attributes and value.
const RECORD_BYTES: u64 = 16;

const IN_STEP: &str = "the trees and the index hold the same keys";

/// Holds no tombstones, but does hold expired entries until they are swept.
#[derive(Default)]
pub(crate) struct Keys {
    unclaimed: BTreeSet<Key>,
    claimed: BTreeSet<Key>,
    pub(super) index: Index,
    deadlines: BTreeSet<(Timestamp, Key)>,
    /// The keys of `claimed`, by the end of their claims.
    lapses: BTreeSet<(Timestamp, Key)>,
    /// By lease. It does not ask whether the lease exists, since a snapshot may have either first.
    attached: BTreeMap<Version, BTreeSet<Key>>,
    /// The keys of the snapshot that is being read, with their hashes.
    loading: Vec<(u64, Key, Entry)>,
    memory_bytes: u64,
    snapshot_bytes: u64,
}

/// The range of a map's keys from `start` on.
pub(crate) fn from_bound(start: Bound<&[u8]>) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start, Bound::Unbounded)
}

/// The range of a map's keys below `end`.
pub(super) fn below(end: &[u8]) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (Bound::Unbounded, Bound::Excluded(end))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tree {
    Unclaimed,
    Claimed,
}

impl Keys {
    /// Takes in the next key of a snapshot, which must sort after the last. It can be found only
    /// after [`Self::finish_loading`].
    pub(super) fn load(&mut self, key: Key, entry: Entry) {
        self.count(&key, &entry);
        self.loading.push((self.index.hash(&key), key, entry));
    }

    /// Builds the tree in one pass, which also packs its nodes.
    pub(crate) fn finish_loading(&mut self) {
        assert_eq!(self.len(), 0, "a snapshot comes before the log");
        self.unclaimed = self.index.extend(std::mem::take(&mut self.loading)).collect();
        self.claimed.extend(self.lapses.iter().filter_map(|(_, key)| self.unclaimed.take(key)));
    }

    /// The memory that `key` takes while it has this entry.
    pub(crate) fn cost(key: &Key, entry: &Entry) -> u64 {
        if entry.is_tombstone() {
            return 0;
        }
        // About one more place in a tree for each attribute.
        let slots = 1 + (entry.packed_attributes().1.len() / ATTRIBUTE_BYTES) as u64;
        slots * (SLOT_BYTES + key.heap_bytes()) + entry.heap_bytes()
    }

    pub(crate) fn len(&self) -> u64 {
        (self.unclaimed.len() + self.claimed.len()) as u64
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Entry> {
        self.index.get(key)
    }

    /// Makes lookups of the first [`PREFETCH_KEYS`] of `keys` quicker.
    pub(crate) fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        self.index.prefetch(keys);
    }

    /// The keys that start with `prefix`, in order from `start`, with their entries.
    pub(crate) fn range<'a>(
        &'a self,
        prefix: &'a [u8],
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let [left, right] = self.trees().map(|tree| tree.range::<[u8], _>(from_bound(start)));
        self.entries_under(prefix, merge(left, right, Ordering::Less))
    }

    /// The same backwards, from the last key below `end`, which must not lie past the prefix.
    pub(crate) fn range_back<'a>(
        &'a self,
        prefix: &'a [u8],
        end: &[u8],
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let [left, right] = self.trees().map(|tree| tree.range::<[u8], _>(below(end)).rev());
        self.entries_under(prefix, merge(left, right, Ordering::Greater))
    }

    /// The keys under `prefix` that have no claim, or one that has [lapsed](Self::release_lapsed).
    pub(crate) fn unclaimed<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Key> {
        let keys = self.unclaimed.range::<[u8], _>(from_bound(Bound::Included(prefix)));
        keys.take_while(|key| key.as_bytes().starts_with(prefix))
    }

    /// Like [`Self::range`], of only the other keys.
    pub(crate) fn claimed<'a>(
        &'a self,
        prefix: &'a [u8],
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        self.entries_under(prefix, self.claimed.range::<[u8], _>(from_bound(start)))
    }

    fn trees(&self) -> [&BTreeSet<Key>; 2] {
        [&self.unclaimed, &self.claimed]
    }

    fn entries_under<'a, I: Iterator<Item = &'a Key> + Clone>(
        &'a self,
        prefix: &'a [u8],
        mut keys: I,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a, I> {
        let keys = (0..).map_while(move |seen| {
            // Only once the range has turned out to be long.
            if seen % PREFETCH_KEYS == PREFETCH_KEYS / 4 {
                self.prefetch(keys.clone());
            }
            keys.next().filter(|key| key.as_bytes().starts_with(prefix))
        });
        keys.map(|key| (key, self.get(key).expect(IN_STEP)))
    }

    pub(crate) fn last(&self) -> Option<&Key> {
        self.unclaimed.last().max(self.claimed.last())
    }

    /// Soonest first.
    pub(crate) fn deadlines(&self) -> impl Iterator<Item = &(Timestamp, Key)> {
        self.deadlines.iter()
    }

    /// When [`Self::release_lapsed`] will next have something to do.
    pub(crate) fn next_lapse(&self) -> Option<Timestamp> {
        self.lapses.first().map(|(end, _)| *end)
    }

    /// Lets claims find a key again whose claim has ended by `now`, if there is one, and returns it.
    /// Its entry stays as it is, so this needs no record.
    pub(crate) fn release_lapsed(&mut self, now: Timestamp) -> Option<Key> {
        self.next_lapse().filter(|end| *end <= now)?;
        let (_, key) = self.lapses.pop_first()?;
        assert!(self.claimed.remove(&key) && self.unclaimed.insert(key.clone()), "{IN_STEP}");
        Some(key)
    }

    /// The keys of a lease.
    pub(crate) fn attached(&self, lease: Version) -> impl ExactSizeIterator<Item = &Key> {
        self.attached.get(&lease).map(BTreeSet::iter).unwrap_or_default()
    }

    /// The leases that have keys.
    pub(super) fn leases(&self) -> impl Iterator<Item = Version> {
        self.attached.keys().copied()
    }

    pub(crate) fn memory_bytes(&self) -> u64 {
        self.memory_bytes
    }

    pub(super) fn snapshot_bytes(&self) -> u64 {
        self.snapshot_bytes
    }

    /// Stores `entry`, or removes the key if that is a tombstone. Returns the entry that it had,
    /// and the key as the map held it, so that those who keep the key share one copy.
    pub(super) fn set(&mut self, key: Key, entry: &Entry) -> (Key, Option<Entry>) {
        let old = if entry.is_tombstone() {
            self.index.remove(&key)
        } else {
            self.index.insert(&key, entry.clone())
        };
        let (key, old) = old.map_or((key, None), |(key, old)| (key, Some(old)));
        let was_in = old.as_ref().map(|old| self.uncount(&key, old));
        let is_in = (!entry.is_tombstone()).then(|| self.count(&key, entry));
        if was_in != is_in {
            assert!(was_in.is_none_or(|tree| self.tree(tree).remove(&key)), "{IN_STEP}");
            assert!(is_in.is_none_or(|tree| self.tree(tree).insert(key.clone())), "{IN_STEP}");
        }
        (key, old)
    }

    fn tree(&mut self, tree: Tree) -> &mut BTreeSet<Key> {
        match tree {
            Tree::Unclaimed => &mut self.unclaimed,
            Tree::Claimed => &mut self.claimed,
        }
    }

    /// Adds an entry to the totals and the lists, and says in which tree its key belongs.
    fn count(&mut self, key: &Key, entry: &Entry) -> Tree {
        self.memory_bytes += Self::cost(key, entry);
        self.snapshot_bytes += record_bytes(key, entry);
        self.deadlines.extend(entry.deadline().map(|deadline| (deadline, key.clone())));
        if let Some(lease) = entry.lease() {
            self.attached.entry(lease).or_default().insert(key.clone());
        }
        let Some(end) = entry.claim_end() else { return Tree::Unclaimed };
        self.lapses.insert((end, key.clone()));
        Tree::Claimed
    }

    /// Undoes [`Self::count`], and says in which tree the key is.
    fn uncount(&mut self, key: &Key, entry: &Entry) -> Tree {
        self.memory_bytes -= Self::cost(key, entry);
        self.snapshot_bytes -= record_bytes(key, entry);
        if let Some(deadline) = entry.deadline() {
            self.deadlines.remove(&(deadline, key.clone()));
        }
        if let Some(lease) = entry.lease() {
            let keys = self.attached.get_mut(&lease).expect("a leased key is listed");
            keys.remove(key);
            if keys.is_empty() {
                self.attached.remove(&lease);
            }
        }
        match entry.claim_end() {
            Some(end) if self.lapses.remove(&(end, key.clone())) => Tree::Claimed,
            _ => Tree::Unclaimed,
        }
    }
}

fn record_bytes(key: &Key, entry: &Entry) -> u64 {
    let attributes = entry.packed_attributes().1;
    RECORD_BYTES + (key.as_bytes().len() + attributes.len() + entry.value().len()) as u64
}

/// Two runs of keys as one. In each, a key compares to the next as `order`.
fn merge<'a, I: Iterator<Item = &'a Key> + Clone>(
    left: I,
    right: I,
    order: Ordering,
) -> impl Iterator<Item = &'a Key> + Clone + use<'a, I> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        let comes_first = |key: &&Key| left.peek().is_none_or(|other| key.cmp(other) == order);
        right.next_if(comes_first).or_else(|| left.next())
    })
}
