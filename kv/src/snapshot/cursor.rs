//! Walking over all of the state, a short range at a time.
//!
//! The lock is released between ranges, so the cursor holds no iterator, only the name or the number
//! at which to go on. Keys come in order, which lets a restart build its tree in one pass.

use std::ops::Bound;

use crate::format::Record;
use crate::options::Sizes;
use crate::state::State;
use crate::{Key, Version};

/// Goes through each kind of item, only as far as they reached when it started: what lies beyond
/// is in the log that gets replayed, and chasing it might never end.
pub(super) struct Cursor {
    keys: Names,
    logs: Names,
    /// The log that is being copied, its next number, and its head when that began.
    log: Option<(Key, u64, u64)>,
    closed_logs: Names,
    lease: Version,
    last_lease: Version,
    serial: u64,
    last_serial: u64,
    /// The time of the version at which the history starts.
    stamp: Option<Record>,
}

/// What is left of a map's keys.
struct Names {
    after: Option<Key>,
    last: Option<Key>,
}

impl Names {
    fn up_to(last: Option<&Key>) -> Self {
        Self { after: None, last: last.cloned() }
    }

    fn start(&self) -> Bound<&[u8]> {
        self.after.as_ref().map_or(Bound::Unbounded, |key| Bound::Excluded(key.as_bytes()))
    }

    fn includes(&self, name: &Key) -> bool {
        Some(name) <= self.last.as_ref()
    }
}

impl Cursor {
    pub(super) fn new(state: &State) -> Self {
        Self {
            keys: Names::up_to(state.keys.last()),
            logs: Names::up_to(state.logs.last()),
            log: None,
            closed_logs: Names::up_to(state.logs.closed(Bound::Unbounded).next_back()),
            lease: Version::default(),
            last_lease: state.version,
            serial: 0,
            last_serial: state.receipts.last_serial(),
            stamp: state.history.stamps.last().cloned().map(Record::Stamp),
        }
    }

    /// Copies the next range into `records`, which is empty, and says whether there was one.
    pub(super) fn copy(&mut self, state: &State, sizes: Sizes, records: &mut Vec<Record>) -> bool {
        let keys = state.keys.range((self.keys.start(), Bound::Unbounded));
        let keys = keys.take_while(|(key, _)| self.keys.includes(key));
        take(keys.map(|(key, entry)| Record::Key(key.clone(), entry.clone())), sizes, records);
        if let Some(Record::Key(key, _)) = records.last() {
            self.keys.after = Some(key.clone());
            return true;
        }
        self.keys.last = None;

        if self.log.is_none() {
            let next = state.logs.range(b"", self.logs.start()).next();
            let next = next.filter(|(name, _)| self.logs.includes(name));
            self.log = next.map(|(name, log)| (name.clone(), 0, log.span.head));
        }
        if let Some((name, from, head)) = self.log.take() {
            // If a truncation has overtaken the copy, this goes on at the first entry kept.
            let entries = state.logs.get(&name).into_iter().flat_map(|log| log.entries(from));
            let entries = entries.map(|(seqno, entry)| Record::Append {
                log: name.clone(),
                seqno,
                entry: entry.clone(),
            });
            take(entries, sizes, records);
            match records.last() {
                Some(&Record::Append { seqno, .. }) if seqno < head => {
                    self.log = Some((name, seqno + 1, head));
                }
                _ => self.logs.after = Some(name),
            }
            return true;
        }

        self.logs.last = None;

        let closed = state.logs.closed(self.closed_logs.start());
        let closed = closed.take_while(|name| self.closed_logs.includes(name)).cloned();
        let version = Version::default();
        take(closed.map(|log| Record::DeleteLog { log, forget: false, version }), sizes, records);
        if let Some(last) = records.last() {
            self.closed_logs.after = last.log().cloned();
            return true;
        }

        let leases = state.leases.after(self.lease).take_while(|it| it.id <= self.last_lease);
        take(leases.cloned().map(Record::Grant), sizes, records);
        if let Some(Record::Grant(grant)) = records.last() {
            self.lease = grant.id;
            return true;
        }

        let receipts = state.receipts.after(self.serial);
        let receipts = receipts.take_while(|receipt| receipt.serial <= self.last_serial);
        take(receipts.cloned().map(Record::Receipt), sizes, records);
        if let Some(Record::Receipt(receipt)) = records.last() {
            self.serial = receipt.serial;
        }
        records.extend(self.stamp.take());
        !records.is_empty()
    }
}

/// Takes at least one record, and stops at the limit for one lock or one frame.
fn take(source: impl Iterator<Item = Record>, sizes: Sizes, records: &mut Vec<Record>) {
    let mut bytes = 0;
    for record in source.take(sizes.items_per_lock) {
        if let Record::Key(_, entry) | Record::Append { entry, .. } = &record {
            bytes += entry.value().len() as u64;
        }
        records.push(record);
        if bytes >= sizes.snapshot_frame_bytes {
            break;
        }
    }
}
