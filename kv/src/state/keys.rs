//! The map, with an index of its deadlines.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::clock::Timestamp;
use crate::{Entry, Key};

/// A place in a tree's node, given that nodes are about two thirds full.
const SLOT_BYTES: u64 = 40;
/// The fields of a record besides its key and value.
const RECORD_BYTES: u64 = 23;

/// Holds no markers, but does hold expired entries until they are swept.
#[derive(Default)]
pub(crate) struct Keys {
    map: BTreeMap<Key, Entry>,
    deadlines: BTreeSet<(Timestamp, Key)>,
    memory_bytes: u64,
    snapshot_bytes: u64,
}

/// The range of a map's keys from `start` on.
pub(crate) fn from_bound(start: Bound<&[u8]>) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start, Bound::Unbounded)
}

impl Keys {
    /// Builds the tree in one pass, which also packs its nodes, when `entries` are sorted.
    pub(crate) fn from_entries(entries: Vec<(Key, Entry)>) -> Self {
        let mut keys = Self { map: BTreeMap::from_iter(entries), ..Self::default() };
        for (key, entry) in &keys.map {
            keys.memory_bytes += Self::cost(key, entry);
            keys.snapshot_bytes += record_bytes(key, entry);
            keys.deadlines.extend(entry.deadline().map(|deadline| (deadline, key.clone())));
        }
        keys
    }

    /// The memory that `key` takes while it has this entry.
    pub(crate) fn cost(key: &Key, entry: &Entry) -> u64 {
        if entry.is_marker() {
            return 0;
        }
        let slots = if entry.deadline().is_some() { 2 } else { 1 };
        slots * (SLOT_BYTES + key.heap_bytes()) + entry.heap_bytes()
    }

    pub(crate) fn map(&self) -> &BTreeMap<Key, Entry> {
        &self.map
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

    /// Stores `entry`, or removes the key if that is a marker. Returns the entry that it had.
    pub(super) fn set(&mut self, key: Key, entry: Entry) -> Option<Entry> {
        let deadline = entry.deadline();
        let old = if entry.is_marker() {
            self.map.remove(&key)
        } else {
            self.memory_bytes += Self::cost(&key, &entry);
            self.snapshot_bytes += record_bytes(&key, &entry);
            self.map.insert(key.clone(), entry)
        };
        if let Some(old) = &old {
            self.memory_bytes -= Self::cost(&key, old);
            self.snapshot_bytes -= record_bytes(&key, old);
            if let Some(deadline) = old.deadline() {
                self.deadlines.remove(&(deadline, key.clone()));
            }
        }
        self.deadlines.extend(deadline.map(|deadline| (deadline, key)));
        old
    }
}

fn record_bytes(key: &Key, entry: &Entry) -> u64 {
    RECORD_BYTES + (key.as_bytes().len() + entry.value().len()) as u64
}
