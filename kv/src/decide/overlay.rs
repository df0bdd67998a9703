//! The state as it will be once the batch is durable.
//!
//! The state itself may not change before the sync, so the batch's records are indexed here, and each
//! lookup tries them first. It is all thrown away after each frame.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::Context;
use crate::format::{Receipt, Record};
use crate::state::{Bounds, LogStatus};
use crate::{Entry, Interval, Key, Version};

const KEPT_KEYS: usize = 2048;

/// What a write or a batch has done to logs and leases.
#[derive(Default)]
pub(super) struct Layer {
    pub(super) logs: BTreeMap<Key, LogStatus>,
    /// How many keys each lease has, or `None` if it has ended.
    pub(super) leases: BTreeMap<Version, Option<usize>>,
    /// The keys that were put under each lease. They may have left it again.
    pub(super) attached: BTreeMap<Version, Vec<Key>>,
    /// The alias of each lease that was granted, or 0.
    pub(super) aliases: BTreeMap<Version, i64>,
}

impl Layer {
    pub(super) fn clear(&mut self) {
        if !self.is_empty() {
            *self = Self::default();
        }
    }

    fn is_empty(&self) -> bool {
        self.logs.is_empty() && self.leases.is_empty() && self.attached.is_empty()
    }
}

#[derive(Default)]
pub(crate) struct Overlay {
    pub(crate) records: Vec<Record>,
    /// Tombstones stand for removed keys.
    keys: HashMap<Key, Entry>,
    /// The keys of the first `sorted_records` records. Few batches need them in order.
    sorted_keys: BTreeSet<Key>,
    sorted_records: usize,
    pub(super) layer: Layer,
    /// The author of the last stamp.
    stamped_by: Option<Option<Key>>,
    receipts: BTreeMap<[u8; 16], Arc<Receipt>>,
    version: Option<Version>,
    last_serial: Option<u64>,
    memory_bytes: Option<u64>,
}

impl Overlay {
    pub(super) fn clear(&mut self) {
        self.records.clear();
        self.keys.clear();
        // Clearing takes as long as the table is large, so one large batch must not leave it so.
        self.keys.shrink_to(KEPT_KEYS);
        self.sorted_keys.clear();
        self.layer.clear();
        self.receipts.clear();
        (self.sorted_records, self.version, self.stamped_by) = (0, None, None);
        (self.last_serial, self.memory_bytes) = (None, None);
    }

    /// Makes [`Self::keys_in`] complete.
    pub(super) fn sort_keys(&mut self) {
        self.sorted_keys
            .extend(self.records[self.sorted_records..].iter().filter_map(Record::key).cloned());
        self.sorted_records = self.records.len();
    }

    /// Every key of `interval` that the batch or the state knows, once and in no order, with its newest
    /// entry. That may be expired or a tombstone.
    pub(super) fn entries_in<'a>(
        &'a self,
        interval: &Interval,
        context: Context<'a>,
    ) -> impl Iterator<Item = (&'a Key, &'a Entry)> + use<'a> {
        let single = interval.as_key().and_then(|key| self.keys.get_key_value(key));
        let many = interval.as_key().is_none().then(|| self.keys_in(interval.bounds()));
        let changed = many.into_iter().flatten().map(|key| (key, &self.keys[key]));
        let durable = context.state.keys.within(interval).filter(|(key, _)| !self.has(key));
        single.into_iter().chain(changed).chain(durable)
    }

    /// The keys in `range` that the batch has changed.
    pub(super) fn keys_in(&self, range: Bounds) -> impl DoubleEndedIterator<Item = &Key> + use<'_> {
        assert_eq!(self.sorted_records, self.records.len(), "the keys are sorted first");
        self.sorted_keys.range::<[u8], _>(range)
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.keys.contains_key(key)
    }

    /// The version of the batch's last change, if it has one.
    pub(crate) fn last_version(&self) -> Option<Version> {
        self.version
    }

    /// The key's entry, which may be expired or a tombstone.
    pub(super) fn entry<'a>(&'a self, key: &Key, context: Context<'a>) -> Option<&'a Entry> {
        self.keys.get(key).or_else(|| context.state.keys.get(key))
    }

    pub(super) fn has_stamp_by(&self, author: &Option<Key>) -> bool {
        self.stamped_by.as_ref() == Some(author)
    }

    pub(super) fn receipt<'a>(
        &'a self,
        id: &[u8; 16],
        context: Context<'a>,
    ) -> Option<&'a Receipt> {
        self.receipts
            .get(id)
            .or_else(|| context.state.receipts.get(id, context.now))
            .map(Arc::as_ref)
    }

    pub(super) fn version(&self, context: Context) -> Version {
        self.version.unwrap_or(context.state.version)
    }

    pub(super) fn last_serial(&self, context: Context) -> u64 {
        self.last_serial.unwrap_or(context.state.receipts.last_serial())
    }

    pub(super) fn memory_bytes(&self, context: Context) -> u64 {
        self.memory_bytes.unwrap_or(context.state.memory_bytes())
    }

    /// Takes in the effects of one write, after which the store will use `memory_bytes`.
    pub(super) fn accept(
        &mut self,
        records: impl Iterator<Item = Record>,
        layer: &mut Layer,
        memory_bytes: u64,
    ) {
        self.memory_bytes = Some(memory_bytes);
        if !layer.is_empty() {
            let Layer { logs, leases, attached, aliases } = std::mem::take(layer);
            self.layer.logs.extend(logs);
            self.layer.leases.extend(leases);
            self.layer.aliases.extend(aliases);
            for (lease, keys) in attached {
                self.layer.attached.entry(lease).or_default().extend(keys);
            }
        }
        for record in records {
            self.version = record.version().or(self.version);
            match &record {
                Record::Stamp(stamp) => self.stamped_by = Some(stamp.author.clone()),
                Record::Key(key, entry) | Record::Amend(key, entry) => {
                    self.keys.insert(key.clone(), entry.clone());
                }
                Record::Receipt(receipt) => {
                    self.last_serial = Some(receipt.serial);
                    self.receipts.insert(receipt.idempotency.id, receipt.clone());
                }
                _ => {}
            }
            self.records.push(record);
        }
    }
}
