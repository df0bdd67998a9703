//! The store's budgets, which users set, and its sizes, which they need not.

use std::time::Duration;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// How much memory and disk the store may use. None of these keeps a store from opening.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// For keys, logs and leases, overhead included. Past it, writes that grow them are refused. The
    /// default is no limit.
    pub max_memory_bytes: u64,
    /// For the recent changes that serve watches and reads of the past. The default is 64 MiB.
    pub history_bytes: u64,
    /// For the older files that serve the past beyond that. `None` is 1 GiB and the oldest snapshot,
    /// within a tenth of the disk. The default is 0, which reads no past from the disk.
    pub history_disk_bytes: Option<u64>,
    /// How far back those files go, while they have the room. The default is 7 days.
    pub history_keep: Duration,
    /// For the answers of idempotent writes, oldest out first. The default is 128 MiB. They stop
    /// growing at a sixteenth of the disk.
    pub idempotency_bytes: u64,
    /// That sixteenth, while the log is replayed.
    pub(crate) receipts_disk_bytes: u64,
    /// How far claims may take the memory, since a queue that has filled the store is emptied by them.
    pub(crate) max_memory_with_claims: u64,
    pub(crate) sizes: Sizes,
}

/// The sizes of things that users need not tune. Tests shrink them to reach every path quickly.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sizes {
    pub(crate) min_segment_bytes: u64,
    /// Segments of a store whose files are over 32 times this are larger in proportion.
    pub(crate) max_segment_bytes: u64,
    /// A commit starts another frame once one holds this much.
    pub(crate) frame_bytes: u64,
    /// Segments for frames this large are allocated, and not filled with zeros.
    pub(crate) large_frame_bytes: u64,
    /// The directory stays within four times the live data, plus this.
    pub(crate) bound_extra_bytes: u64,
    /// No snapshot is due while the log is smaller and the disk has room.
    pub(crate) snapshot_log_bytes: u64,
    pub(crate) snapshot_frame_bytes: u64,
    /// A snapshot syncs this often, so that no log sync waits behind all of it.
    pub(crate) snapshot_sync_bytes: u64,
    /// The most items that a reader visits before it lets the committer in.
    pub(crate) items_per_lock: usize,
    /// The most keys that one sweep removes.
    pub(crate) sweep_keys: usize,
    /// The most keys that one lease holds.
    pub(crate) lease_keys: usize,
    /// How far the last commit may keep the history of an idle store over its budget.
    pub(crate) history_excess_bytes: u64,
    /// The least that one scan of the past may keep in memory.
    pub(crate) min_window_bytes: u64,
    /// Smaller holes in memory are not worth moving values for.
    pub(crate) defragment_hole_bytes: u64,
    /// About how much is moved before readers are let in.
    pub(crate) defragment_step_bytes: u64,
}

impl Options {
    /// The most memory that one delete of an interval, or one read of the past on disk, may take. The upper
    /// bound keeps a frame of tombstones far below the 4 GiB that its header can describe.
    pub(crate) fn bulk_bytes(&self) -> u64 {
        (self.max_memory_bytes / 2).clamp(4 * MIB, 2048 * MIB)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_memory_bytes: u64::MAX,
            history_bytes: 64 * MIB,
            history_disk_bytes: Some(0),
            history_keep: Duration::from_secs(7 * 24 * 60 * 60),
            idempotency_bytes: 128 * MIB,
            receipts_disk_bytes: u64::MAX,
            max_memory_with_claims: u64::MAX,
            sizes: Sizes {
                min_segment_bytes: 256 * KIB,
                max_segment_bytes: 16 * MIB,
                frame_bytes: 16 * MIB,
                large_frame_bytes: 128 * KIB,
                bound_extra_bytes: 200 * MIB,
                snapshot_log_bytes: 64 * MIB,
                snapshot_frame_bytes: 128 * KIB,
                snapshot_sync_bytes: 512 * KIB,
                items_per_lock: 256,
                sweep_keys: 1000,
                lease_keys: 10_000,
                history_excess_bytes: 4 * MIB,
                min_window_bytes: MIB,
                defragment_hole_bytes: 4 * MIB,
                defragment_step_bytes: MIB,
            },
        }
    }
}
