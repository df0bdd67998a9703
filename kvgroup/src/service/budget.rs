//! The memory for request bodies and answers in flight: `--queue-memory`.
//!
//! Clients choose how much they send and how slowly they read, so both are counted, and a request
//! that does not fit is refused. A [`Charge`] gives its bytes back when it is dropped.
//!
//! Large answers start only while a quarter of the budget is free, and that quarter stays open to
//! bodies whatever the answers hold. So clients that stop reading cannot keep writes out. Nor
//! can bodies that wait for a lock: they count as answers, and take a quarter at most.
//!
//! A stored value is sent without a copy. It counts all the same, since a download keeps it alive
//! after an overwrite; but it counts once, however many clients are downloading it.
//!
//! A request of a few bytes can remove 10,000 keys, and the store needs memory for each until the
//! next commit. Such writes wait for each other, so that only a few share a batch.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use kv::Entry;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::committer::Charge;

/// An answer up to this size is part of what any connection costs, and is not counted.
pub(crate) const FREE_ANSWER_BYTES: usize = 16 << 10;
/// A body slower than this counts as stalled, or a trickle could hold its memory for ever.
pub(crate) const MIN_BODY_BYTES_PER_SECOND: f64 = 1024.0;
/// About what the names and numbers around a key or value take in an answer.
const ITEM_BYTES: usize = 64;
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(20);
/// One bulk removal may run for each this much of the budget. It needs about a quarter of that.
const BYTES_PER_BULK_REMOVAL: u64 = 16 << 20;

pub(crate) struct Budget {
    max_bytes: u64,
    body_bytes: AtomicU64,
    answer_bytes: AtomicU64,
    /// The part of `answer_bytes` that is bodies waiting for a lock.
    waiting_bytes: AtomicU64,
    /// By the address of each value that is being sent: to how many clients, and its one charge.
    downloads: Mutex<HashMap<usize, (usize, Charge)>>,
    /// Held by the first of those who wait for room, so that only one of them polls.
    first_in_line: tokio::sync::Mutex<()>,
    bulk_removals: Semaphore,
}

/// The budget has no room now.
#[derive(Debug)]
pub(crate) struct Exhausted;

/// About how large an answer is whose `items` have names and values of `bytes` in all.
pub(crate) fn answer_bytes(items: usize, bytes: usize) -> usize {
    items * ITEM_BYTES + bytes
}

impl Budget {
    pub(super) fn new(max_bytes: u64) -> Self {
        let (body_bytes, answer_bytes, waiting_bytes, downloads, first_in_line) =
            Default::default();
        let bulk_removals = Semaphore::new((max_bytes / BYTES_PER_BULK_REMOVAL).max(1) as usize);
        Self {
            max_bytes,
            body_bytes,
            answer_bytes,
            waiting_bytes,
            downloads,
            first_in_line,
            bulk_removals,
        }
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.body_bytes.load(Relaxed) + self.answer_bytes.load(Relaxed)
    }

    /// The part that answers may fill.
    fn answers_share(&self) -> u64 {
        self.max_bytes / 4 * 3
    }

    /// A body that is alone may be larger than the whole budget.
    fn body_fits(&self, others_bytes: u64, own_bytes: u64) -> bool {
        let answer_bytes = self.answer_bytes.load(Relaxed).min(self.answers_share());
        others_bytes == 0 || others_bytes + own_bytes + answer_bytes <= self.max_bytes
    }

    /// Refuses a body that would not fit now. The charge starts empty, since a declared length is
    /// cheap to send.
    pub(crate) fn admit_body(&'static self, declared_bytes: u64) -> Result<Charge, Exhausted> {
        if declared_bytes > 0 && !self.body_fits(self.body_bytes.load(Relaxed), declared_bytes) {
            return Err(Exhausted);
        }
        Ok(Charge { account: &self.body_bytes, bytes: 0 })
    }

    /// Adds bytes that have arrived, or that decoding them took, to a charge from [`Budget::admit_body`].
    pub(crate) fn grow_body(&self, charge: &mut Charge, more_bytes: u64) -> Result<(), Exhausted> {
        assert!(std::ptr::eq(charge.account, &self.body_bytes), "only a body's charge grows");
        let fits = |used| self.body_fits(used - charge.bytes, charge.bytes + more_bytes);
        let grow = |used| fits(used).then_some(used + more_bytes);
        self.body_bytes.fetch_update(Relaxed, Relaxed, grow).map_err(|_| Exhausted)?;
        charge.bytes += more_bytes;
        Ok(())
    }

