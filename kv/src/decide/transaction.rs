//! One write in progress.
//!
//! Its ops stage their effects here, where its later ops see them. If one fails, the staged effects are
//! dropped, which is all that a rollback takes. If none does, they become the write's records.

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::ops::Bound;

use super::overlay::Layer;
use super::{Context, Overlay};
use crate::format::Record;
use crate::state::{Bounds, Keys, PREFETCH_KEYS};
use crate::{Committed, Entry, Interval, Key, Op, OpFailure, OpResult, Version, Write, WriteError};

const MAX_REMEMBERED_BYTES: u64 = 64 << 10;

/// The effects of one write, until it is accepted or refused.
#[derive(Default)]
pub(crate) struct Staging {
    /// Each key in its final state.
    keys: BTreeMap<Key, Entry>,
    /// Those of them that still have the value from before this write.
    amended: BTreeSet<Key>,
    /// The records of logs and leases, in order.
    pub(super) records: Vec<Record>,
    pub(super) layer: Layer,
}

impl Staging {
    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.records.is_empty()
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Record> {
        let keys = std::iter::from_fn(|| self.keys.pop_first());
        let keys = keys.map(|(key, entry)| match self.amended.remove(&key) {
            true => Record::Amend(key, entry),
            false => Record::Key(key, entry),
        });
        keys.chain(self.records.drain(..))
    }

    fn clear(&mut self) {
        if !self.keys.is_empty() {
            self.keys.clear();
            self.amended.clear();
        }
        self.records.clear();
        self.layer.clear();
    }
}

/// How much of each of the ops' limits a write has used.
#[derive(Default)]
pub(super) struct Spent {
    pub(super) prefix_keys: usize,
    pub(super) passed_keys: usize,
    pub(super) ranged_keys: usize,
    pub(super) removal_bytes: u64,
    pub(super) got_bytes: usize,
    pub(super) touched_bytes: usize,
    pub(super) stored_bytes: usize,
}

