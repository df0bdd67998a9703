//! What the committer leaves for the housekeeper, and how it says so.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Compaction;
use crate::shared::Shared;
use crate::state::Chunk;

#[derive(Default)]
pub(crate) struct Chores {
    /// Held for each step on the disk, so that closing can wait for the last one.
    pub(super) work: Mutex<Option<Compaction>>,
    /// The batches that the newest snapshot does not stand for.
    pub(super) log_bytes: AtomicU64,
    pub(super) snapshot_bytes: AtomicU64,
    /// Whether a thread is in [`Housekeeper::run`](super::Housekeeper::run).
    pub(super) attended: AtomicBool,
    closed: AtomicBool,
    inbox: Mutex<Inbox>,
    bell: Condvar,
}

#[derive(Default)]
struct Inbox {
    rung: bool,
    /// What large truncations removed, which takes too long for the committer to free.
    trash: Vec<Chunk>,
}

impl Chores {
    pub(crate) fn new(log_bytes: u64, snapshot_bytes: u64) -> Self {
        Self {
            log_bytes: log_bytes.into(),
            snapshot_bytes: snapshot_bytes.into(),
            ..Self::default()
        }
    }

    pub(crate) fn note_batch(&self, shared: &Shared, frame_bytes: u64, live_bytes: u64) {
        self.log_bytes.fetch_add(frame_bytes, Relaxed);
        self.keep_headroom(shared, live_bytes);
        if shared.spares.is_wanted() || self.has_outgrown(shared, live_bytes) {
            self.ring();
        }
    }

    pub(super) fn keep_headroom(&self, shared: &Shared, live_bytes: u64) {
        let waste = self.waste_bytes(shared, live_bytes);
        shared.spares.headroom.keep_for(waste.map_or(0, |_| live_bytes));
    }

    /// What a snapshot would free on a small disk, if that is worth one. Segments are small there,
    /// and their margins and unused ends add about half to the log.
    pub(super) fn waste_bytes(&self, shared: &Shared, live_bytes: u64) -> Option<u64> {
        let (log, snapshot) = (self.log_bytes.load(Relaxed), self.snapshot_bytes.load(Relaxed));
        let waste = (log + log / 2 + snapshot).saturating_sub(live_bytes);
        let least_waste = shared.options.sizes.min_segment_bytes.max(live_bytes / 8);
        (log > 0 && waste > least_waste).then_some(waste)
    }

    /// Whether the log has outgrown the last snapshot, or both have outgrown the live data.
    pub(super) fn has_outgrown(&self, shared: &Shared, live_bytes: u64) -> bool {
        let (log, snapshot) = (self.log_bytes.load(Relaxed), self.snapshot_bytes.load(Relaxed));
        let floor = shared.options.sizes.snapshot_log_bytes;
        log > floor.max(snapshot) || (log > 0 && log + snapshot > floor + 3 * live_bytes)
    }

    pub(crate) fn discard(&self, mut chunks: Vec<Chunk>) {
        if !chunks.is_empty() && self.attended.load(Relaxed) {
            self.inbox.lock().trash.append(&mut chunks);
            self.ring();
        }
    }

    pub(super) fn empty_trash(&self) {
        let trash = std::mem::take(&mut self.inbox.lock().trash);
        drop(trash);
    }

    /// Returns once no housekeeper will touch the directory again.
    pub(crate) fn close(&self) {
        self.closed.store(true, Relaxed);
        self.ring();
        *self.work.lock() = None;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub(super) fn ring(&self) {
        self.inbox.lock().rung = true;
        self.bell.notify_all();
    }

    pub(super) fn wait_for_bell(&self, timeout: Duration) {
        let mut inbox = self.inbox.lock();
        self.bell.wait_while_for(&mut inbox, |inbox| !inbox.rung && !self.is_closed(), timeout);
        inbox.rung = false;
    }

    /// Sleeps, unless the store closes.
    pub(super) fn pause(&self, time: Duration) {
        self.bell.wait_while_for(&mut self.inbox.lock(), |_| !self.is_closed(), time);
    }
}
