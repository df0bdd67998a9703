//! The op that is a transaction with branches, over intervals of keys.

use super::Transaction;
use super::ops::spend;
use crate::entry::Attributes;
use crate::{
    Attach, Compare, Entry, Interval, Key, Lifetime, MAX_GET_BYTES, OpFailure, Range, Ranged, Step,
    StepResult, Txn, TxnResult,
};

/// How many keys the compares and ranges of one write may look at.
const MAX_RANGED_KEYS: usize = 1_000_000;
/// The memory that removing a key takes until its write is applied, besides its name in the frame.
const REMOVAL_BYTES: u64 = 300;

/// About what it takes to return a key.
fn answer_bytes(key: &Key, entry: &Entry) -> usize {
    128 + key.as_bytes().len() + entry.value().len()
}

impl Transaction<'_> {
    pub(super) fn txn(&mut self, txn: &Txn) -> Result<TxnResult, OpFailure> {
        let mut succeeded = true;
        for compare in &txn.compares {
            succeeded = succeeded && self.compare(compare)?;
        }
        let steps = if succeeded { &txn.success } else { &txn.failure };
        let results = steps.iter().map(|step| self.step(step)).collect::<Result<_, _>>()?;
        Ok(TxnResult { succeeded, results })
    }

    fn compare(&mut self, compare: &Compare) -> Result<bool, OpFailure> {
        let entries = self.overlay.entries_in(&compare.interval, self.context);
        let mut is_empty = true;
        for (_, entry) in entries.filter(|(_, entry)| !entry.is_tombstone()) {
            spend(&mut self.spent.ranged_keys, 1, MAX_RANGED_KEYS, OpFailure::RangeTooLarge)?;
            is_empty = false;
            if !compare.holds(Some(entry)) {
                return Ok(false);
            }
        }
        Ok(!is_empty || compare.holds(None))
    }

    fn step(&mut self, step: &Step) -> Result<StepResult, OpFailure> {
        match step {
            Step::Range(range) => self.range(range).map(StepResult::Range),
            Step::Put { key, value, attach } => {
                self.replace(key, value.as_deref(), *attach).map(StepResult::Put)
            }
            Step::Delete { interval, with_previous } => {
                let mut previous = self.delete_interval(interval, *with_previous)?;
                let count = previous.len() as u64;
                match with_previous {
                    true => previous.sort_by(|left, right| left.0.cmp(&right.0)),
                    false => previous = Vec::new(),
                }
                Ok(StepResult::Delete { count, previous })
            }
            Step::Txn(nested) => self.txn(nested).map(StepResult::Txn),
            Step::Abort(reason) => Err(OpFailure::Aborted(*reason)),
        }
    }

    fn range(&mut self, range: &Range) -> Result<Ranged, OpFailure> {
        let mut found = Ranged { version: self.version.previous(), ..Ranged::default() };
        let mut passed = self.spent.ranged_keys;
        for (key, entry) in self.entries_in(&range.interval) {
            spend(&mut passed, 1, MAX_RANGED_KEYS, OpFailure::RangeTooLarge)?;
            if !entry.is_tombstone() {
                range.collect(&mut found, key, entry);
            }
        }
        self.spent.ranged_keys = passed;
        range.finish(&mut found);
        let bytes = found.entries.iter().map(|(key, entry)| answer_bytes(key, entry)).sum();
        spend(&mut self.spent.got_bytes, bytes, MAX_GET_BYTES, OpFailure::AnswerTooLarge)?;
        Ok(found)
    }

    /// Returns the entry that the key had.
    fn replace(
        &mut self,
        key: &Key,
        value: Option<&[u8]>,
        attach: Attach,
    ) -> Result<Option<Entry>, OpFailure> {
        let old = self.entry(key).filter(|old| !old.is_tombstone()).cloned();
        let existing = old.as_ref().ok_or(OpFailure::KeyNotFound);
        let value = match value {
            Some(value) => value,
            None => self.spend_on_touching(existing?.value().len()).and(existing)?.value(),
        };
        let attributes = match attach {
            Attach::Nothing => Attributes::default(),
            Attach::Lease(id) => self.attributes_for(key, Lifetime::Lease(id))?,
            Attach::Keep => {
                Attributes { claimed_until: None, attempts: 0, ..existing?.attributes() }
            }
        };
        self.store(key, attributes, value)?;
        Ok(old)
    }

    /// Returns the keys that it removed, in no order.
    fn delete_interval(
        &mut self,
        interval: &Interval,
        with_previous: bool,
    ) -> Result<Vec<(Key, Entry)>, OpFailure> {
        let max_bytes = self.context.options.bulk_bytes();
        let (mut removed, mut bytes) = (Vec::new(), self.spent.removal_bytes);
        for (key, entry) in self.entries_in(interval) {
            bytes += REMOVAL_BYTES + key.as_bytes().len() as u64;
            bytes += if with_previous { answer_bytes(key, entry) as u64 } else { 0 };
            // One key can always be removed.
            if bytes > max_bytes && interval.as_key().is_none() {
                return Err(OpFailure::RangeTooLarge);
            }
            removed.extend((!entry.is_tombstone()).then(|| (key.clone(), entry.clone())));
        }
        self.spent.removal_bytes = bytes;
        let tombstone = Entry::deleted(self.version);
        for (key, _) in &removed {
            self.set(key, tombstone.clone());
        }
        Ok(removed)
    }
}
