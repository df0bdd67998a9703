//! The remembered answers of idempotent writes, called receipts.
//!
//! A receipt is logged in the same frame as its write, so the two survive a crash together. It is
//! kept for a day of real time, whatever the wall clock does, or until newer ones need its memory.
//! They leave oldest first, so the oldest that is left tells how far back a retry is safe.
//!
//! Ages run on the monotonic clock. Opening the store has only the times of day to go by, and any of
//! those may be wrong, so it counts no gap between two of them for more than an hour.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Garbage;
use crate::OpResult;
use crate::clock::Now;
use crate::format::Receipt;

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_GAP_MILLIS: u64 = 60 * 60 * 1000;
/// A receipt's two allocations, and its places in the queue and the index.
const OVERHEAD_BYTES: u64 = 192;
/// How many expired receipts each new record pushes out, which bounds the work after a quiet day.
const EXPIRED_PER_RECORD: usize = 8;

pub(crate) struct Receipts {
    /// In order of their serials. Once it has one, it is never empty.
    queue: VecDeque<Stored>,
    /// The serial of each id's newest receipt.
    by_id: BTreeMap<[u8; 16], u64>,
    /// The time of the batch that is being applied.
    now: Now,
    bytes: u64,
    max_bytes: u64,
    /// Past this a new receipt pushes out old ones. But a disk that others fill forgets none.
    pub(crate) disk_bytes: u64,
}

struct Stored {
    receipt: Arc<Receipt>,
    /// As [`Now::steady_millis`].
    at: u64,
}

impl Stored {
    fn age(&self, now: Now) -> Duration {
        Duration::from_millis(now.steady_millis.saturating_sub(self.at))
    }

    fn has_expired(&self, now: Now) -> bool {
        self.age(now) >= LIFETIME
    }
}

fn cost(receipt: &Receipt) -> u64 {
    OVERHEAD_BYTES + receipt.answer.results.iter().map(OpResult::size_bytes).sum::<u64>()
}

impl Receipts {
    pub(super) fn new(max_bytes: u64, disk_bytes: u64) -> Self {
        let (queue, by_id, now) = Default::default();
        Self { queue, by_id, now, bytes: 0, max_bytes, disk_bytes }
    }

    /// Works out the age of each receipt that was read from the disk.
    pub(crate) fn start_at(&mut self, now: Now) {
        let (mut later, mut at) = (now.time, now.steady_millis);
        for stored in self.queue.iter_mut().rev() {
            let time = stored.receipt.stored_at;
            at = at.saturating_sub(later.0.saturating_sub(time.0).min(MAX_GAP_MILLIS));
            (stored.at, later) = (at, time);
        }
    }

    fn find(&self, id: &[u8; 16]) -> Option<&Stored> {
        let serial = self.by_id.get(id)?;
        self.queue.get(self.queue.binary_search_by_key(serial, |it| it.receipt.serial).ok()?)
    }

    pub(crate) fn get(&self, id: &[u8; 16], now: Now) -> Option<&Arc<Receipt>> {
        self.find(id).filter(|it| !it.has_expired(now)).map(|it| &it.receipt)
    }

    #[cfg(test)]
    pub(crate) fn age_of(&self, id: &[u8; 16], now: Now) -> Option<Duration> {
        self.find(id).map(|it| it.age(now))
    }

    /// Whether a write with this id that was sent `ago`, and has no valid receipt, may have had one.
    pub(crate) fn may_have_forgotten(&self, id: &[u8; 16], ago: Duration, now: Now) -> bool {
        let is_before_oldest = |it: &Stored| it.receipt.serial > 1 && it.age(now) <= ago;
        ago >= LIFETIME
            || self.by_id.contains_key(id)
            || self.queue.front().is_some_and(is_before_oldest)
    }

    pub(crate) fn oldest_age(&self, now: Now) -> Option<Duration> {
        Some(self.queue.get(self.queue.partition_point(|it| it.has_expired(now)))?.age(now))
    }

    pub(crate) fn last_serial(&self) -> u64 {
        self.queue.back().map_or(0, |it| it.receipt.serial)
    }

    /// The receipts with a serial above `serial`.
    pub(crate) fn after(&self, serial: u64) -> impl Iterator<Item = &Arc<Receipt>> {
        let first = self.queue.partition_point(|it| it.receipt.serial <= serial);
        self.queue.range(first..).map(|it| &it.receipt)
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
        self.by_id.insert(receipt.idempotency.id, receipt.serial);
        self.queue.push_back(Stored { receipt, at: self.now.steady_millis });
        while self.bytes > max_bytes && self.queue.len() > 1 {
            self.drop_oldest(garbage);
        }
    }

    /// Notes the time of a batch of this many records, and drops expired receipts in proportion. The
    /// newest of them stays, to show that nothing younger was forgotten.
    pub(crate) fn begin_batch(&mut self, now: Now, records: usize, garbage: &mut Garbage) {
        self.now = now;
        for _ in 0..records * EXPIRED_PER_RECORD {
            if !self.queue.get(1).is_some_and(|second| second.has_expired(now)) {
                break;
            }
            self.drop_oldest(garbage);
        }
    }

    fn drop_oldest(&mut self, garbage: &mut Garbage) {
        let oldest = self.queue.pop_front().expect("the newest receipt stays").receipt;
        self.bytes -= cost(&oldest);
        let id = &oldest.idempotency.id;
        if self.by_id.get(id) == Some(&oldest.serial) {
            self.by_id.remove(id);
        }
        garbage.receipts.push(oldest);
    }
}
