//! What the store says about itself.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::Reader;
use crate::clock::Timestamp;
use crate::shared::Shared;
use crate::{Health, Version};

/// The store's size and activity.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Whether it can store writes.
    pub health: Health,
    /// Why not, in words that may name its files.
    pub cause: Option<String>,
    /// The newest version.
    pub version: Version,
    /// The oldest version that it can be read at, or watched from.
    pub oldest_version: Version,
    /// A time at which it was at that version, or just after, if it knows one.
    pub oldest_time: Option<SystemTime>,
    /// The age of the oldest answer that it remembers for an idempotent write. Once their budget
    /// is full, this is for how long a retry is safe.
    pub oldest_answer_age: Option<Duration>,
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
    /// The memory that keys, logs and leases take, overhead included.
    pub memory_bytes: u64,
    /// The size of its files.
    pub disk_bytes: u64,
    /// The part of that which is kept only for the history.
    pub history_disk_bytes: u64,
    /// Its files plus the disk's free space, as last measured. The data may grow to a third of it.
    pub disk_capacity_bytes: u64,
    /// How many leases it holds, with those that have expired but were not swept.
    pub leases: u64,
}

impl Reader {
    #[cfg(test)]
    pub(crate) fn oldest_in_memory(&self) -> Version {
        self.shared.state.read().history.oldest()
    }

    /// The store's size and activity.
    pub fn stats(&self) -> Stats {
        let Shared { clock, counters, directory, failure, options, refusals, space, state, .. } =
            &*self.shared;
        let (history_disk_bytes, space) = (directory.retired_bytes(), *space.lock());
        let (disk_bytes, base) =
            (directory.used_bytes() + history_disk_bytes, self.shared.past.oldest());
        let state = state.read();
        let (oldest_version, oldest_time) = match base {
            Some(base) if base.ended < state.history.oldest() => (base.ended, base.time),
            _ => (state.history.oldest(), state.history.stamps.oldest_time()),
        };
        let free_memory_bytes = options.max_memory_bytes.saturating_sub(state.memory_bytes());
        let (health, cause) = refusals.lock().health(failure.get(), &space, free_memory_bytes);
        Stats {
            health,
            cause,
            version: state.version,
            oldest_version,
            oldest_time: oldest_time.map(Timestamp::system_time),
            oldest_answer_age: state.receipts.oldest_age(clock.now()),
            keys: state.keys.len(),
            logs: state.logs.len(),
            writes: counters.writes.load(Relaxed),
            syncs: counters.syncs.load(Relaxed),
            snapshots: counters.snapshots.load(Relaxed),
            memory_bytes: state.memory_bytes(),
            disk_bytes,
            history_disk_bytes,
            disk_capacity_bytes: space.capacity_bytes,
            leases: state.leases.len(),
        }
    }
}