    /// Takes the room for a body that may wait for minutes, in place of its first charge.
    pub(super) fn admit_waiting(&'static self, bytes: u64) -> Result<[Charge; 2], Exhausted> {
        let take = |used| Some(used + bytes).filter(|sum| *sum <= self.max_bytes / 4);
        self.waiting_bytes.fetch_update(Relaxed, Relaxed, take).map_err(|_| Exhausted)?;
        Ok([Charge { account: &self.waiting_bytes, bytes }, self.charge_answer(bytes as usize)])
    }

    /// Waits until a write may remove thousands of keys. Hold the permit until it is answered.
    pub(super) async fn admit_bulk_removal(&self) -> SemaphorePermit<'_> {
        self.bulk_removals.acquire().await.expect("it is never closed")
    }

    /// Takes the room for an answer of about this size, for while it is being made.
    pub(crate) fn admit_answer(&'static self, bytes: usize) -> Result<Charge, Exhausted> {
        if bytes <= FREE_ANSWER_BYTES {
            return Ok(Charge { account: &self.answer_bytes, bytes: 0 });
        }
        let fits = |used| used + self.body_bytes.load(Relaxed) <= self.answers_share();
        let take = |used| fits(used).then_some(used + bytes as u64);
        self.answer_bytes.fetch_update(Relaxed, Relaxed, take).map_err(|_| Exhausted)?;
        Ok(Charge { account: &self.answer_bytes, bytes: bytes as u64 })
    }

    /// The same for an answer that cannot be refused, since its write is stored. It waits for room.
    pub(crate) async fn admit_owed_answer(&'static self, bytes: usize) -> Charge {
        loop {
            match self.admit_answer(bytes) {
                Ok(room) => return room,
                Err(Exhausted) => self.wait_for_room().await,
            }
        }
    }

    /// Resolves when a large answer may be admitted again.
    pub(super) async fn wait_for_room(&self) {
        let _first = self.first_in_line.lock().await;
        while self.used_bytes() > self.answers_share() {
            tokio::time::sleep(LOOK_AGAIN_AFTER).await;
        }
    }

    /// Counts an admitted answer until the last of it has been sent.
    pub(crate) fn hold(&'static self, mut answer: Vec<u8>) -> Bytes {
        if answer.len() <= FREE_ANSWER_BYTES {
            return answer.into();
        }
        answer.shrink_to_fit();
        Bytes::from_owner(Held { _charge: self.charge_answer(answer.len()), answer })
    }

    /// Counts a value of an admitted answer until the last client has been sent it.
    pub(crate) fn share(&'static self, entry: Entry) -> Bytes {
        let first = || (0, self.charge_answer(entry.value().len()));
        self.downloads.lock().entry(address(&entry)).or_insert_with(first).0 += 1;
        Bytes::from_owner(Download { budget: self, entry })
    }

    /// Admits and counts an answer that is just this value.
    pub(crate) fn admit_value(&'static self, entry: Entry) -> Result<Bytes, Exhausted> {
        if entry.value().len() <= FREE_ANSWER_BYTES {
            return Ok(Bytes::from_owner(entry));
        }
        let is_counted = self.downloads.lock().contains_key(&address(&entry));
        let _room = self.admit_answer(if is_counted { 0 } else { entry.value().len() })?;
        Ok(self.share(entry))
    }

    fn charge_answer(&'static self, bytes: usize) -> Charge {
        self.answer_bytes.fetch_add(bytes as u64, Relaxed);
        Charge { account: &self.answer_bytes, bytes: bytes as u64 }
    }
}

struct Held {
    answer: Vec<u8>,
    _charge: Charge,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.answer
    }
}

/// One client's share in a value.
struct Download {
    budget: &'static Budget,
    entry: Entry,
}

/// Clones of an entry share their value, and no other can have its address while one lives.
fn address(entry: &Entry) -> usize {
    entry.value().as_ptr().addr()
}

impl AsRef<[u8]> for Download {
    fn as_ref(&self) -> &[u8] {
        self.entry.value()
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let (address, mut downloads) = (address(&self.entry), self.budget.downloads.lock());
        let (clients, _) = downloads.get_mut(&address).expect("a download is counted");
        *clients -= 1;
        if *clients == 0 {
            downloads.remove(&address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_that_are_still_being_made_count_and_leave_a_quarter_for_bodies() {
        let budget = &*Box::leak(Box::new(Budget::new(8 << 20)));
        let answers: Vec<_> = (0..100).filter_map(|_| budget.admit_answer(5 << 20).ok()).collect();
        assert_eq!(answers.len(), 2);
        let body = |_| {
            let mut charge = budget.admit_body(0).ok()?;
            budget.grow_body(&mut charge, 1 << 20).ok().map(|()| charge)
        };
        let bodies: Vec<_> = (0..100).filter_map(body).collect();
        assert_eq!(bodies.len(), 2);
        drop((answers, bodies));
        assert_eq!(budget.used_bytes(), 0);
    }
}
