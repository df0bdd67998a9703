//! What the store says about itself.

use std::sync::atomic::Ordering::Relaxed;

use super::Reader;
use crate::Version;
use crate::shared::Shared;

/// With less of the memory budget left than this, hardly any new key fits.
const MIN_FREE_MEMORY_BYTES: u64 = 1024;

/// The store's size and activity.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether it can store writes.
    pub health: Health,
    /// The newest version.
    pub version: Version,
    /// The oldest version that it can be read at, or watched from.
    pub oldest_version: Version,
    /// How many keys it holds, with those that have expired but were not swept.
    pub keys: u64,
    /// How many logs it holds.
    pub logs: u64,
    /// The writes stored since it was opened.
    pub writes: u64,
    /// The syncs that stored them.
    pub syncs: u64,
    /// The snapshots taken since it was opened.
    pub snapshots: u64,
    /// The memory that keys and logs take, overhead included.
    pub memory_bytes: u64,
    /// The size of its files.
    pub disk_bytes: u64,
}

/// Whether a store can take writes. Reads work in every case.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It can.
    Ok,
    /// The log has no room to grow into. This ends by itself once the disk has.
    DiskFull,
    /// The memory budget is used up. This ends when keys are deleted.
    MemoryFull,
    /// A write or a sync of the log failed. This ends when the store is opened again.
    Failed,
}

impl Reader {
    /// The store's size and activity.
    pub fn stats(&self) -> Stats {
        let Shared { directory, gauges, options, spares, state, .. } = &*self.shared;
        let disk_bytes = directory.used_bytes();
        let state = state.read();
        let health = if gauges.failed.load(Relaxed) {
            Health::Failed
        } else if gauges.out_of_room.load(Relaxed) && spares.is_failing() {
            Health::DiskFull
        } else if state.memory_bytes() + MIN_FREE_MEMORY_BYTES > options.max_memory_bytes {
            Health::MemoryFull
        } else {
            Health::Ok
        };
        Stats {
            health,
            version: state.version,
            oldest_version: state.history.oldest(),
            keys: state.keys.map().len() as u64,
            logs: state.logs.map().len() as u64,
            writes: gauges.writes.load(Relaxed),
            syncs: gauges.syncs.load(Relaxed),
            snapshots: gauges.snapshots.load(Relaxed),
            memory_bytes: state.memory_bytes(),
            disk_bytes,
        }
    }
}