pub(crate) struct Transaction<'a> {
    pub(super) context: Context<'a>,
    pub(super) overlay: &'a Overlay,
    pub(super) staging: &'a mut Staging,
    /// The version that the write takes if it changes something.
    pub(super) version: Version,
    /// What the store will use once the staged effects are applied.
    pub(super) memory_bytes: u64,
    pub(super) spent: Spent,
    pub(super) author: Option<&'a Key>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(
        context: Context<'a>,
        overlay: &'a Overlay,
        staging: &'a mut Staging,
    ) -> Self {
        staging.clear();
        let (version, memory_bytes) =
            (overlay.version(context).next(), overlay.memory_bytes(context));
        Self {
            context,
            overlay,
            staging,
            version,
            memory_bytes,
            spent: Default::default(),
            author: None,
        }
    }

    /// Judges the checks, then runs the ops in order.
    pub(crate) fn run(&mut self, write: &'a Write) -> Result<Committed, WriteError> {
        self.author = write.author.as_ref();
        for (check, (key, condition)) in write.checks.iter().enumerate() {
            let entry = self.get(key);
            if !condition.holds(entry) {
                let current = entry.map(Entry::version);
                return Err(WriteError::ConditionFailed { check, current });
            }
        }
        let results = Vec::with_capacity(write.ops.len());
        let mut answer = Committed { version: self.version, results, replayed: false };
        for (index, op) in write.ops.iter().enumerate() {
            if index % PREFETCH_KEYS == 0 && write.ops.len() > 1 {
                let next = write.ops[index..].iter().take(PREFETCH_KEYS);
                self.context.state.keys.prefetch(next.filter_map(Op::key));
            }
            let failed = |failure| WriteError::OpFailed { op: index, failure };
            answer.results.push(self.run_op(index, op).map_err(failed)?);
        }
        if write.sweeps > 0 {
            answer.results.push(self.sweep(write.sweeps * self.context.options.sizes.sweep_keys));
        }
        // What is remembered of these is only names, which the limits on ops and claims bound.
        let is_limited =
            |it: &&OpResult| !matches!(it, OpResult::Pushed(_) | OpResult::Claimed { .. });
        let remembered = answer.results.iter().filter(is_limited).map(OpResult::size_bytes);
        let has_txn = || write.ops.iter().any(|op| matches!(op, Op::Txn(_)));
        if write.idempotency.is_some()
            && (has_txn() || remembered.sum::<u64>() > MAX_REMEMBERED_BYTES)
        {
            let (op, failure) = (write.ops.len() - 1, OpFailure::AnswerTooLargeToRemember);
            return Err(WriteError::OpFailed { op, failure });
        }
        if self.staging.is_empty() {
            answer.version = self.version.previous();
        }
        Ok(answer)
    }

    /// The key's entry, which may be expired or a tombstone.
    pub(super) fn entry(&self, key: &Key) -> Option<&Entry> {
        self.staging.keys.get(key).or_else(|| self.overlay.entry(key, self.context))
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entry(key).filter(|entry| entry.is_live(|| self.context.now.time))
    }

    /// Every key of `interval` that any layer knows, once and in no order, with its newest entry, live
    /// or not.
    pub(super) fn entries_in<'s>(
        &'s self,
        interval: &Interval,
    ) -> impl Iterator<Item = (&'s Key, &'s Entry)> + use<'s, 'a> {
        let earlier = self.overlay.entries_in(interval, self.context);
        let earlier = earlier.filter(|(key, _)| !self.staging.keys.contains_key(*key));
        self.staging.keys.range::<[u8], _>(interval.bounds()).chain(earlier)
    }

    /// The keys in `range` that this write has changed.
    pub(super) fn staged_in<'s>(
        &'s self,
        range: Bounds,
    ) -> impl DoubleEndedIterator<Item = &'s Key> + use<'s, 'a> {
        self.staging.keys.range::<[u8], _>(range).map(|(key, _)| key)
    }

    /// The last `limit` keys from `start` to below `end`, backwards. They may have expired.
    pub(super) fn last_keys(&self, start: &[u8], end: &[u8], limit: usize) -> Vec<&Key> {
        let range = (Bound::Included(start), Bound::Excluded(end));
        let is_stored = |key: &&Key| self.entry(key).is_some_and(|entry| !entry.is_tombstone());
        let staged = self.staged_in(range).rev();
        let durable = self.context.state.keys.range_back(range).map(|(key, _)| key);
        let mut keys = Vec::from_iter(staged.filter(is_stored).take(limit));
        keys.extend(self.overlay.keys_in(range).rev().filter(is_stored).take(limit));
        keys.extend(durable.filter(is_stored).take(limit));
        keys.sort_by(|a, b| b.cmp(a));
        keys.dedup();
        keys.truncate(limit);
        keys
    }

    /// Stages `entry`, and says whether the key existed.
    pub(super) fn set(&mut self, key: &Key, entry: Entry) -> bool {
        self.set_with(key, |_| entry)
    }

    /// Stages what `make` makes of the key's last entry, which may be expired or a tombstone. It looks
    /// the key up only once.
    pub(super) fn set_with(
        &mut self,
        key: &Key,
        make: impl FnOnce(Option<&Entry>) -> Entry,
    ) -> bool {
        self.staging.amended.remove(key);
        let place = self.staging.keys.entry(key.clone());
        let old = match &place {
            btree_map::Entry::Occupied(staged) => Some(staged.get()),
            btree_map::Entry::Vacant(_) => self.overlay.entry(key, self.context),
        };
        let entry = make(old);
        self.memory_bytes += Keys::cost(key, &entry);
        self.memory_bytes -= old.map_or(0, |old| Keys::cost(key, old));
        let existed = old.is_some_and(|old| old.is_live(|| self.context.now.time));
        let (old_lease, lease) = (old.and_then(Entry::lease), entry.lease());
        match place {
            btree_map::Entry::Occupied(mut staged) => drop(staged.insert(entry)),
            btree_map::Entry::Vacant(free) => _ = free.insert(entry),
        }
        if old_lease != lease {
            self.move_between_leases(key, old_lease, lease);
        }
        existed
    }

    /// Stages an `entry` that has the key's present value, which then need not be logged again.
    pub(super) fn amend(&mut self, key: &Key, entry: Entry) {
        let is_logged = !self.staging.keys.contains_key(key) || self.staging.amended.contains(key);
        self.set(key, entry);
        self.staging.amended.extend(is_logged.then(|| key.clone()));
    }
}
