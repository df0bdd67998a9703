//! The remembered answers of idempotent writes, called receipts.
//!
//! A receipt is logged in the same frame as its write, so the two survive a crash together. It is
//! kept for a day of real time, whatever the wall clock does, or until newer ones need its memory.
//! They leave oldest first, so the oldest that is left tells how far back a retry is safe.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Garbage;
use crate::OpResult;
use crate::clock::Now;
use crate::format::Receipt;

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// A receipt's two allocations, and its places in the queue and the index.
const OVERHEAD_BYTES: u64 = 192;
/// How many expired receipts each new record pushes out, which bounds the work after a quiet day.
const EXPIRED_PER_RECORD: usize = 8;

pub(crate) struct Receipts {
    /// In order of their serials. Once it has one, it is never empty.
    queue: VecDeque<Arc<Receipt>>,
    by_id: BTreeMap<[u8; 16], Arc<Receipt>>,
    bytes: u64,
    max_bytes: u64,
    /// Past this a new receipt pushes out old ones. But a disk that others fill forgets none.
    pub(crate) disk_bytes: u64,
}

fn has_expired(receipt: &Receipt, now: Now) -> bool {
    now.since(receipt.stored_at) >= LIFETIME
}

fn cost(receipt: &Receipt) -> u64 {
    OVERHEAD_BYTES + receipt.answer.results.iter().map(OpResult::size_bytes).sum::<u64>()
}

impl Receipts {
    pub(super) fn new(max_bytes: u64, disk_bytes: u64) -> Self {
        Self { queue: VecDeque::new(), by_id: BTreeMap::new(), bytes: 0, max_bytes, disk_bytes }
    }

    pub(crate) fn get(&self, id: &[u8; 16], now: Now) -> Option<&Arc<Receipt>> {
        self.by_id.get(id).filter(|receipt| !has_expired(receipt, now))
    }

    /// Whether a write with this id that was sent `ago`, and has no valid receipt, may have had one.
    pub(crate) fn may_have_forgotten(&self, id: &[u8; 16], ago: Duration, now: Now) -> bool {
        let is_before_oldest = |it: &Arc<Receipt>| it.serial > 1 && now.since(it.stored_at) <= ago;
        // An expired receipt for a recent write means that the clock jumped during a restart.
        ago >= LIFETIME
            || self.by_id.contains_key(id)
            || self.queue.front().is_some_and(is_before_oldest)
    }

    pub(crate) fn oldest_age(&self, now: Now) -> Option<Duration> {
        let oldest = self.queue.get(self.queue.partition_point(|it| has_expired(it, now)))?;
        Some(now.since(oldest.stored_at))
    }

    pub(crate) fn last_serial(&self) -> u64 {
        self.queue.back().map_or(0, |receipt| receipt.serial)
    }

    /// The receipts with a serial above `serial`.
    pub(crate) fn after(&self, serial: u64) -> impl Iterator<Item = &Arc<Receipt>> {
        self.queue.range(self.queue.partition_point(|receipt| receipt.serial <= serial)..)
    }

    /// A record's fields take under a third of a receipt's overhead.
    pub(super) fn snapshot_bytes(&self) -> u64 {
        self.bytes - self.queue.len() as u64 * (OVERHEAD_BYTES * 2 / 3)
    }

    /// Takes in a receipt of the log.
    pub(super) fn push(&mut self, receipt: Arc<Receipt>, garbage: &mut Garbage) {
        self.add(receipt, self.max_bytes.min(self.disk_bytes.max(self.bytes)), garbage);
    }

    /// Takes in a receipt of a snapshot, which has its room on the disk already.
    pub(crate) fn load(&mut self, receipt: Arc<Receipt>, garbage: &mut Garbage) {
        self.add(receipt, self.max_bytes, garbage);
    }

    fn add(&mut self, receipt: Arc<Receipt>, max_bytes: u64, garbage: &mut Garbage) {
        // The snapshot that is being replayed over may hold it already.
        if receipt.serial <= self.last_serial() {
            return;
        }
        self.bytes += cost(&receipt);
        self.by_id.insert(receipt.idempotency.id, receipt.clone());
        self.queue.push_back(receipt);
        while self.bytes > max_bytes && self.queue.len() > 1 {
            self.drop_oldest(garbage);
        }
    }

    /// Drops some expired receipts, in proportion to a batch of this many records. The newest of
    /// them stays, to show that nothing younger was forgotten.
    pub(crate) fn expire(&mut self, now: Now, records: usize, garbage: &mut Garbage) {
        for _ in 0..records * EXPIRED_PER_RECORD {
            if !self.queue.get(1).is_some_and(|second| has_expired(second, now)) {
                break;
            }
            self.drop_oldest(garbage);
        }
    }

    fn drop_oldest(&mut self, garbage: &mut Garbage) {
        let oldest = self.queue.pop_front().expect("the newest receipt stays");
        self.bytes -= cost(&oldest);
        let id = &oldest.idempotency.id;
        if self.by_id.get(id).is_some_and(|newest| newest.serial == oldest.serial) {
            self.by_id.remove(id);
        }
        garbage.receipts.push(oldest);
    }
}
