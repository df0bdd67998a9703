//! A hash table from keys to entries that grows without a pause.
//!
//! One table would stall every request while it doubled, so this is many small ones, chosen by the
//! key's hash. Their shares of the keys differ by up to a factor of two. They therefore double one
//! after another and not all at once, and the memory for a key is the same at any size.

use std::hash::BuildHasher;
use std::hint::black_box;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{Entry, Key};

const SHARDS: usize = 1024;
/// How many keys to prefetch at a time. More would push the first out of the cache again.
pub(crate) const PREFETCH_KEYS: usize = 64;

pub(super) struct Index {
    shards: Box<[HashTable<(Key, Entry)>]>,
    /// Seeded at random, since users choose the keys.
    hasher: RandomState,
}

impl Default for Index {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| HashTable::new()).collect();
        Self { shards, hasher: RandomState::default() }
    }
}

impl Index {
    pub(super) fn hash(&self, key: &Key) -> u64 {
        self.hasher.hash_one(key)
    }

    /// Adds many keys that it does not have, each with its [hash](Self::hash), as the iterator
    /// that gives the keys back is consumed. It makes all the room first, and hashes nothing again.
    pub(super) fn extend(&mut self, entries: Vec<(u64, Key, Entry)>) -> impl Iterator<Item = Key> {
        let Self { shards, hasher } = self;
        let rehash = |(key, _): &(Key, Entry)| hasher.hash_one(key);
        let mut counts = [0; SHARDS];
        entries.iter().for_each(|(hash, ..)| counts[shard_of(*hash)] += 1);
        shards.iter_mut().zip(counts).for_each(|(shard, count)| shard.reserve(count, rehash));
        entries.into_iter().map(move |(hash, key, entry)| {
            shards[shard_of(hash)].insert_unique(hash, (key.clone(), entry), rehash);
            key
        })
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&(Key, Entry)> {
        let hash = self.hasher.hash_one(key);
        self.shards[shard_of(hash)].find(hash, |(stored, _)| stored.as_bytes() == key)
    }

    /// Brings what lookups of `keys` will need into the processor's cache. A lookup waits for three
    /// reads from memory, one after another. Here each loop makes one kind of read for many keys,
    /// and the processor overlaps them.
    pub(super) fn prefetch<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let (mut hashes, mut slots) = ([0; PREFETCH_KEYS], [None; PREFETCH_KEYS]);
        let hashed = hashes.iter_mut().zip(keys);
        let count = hashed.map(|(hash, key)| *hash = self.hasher.hash_one(key)).count();
        for (slot, &hash) in slots.iter_mut().zip(&hashes[..count]) {
            *slot = self.shards[shard_of(hash)].iter_hash(hash).next();
        }
        for (key, entry) in slots.into_iter().flatten() {
            black_box((key.as_bytes().last().copied(), entry.version()));
        }
    }

    /// Returns the entry that the key had, with the index's own copy of the key.
    pub(super) fn insert(&mut self, key: &Key, entry: Entry) -> Option<(Key, Entry)> {
        let hash = self.hasher.hash_one(key);
        let shard = &mut self.shards[shard_of(hash)];
        if let Some((stored, old)) = shard.find_mut(hash, |(stored, _)| stored == key) {
            return Some((stored.clone(), std::mem::replace(old, entry)));
        }
        shard.insert_unique(hash, (key.clone(), entry), |(key, _)| self.hasher.hash_one(key));
        None
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<(Key, Entry)> {
        let hash = self.hasher.hash_one(key);
        let shard = &mut self.shards[shard_of(hash)];
        let (removed, _) = shard.find_entry(hash, |(stored, _)| stored == key).ok()?.remove();
        if shard.len() < shard.num_buckets() / 8 {
            shard.shrink_to(2 * shard.len(), |(key, _)| self.hasher.hash_one(key));
        }
        Some(removed)
    }

    /// Visits entries from `place` on, in no order, until `visit` says to stop. Returns where to go
    /// on, unless that was all. Changes in between may make it skip or repeat some.
    pub(super) fn visit(
        &mut self,
        (shard, mut bucket): (usize, usize),
        mut visit: impl FnMut(&mut Entry) -> bool,
    ) -> Option<(usize, usize)> {
        for (number, shard) in self.shards.iter_mut().enumerate().skip(shard) {
            for bucket in std::mem::take(&mut bucket)..shard.num_buckets() {
                if shard.get_bucket_mut(bucket).is_some_and(|(_, entry)| !visit(entry)) {
                    return Some((number, bucket + 1));
                }
            }
        }
        None
    }
}

/// A table uses a hash's lowest and highest bits, so this takes 24 from the middle, as a fraction
/// x. The curve (2x + x²) / 3 is twice as steep at 1 as at 0, which makes the shares unequal.
fn shard_of(hash: u64) -> usize {
    let x = (hash >> 32) & 0xFF_FFFF;
    (((2 * x + ((x * x) >> 24)) * SHARDS as u64 / 3) >> 24) as usize
}
