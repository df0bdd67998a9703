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
use crate::allocation::allocated;
use crate::clock::Timestamp;
use crate::{Entry, Interval, Key, Version};

/// A key's places in the tree and in the index, neither of which is full.
const SLOT_BYTES: u64 = 72;
/// Its place in the list of deadlines, or in that of claims.
const TIME_SLOT_BYTES: u64 = 44;
/// Its place in its lease's list.
const LEASE_SLOT_BYTES: u64 = 30;
/// The fields of a record besides its key, attributes and value.
const RECORD_BYTES: u64 = 17;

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
    /// The latest time at which any key with a deadline or a claim was written.
    latest_timed_write: Timestamp,
    memory_bytes: u64,
    snapshot_bytes: u64,
}

/// The range of a map's keys from `start` on.
pub(crate) fn from_bound(start: Bound<&[u8]>) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (start, Bound::Unbounded)
}

pub(crate) type Bounds<'a> = (Bound<&'a [u8]>, Bound<&'a [u8]>);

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
        let times = u64::from(entry.deadline().is_some()) + u64::from(entry.claim_end().is_some());
        let lists = times * TIME_SLOT_BYTES + entry.lease().map_or(0, |_| LEASE_SLOT_BYTES);
        let entry_bytes = allocated(Entry::OVERHEAD_BYTES as usize + entry.budgeted_length());
        SLOT_BYTES + lists + key.heap_bytes() + entry_bytes
    }

    pub(crate) fn len(&self) -> u64 {
        (self.unclaimed.len() + self.claimed.len()) as u64
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Entry> {
        self.index.get(key.as_bytes()).map(|(_, entry)| entry)
    }

    /// Makes lookups of the first [`PREFETCH_KEYS`] of `keys` quicker.
    pub(crate) fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        self.index.prefetch(keys);
    }

    /// The keys within `bounds`, in order, with their entries.
    pub(crate) fn range<'a>(
        &'a self,
        bounds: Bounds,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let [left, right] = self.trees().map(|tree| tree.range::<[u8], _>(bounds));
        self.with_entries(merge(left, right, Ordering::Less))
    }

    /// The same for an interval. One that is a single key needs no descent.
    pub(crate) fn within<'a>(
        &'a self,
        interval: &Interval,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let single = interval.as_key().and_then(|key| self.index.get(key));
        let many = interval.as_key().is_none().then(|| self.range(interval.bounds()));
        single.map(|(key, entry)| (key, entry)).into_iter().chain(many.into_iter().flatten())
    }

    /// [`Self::range`] backwards.
    pub(crate) fn range_back<'a>(
        &'a self,
        bounds: Bounds,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let [left, right] = self.trees().map(|tree| tree.range::<[u8], _>(bounds).rev());
        self.with_entries(merge(left, right, Ordering::Greater))
    }

    /// The keys under `prefix` that have no claim, or one that has [lapsed](Self::release_lapsed).
    pub(crate) fn unclaimed<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Key> {
        let keys = self.unclaimed.range::<[u8], _>(from_bound(Bound::Included(prefix)));
        keys.take_while(|key| key.as_bytes().starts_with(prefix))
    }

    /// Like [`Self::range`], of only the other keys.
    pub(crate) fn claimed<'a>(
        &'a self,
        bounds: Bounds,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        self.with_entries(self.claimed.range::<[u8], _>(bounds))
    }

    fn trees(&self) -> [&BTreeSet<Key>; 2] {
        [&self.unclaimed, &self.claimed]
    }

    fn with_entries<'a, I: Iterator<Item = &'a Key> + Clone>(
        &'a self,
        mut keys: I,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a, I> {
        let keys = (0..).map_while(move |seen| {
            // Only once the range has turned out to be long.
            if seen % PREFETCH_KEYS == PREFETCH_KEYS / 4 {
                self.prefetch(keys.clone());
            }
            keys.next()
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

    /// Whether the deadline of a key that is not swept has come.
    pub(crate) fn has_expired(&self, now: Timestamp) -> bool {
        self.deadlines.first().is_some_and(|(deadline, _)| *deadline <= now)
    }

    /// Whether a deadline or a claim may have been given by a clock that was ahead of `now`.
    pub(crate) fn has_times_from_after(&self, now: Timestamp) -> bool {
        self.latest_timed_write > now
    }

    /// Adapts to a clock that has been set back to `now`: deadlines and claims that were given later
    /// count from now, and claims that had lapsed may run again. This needs no record, since opening the
    /// store does the same.
    pub(crate) fn set_clock_back(&mut self, now: Timestamp) {
        let changed = self.range(from_bound(Bound::Unbounded)).filter_map(|(key, entry)| {
            let running = || entry.is_claimed(now).then(|| entry.clone());
            Some((key.clone(), entry.written_no_later_than(now).or_else(running)?))
        });
        for (key, entry) in Vec::from_iter(changed) {
            self.set(key, &entry);
        }
        self.latest_timed_write = self.latest_timed_write.min(now);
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
        if entry.deadline().or(entry.claim_end()).is_some() {
            self.latest_timed_write =
                self.latest_timed_write.max(entry.write_time().unwrap_or_default());
        }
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
    RECORD_BYTES + (key.as_bytes().len() + entry.budgeted_length()) as u64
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
