//! What the store, its readers and its housekeeper have in common.
//!
//! Locks are taken in this order: `files`, `retention`, `wal`, `state`, and then the small ones.
//! Readers take none before `state`, so they never wait for a sync.

use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock};

use crate::clock::Clock;
use crate::disk::{Directory, Name};
use crate::health::Refusals;
use crate::mailbox::Mailbox;
use crate::past::Past;
use crate::snapshot::SnapshotWriter;
use crate::space::Space;
use crate::state::State;
use crate::subscribers::Subscribers;
use crate::wal::{Failure, Hold, Wal};
use crate::{Error, Options, Version};

pub(crate) struct Shared {
    pub(crate) options: Options,
    pub(crate) directory: Directory,
    pub(crate) clock: Clock,
    /// Held for each step that makes or removes a file.
    pub(crate) files: Mutex<FileWork>,
    /// Held to drop the files that a snapshot stands for, or to keep that from happening.
    pub(crate) retention: Mutex<()>,
    /// Held from deciding a batch until it is applied, so its holder sees a state that matches.
    pub(crate) wal: Mutex<Wal>,
    /// Write-locked between commits or to apply one, never across the disk. This kind of lock holds off new
    /// readers while a writer waits, so a loop of short reads cannot starve the committer.
    pub(crate) state: RwLock<State>,
    pub(crate) hold: Hold,
    pub(crate) past: Past,
    pub(crate) subscribers: Subscribers,
    pub(crate) space: Mutex<Space>,
    pub(crate) refusals: Mutex<Refusals>,
    /// The log's, for those who must not wait for its lock.
    pub(crate) failure: Failure,
    pub(crate) mailbox: Mailbox,
    pub(crate) counters: Counters,
}

/// Where compaction stands between two steps, which different threads may take.
#[derive(Default)]
pub(crate) struct FileWork {
    pub(crate) snapshot: Option<SnapshotWriter>,
    /// The version up to which the last snapshot let the log go.
    pub(crate) compacted_to: Version,
    /// If the last snapshot failed, how much live data it had to copy.
    pub(crate) live_bytes_at_failure: Option<u64>,
    /// Whether a snapshot is due so that the log before it can age out.
    pub(crate) is_log_old: bool,
    /// Since when the oldest files have looked too old, as [`Now::steady_millis`](crate::clock::Now).
    pub(crate) too_old_since: Option<u64>,
    /// A failure that the committer met, for the housekeeper to report.
    pub(crate) unreported: Option<Error>,
    /// A file that a restart would need and that is gone, so that only a snapshot can save the store.
    pub(crate) lost_file: Option<Name>,
}

/// What has happened since the store was opened.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) writes: AtomicU64,
    pub(crate) syncs: AtomicU64,
    pub(crate) snapshots: AtomicU64,
}
