//! What is in memory: the keys, their recent history, the leases, the compare-and-set logs, and the
//! remembered answers of idempotent writes.
//!
//! It holds only durable writes. Commits and recovery both change it by [`State::apply`], so a
//! restart rebuilds exactly what was there.

mod defragment;
mod history;
mod index;
mod keys;
mod leases;
mod lineage;
mod logs;
mod receipts;
mod stamps;

use std::sync::Arc;

use defragment::Fragmentation;
pub(crate) use history::{Change, History};
pub(crate) use index::PREFETCH_KEYS;
pub(crate) use keys::{Bounds, Keys, from_bound};
pub(crate) use leases::Leases;
use lineage::Lineage;
pub(crate) use logs::{Log, LogStatus, Logs, Span};
pub(crate) use receipts::Receipts;

use crate::format::{Receipt, Record};
use crate::{Entry, Key, Options, Version};

pub(crate) struct State {
    pub(crate) version: Version,
    pub(crate) keys: Keys,
    pub(crate) history: History,
    pub(crate) leases: Leases,
    pub(crate) lineage: Lineage,
    pub(crate) logs: Logs,
    pub(crate) receipts: Receipts,
    fragmentation: Fragmentation,
}

/// The bytes that a snapshot would hold, at most.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LiveBytes {
    /// Of keys, logs and leases.
    pub(crate) data: u64,
    /// With the lineage, which no delete removes either.
    pub(crate) receipts: u64,
}

impl LiveBytes {
    pub(crate) fn total(self) -> u64 {
        self.data + self.receipts
    }
}

/// Many entries that are no longer needed, and that another thread should free.
pub(crate) type Bulk = Vec<Entry>;

/// What a change has displaced, to be freed once the lock on the state is released.
#[derive(Default)]
pub(crate) struct Garbage {
    entries: Vec<Entry>,
    changes: Vec<Change>,
    receipts: Vec<Arc<Receipt>>,
    bulk: Vec<Bulk>,
}

impl Garbage {
    /// Frees all of it, but for what `take_bulk` takes away.
    pub(crate) fn free(&mut self, take_bulk: impl FnOnce(&mut Vec<Bulk>)) {
        take_bulk(&mut self.bulk);
        self.entries.clear();
        self.changes.clear();
        self.receipts.clear();
        self.bulk.clear();
    }
}

impl State {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            version: Version::default(),
            keys: Keys::default(),
            history: History::new(options.history_bytes),
            leases: Leases::default(),
            lineage: Lineage::default(),
            logs: Logs::default(),
            receipts: Receipts::new(options.idempotency_bytes, options.receipts_disk_bytes),
            fragmentation: Fragmentation::new(options.sizes.defragment_hole_bytes),
        }
    }

    /// Takes in the next key of a snapshot.
    pub(crate) fn load_key(&mut self, key: Key, entry: Entry) {
        self.fragmentation.note_stored(&entry);
        self.keys.load(key, entry);
    }

    /// Applies the records of one frame, and leaves `records` empty. Records whose effects a snapshot already holds may be
    /// applied again: once the last of them has been, the state is exact.
    ///
    /// The changes after `keep_after` stay in the history even if they are over its budget.
    pub(crate) fn apply(
        &mut self,
        records: &mut Vec<Record>,
        keep_after: Version,
        garbage: &mut Garbage,
    ) {
        let before = self.version;
        let mut records = records.drain(..);
        for index in 0..records.len() {
            if index % PREFETCH_KEYS == 0 {
                self.keys.prefetch(
                    records.as_slice().iter().take(PREFETCH_KEYS).filter_map(Record::key),
                );
            }
            let record = records.next().expect("one for each index");
            let version = record.version().unwrap_or(self.version);
            assert!(version >= self.version, "versions only rise");
            self.version = version;
            match record {
                Record::Stamp(stamp) => self.history.push_stamp(stamp),
                Record::Key(key, entry) => self.set(key, entry, garbage),
                Record::Amend(key, entry) => self.amend(key, entry, garbage),
                Record::Append { log, seqno, entry } => self.logs.append(log, seqno, entry),
                Record::Truncate { log, below, version } => {
                    self.logs.truncate(&log, below, version, garbage);
                }
                Record::DeleteLog { log, forget, version } => {
                    self.logs.delete(log, forget, version, garbage);
                }
                Record::Grant(grant) => self.leases.grant(grant),
                Record::EndLease { id, .. } => self.leases.end(id),
                Record::Receipt(receipt) => self.receipts.push(receipt, garbage),
            }
        }
        if self.version > before {
            self.history.evict_up_to(keep_after, garbage);
        }
    }

    /// Passes over the versions that a replaced server may have given out.
    pub(crate) fn jump_to(&mut self, version: Version) {
        if version > self.version {
            self.version = version;
            self.history.restart_at(version.max(self.history.oldest()));
        }
    }

    /// Replayed over a snapshot, it may find the key gone or with a later value. Then the record of
    /// that change is still to come.
    fn amend(&mut self, key: Key, mut entry: Entry, garbage: &mut Garbage) {
        let Some(old) = self.keys.get(&key) else { return };
        if entry.value().is_empty() {
            entry = entry.with_value(old.value());
        }
        self.set(key, entry, garbage);
    }

    /// Removes the keys of leases that a damaged file has lost, which would otherwise never expire.
    pub(crate) fn remove_orphans(&mut self) {
        let lost = self.keys.leases().filter(|id| self.leases.get(*id).is_none());
        let orphans = Vec::from_iter(lost.flat_map(|id| self.keys.attached(id)).cloned());
        for key in orphans {
            self.set(key, Entry::expired(self.version), &mut Garbage::default());
        }
    }

    fn set(&mut self, key: Key, entry: Entry, garbage: &mut Garbage) {
        let (key, old) = self.keys.set(key, &entry);
        if let Some(old) = &old {
            self.fragmentation.note_removed(old);
        }
        self.fragmentation.note_stored(&entry);
        if self.version > self.history.oldest() {
            self.history.push(key, old, entry);
        } else {
            garbage.entries.extend(old);
        }
    }

    /// What counts against the memory budget.
    pub(crate) fn memory_bytes(&self) -> u64 {
        self.keys.memory_bytes() + self.logs.memory_bytes() + self.leases.memory_bytes()
    }

    pub(crate) fn live_bytes(&self) -> LiveBytes {
        let data =
            self.keys.snapshot_bytes() + self.logs.snapshot_bytes() + self.leases.snapshot_bytes();
        LiveBytes { data, receipts: self.receipts.snapshot_bytes() + self.lineage.snapshot_bytes() }
    }
}
