//! The remembered answers of idempotent writes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::Garbage;
use crate::Committed;
use crate::clock::Timestamp;
use crate::write::Idempotency;

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
/// A receipt's two allocations, and its places in the queue and the index.
const OVERHEAD_BYTES: u64 = 192;
/// How many expired receipts a new one pushes out, which bounds the work after a quiet day.
const EXPIRED_PER_PUSH: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    /// Rises with each receipt, so that replay can tell which ones a snapshot already holds.
    pub(crate) serial: u64,
    pub(crate) stored_at: Timestamp,
    pub(crate) idempotency: Idempotency,
    pub(crate) answer: Committed,
}

impl Receipt {
    fn is_valid(&self, now: Timestamp) -> bool {
        now < self.stored_at.plus(LIFETIME)
    }

    fn cost(&self) -> u64 {
        OVERHEAD_BYTES + self.answer.size_bytes()
    }
}

pub(crate) struct Receipts {
    /// In order of their serials.
    queue: VecDeque<Arc<Receipt>>,
    by_id: BTreeMap<[u8; 16], Arc<Receipt>>,
    last_serial: u64,
    bytes: u64,
    max_bytes: u64,
}

impl Receipts {
    pub(super) fn new(max_bytes: u64) -> Self {
        Self { queue: VecDeque::new(), by_id: BTreeMap::new(), last_serial: 0, bytes: 0, max_bytes }
    }

    pub(crate) fn get(&self, id: &[u8; 16], now: Timestamp) -> Option<&Arc<Receipt>> {
        self.by_id.get(id).filter(|receipt| receipt.is_valid(now))
    }

    pub(crate) fn last_serial(&self) -> u64 {
        self.last_serial
    }

    /// The receipts with a serial above `serial`.
    pub(crate) fn after(&self, serial: u64) -> impl Iterator<Item = &Arc<Receipt>> {
        self.queue.range(self.queue.partition_point(|receipt| receipt.serial <= serial)..)
    }

    /// A record's fields take about a third of a receipt's overhead.
    pub(super) fn snapshot_bytes(&self) -> u64 {
        self.bytes - self.queue.len() as u64 * (OVERHEAD_BYTES * 2 / 3)
    }

    pub(crate) fn push(&mut self, receipt: Arc<Receipt>, garbage: &mut Garbage) {
        if receipt.serial <= self.last_serial {
            return;
        }
        let now = receipt.stored_at;
        self.last_serial = receipt.serial;
        self.bytes += receipt.cost();
        self.by_id.insert(receipt.idempotency.id, receipt.clone());
        self.queue.push_back(receipt);

        let mut dropped = 0;
        while let Some(oldest) = self.queue.front()
            && (self.bytes > self.max_bytes
                || (dropped < EXPIRED_PER_PUSH && !oldest.is_valid(now)))
            && let Some(oldest) = self.queue.pop_front()
        {
            dropped += 1;
            self.bytes -= oldest.cost();
            let id = &oldest.idempotency.id;
            if self.by_id.get(id).is_some_and(|newest| newest.serial == oldest.serial) {
                self.by_id.remove(id);
            }
            garbage.receipts.push(oldest);
        }
    }
}
