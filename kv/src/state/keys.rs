//! The map from keys to entries.
//!
//! A B-tree keeps the keys in order, and a hash index finds a key's entry. Real keys share long
//! prefixes and lie outside the tree's nodes, so a descent misses the cache at each comparison.
//! This way only a range, a create or a delete makes one. Keys that have a deadline are in a second
//! tree, soonest first.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::index::{Index, PREFETCH_KEYS};
use crate::clock::Timestamp;
use crate::{Entry, Key};

/// A key's places in the tree and in the index, less what [`Entry::heap_bytes`] counts too much.
const SLOT_BYTES: u64 = 40;
/// The fields of a record besides its key and value.
pub(super) const RECORD_BYTES: u64 = 23;

const IN_STEP: &str = "the tree and the index hold the same keys";

/// Holds no tombstones, but does hold expired entries until they are swept.
#[derive(Default)]
pub(crate) struct Keys {
    order: BTreeSet<Key>,
    pub(super) index: Index,
    deadlines: BTreeSet<(Timestamp, Key)>,
    /// The keys of the snapshot that is being read, with their hashes.
    loading: Vec<(u64, Key, Entry)>,
    memory_bytes: u64,
    snapshot_bytes: u64,
}

/// The range of a map's keys from `start` on.
pub(crate) fn from_bound(start: Bound<&[u8]>) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start, Bound::Unbounded)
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
        assert!(self.order.is_empty(), "a snapshot comes before the log");
        self.order = self.index.extend(std::mem::take(&mut self.loading)).collect();
    }

    /// The memory that `key` takes while it has this entry.
    pub(crate) fn cost(key: &Key, entry: &Entry) -> u64 {
        if entry.is_tombstone() {
            return 0;
        }
        let slots = if entry.deadline().is_some() { 2 } else { 1 };
        slots * (SLOT_BYTES + key.heap_bytes()) + entry.heap_bytes()
    }

    pub(crate) fn len(&self) -> u64 {
        self.order.len() as u64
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
        let mut keys = self.order.range::<[u8], _>(from_bound(start));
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
        self.order.last()
    }

    /// Soonest first.
    pub(crate) fn deadlines(&self) -> impl Iterator<Item = &(Timestamp, Key)> {
        self.deadlines.iter()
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
        let is_in_step = match (entry.is_tombstone(), &old) {
            (true, Some(_)) => self.order.remove(&key),
            (false, None) => self.order.insert(key.clone()),
            _ => true,
        };
        assert!(is_in_step, "{IN_STEP}");
        let (key, old) = old.map_or((key, None), |(key, old)| (key, Some(old)));
        if let Some(old) = &old {
            self.memory_bytes -= Self::cost(&key, old);
            self.snapshot_bytes -= record_bytes(&key, old);
            if let Some(deadline) = old.deadline() {
                self.deadlines.remove(&(deadline, key.clone()));
            }
        }
        if !entry.is_tombstone() {
            self.count(&key, entry);
        }
        (key, old)
    }

    fn count(&mut self, key: &Key, entry: &Entry) {
        self.memory_bytes += Self::cost(key, entry);
        self.snapshot_bytes += record_bytes(key, entry);
        self.deadlines.extend(entry.deadline().map(|deadline| (deadline, key.clone())));
    }
}

fn record_bytes(key: &Key, entry: &Entry) -> u64 {
    RECORD_BYTES + (key.as_bytes().len() + entry.value().len()) as u64
}
