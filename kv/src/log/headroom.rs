//! The disk space that the log leaves alone. If writes outran the housekeeper and took the room
//! for the snapshot that frees the log, a full disk could never recover by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub(crate) struct Headroom {
    /// What a snapshot would take, or 0 if one would free little.
    snapshot_bytes: AtomicU64,
    /// What the snapshot in the making has taken already, or 0 if there is none.
    drafted_bytes: AtomicU64,
}

/// A snapshot's use of the headroom, until it is dropped.
pub(crate) struct Claim(Arc<Headroom>);

impl Headroom {
    pub(crate) fn keep_for(&self, live_bytes: u64) {
        self.snapshot_bytes.store(live_bytes + live_bytes / 16, Relaxed);
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        self.drafted_bytes.store(1, Relaxed);
        Claim(self.clone())
    }

    /// How much of the disk's free space the log may take. Nothing is kept for a snapshot that
    /// could not fit anyway.
    pub(super) fn available(&self, free_bytes: u64) -> u64 {
        let needed_bytes = self.snapshot_bytes.load(Relaxed);
        match self.drafted_bytes.load(Relaxed) {
            0 => free_bytes.checked_sub(needed_bytes).unwrap_or(free_bytes),
            drafted => free_bytes.saturating_sub(needed_bytes.saturating_sub(drafted)),
        }
    }
}

impl Claim {
    pub(crate) fn note_drafted(&self, bytes: u64) {
        self.0.drafted_bytes.store(bytes, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.note_drafted(0);
    }
}
