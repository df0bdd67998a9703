//! One simulated file: what the page cache shows, and what is on the disk.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Image {
    pub(super) cached: Vec<u8>,
    /// How much of it takes no room on the disk.
    pub(super) hole_bytes: u64,
    durable: Vec<u8>,
    /// The sectors that the next sync will write.
    dirty: BTreeSet<usize>,
    /// The sectors that a failed sync marked clean. No sync writes them, and they can be evicted.
    dropped: BTreeSet<usize>,
}

impl Image {
    pub(super) fn durable(bytes: Vec<u8>) -> Self {
        Self { cached: bytes.clone(), durable: bytes, ..Self::default() }
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: usize) {
        let end = offset + bytes.len();
        self.cached.resize(self.cached.len().max(end), 0);
        self.cached[offset..end].copy_from_slice(bytes);
        for sector in offset / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES) {
            self.dirty.insert(sector);
            self.dropped.remove(&sector);
        }
    }

    pub(super) fn flip(&mut self, offset: usize) {
        self.cached[offset] ^= 1;
        self.durable[offset] ^= 1;
    }

    pub(super) fn sync(&mut self) {
        self.durable.resize(self.cached.len(), 0);
        for sector in mem::take(&mut self.dirty) {
            let range = self.range(sector);
            self.durable[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    /// As on Linux: some of the data may have landed, and all of it counts as written.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        self.land_some(rng);
        self.dropped.append(&mut self.dirty);
    }

    /// Takes some dropped sectors out of the cache, and says whether there were any.
    pub(super) fn evict_some(&mut self, rng: &mut Rng) -> bool {
        let evicted: Vec<_> = self.dropped.iter().copied().filter(|_| rng.bool()).collect();
        for sector in &evicted {
            self.dropped.remove(sector);
            for index in self.range(*sector) {
                self.cached[index] = self.durable.get(index).copied().unwrap_or(0);
            }
        }
        !evicted.is_empty()
    }

    pub(super) fn cut_power(&mut self, rng: &mut Rng) {
        self.land_some(rng);
        *self = Self { hole_bytes: self.hole_bytes, ..Self::durable(mem::take(&mut self.durable)) };
    }

    /// Writes back none, all or any subset of the dirty sectors, some of them only in part. The
    /// file's new length may or may not land with them.
    pub(super) fn land_some(&mut self, rng: &mut Rng) {
        if self.dirty.is_empty() {
            return;
        }
        let (old_length, length) = (self.durable.len(), self.cached.len());
        self.durable.resize(length, 0);
        let (percent, tears) = ([0, 50, 50, 90, 100][rng.usize(..5)], rng.u8(..3) == 0);
        for &sector in &self.dirty {
            let mut range = self.range(sector);
            if tears && rng.bool() {
                range.start = rng.usize(range.start..=range.end);
                range.end = rng.usize(range.start..=range.end);
            }
            if rng.u8(..100) < percent {
                self.durable[range.clone()].copy_from_slice(&self.cached[range]);
            }
        }
        if rng.bool() {
            self.durable.truncate(rng.usize(old_length..=length));
        }
    }

    fn range(&self, sector: usize) -> Range<usize> {
        sector * SECTOR_BYTES..self.cached.len().min((sector + 1) * SECTOR_BYTES)
    }
}
