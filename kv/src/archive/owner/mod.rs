//! The server's side of the archive. One process at a time, the *owner*, adds to the chain.
//!
//! A process becomes the owner by winning the next number with a *fence* (`candidate`). It either
//! continues its own data directory (`start`), or has followed the chain as a `successor`. The old
//! owner then finds its next number taken. Fences are never deleted, so it finds that however long it
//! has slept. An owner that is asked first gives the archive up by itself (`handover`).
//!
//! An owner has five tasks. `Owner::step` takes one step of one, and `threads` repeats that:
//!
//! | task | what it does |
//! |---|---|
//! | `shipping` | Uploads the log's frames, after their sync or, with `--archive-wait`, beside it. |
//! | `checking` | Looks for a fence, and so keeps up its `lease`: the right to answer clients. |
//! | `snapshots` | Uploads a snapshot when the log since the last would make a restore slow. |
//! | `retention` | Deletes what no restore within `--archive-keep` needs. |
//! | `heartbeat` | Shows other servers that it is alive, and hears what they want. |
//!
//! Only shipping writes the chain. The others leave it their news, for the next object's header.
//!
//! Snapshots and retention go by the archive's *age*, which each owner carries on by its monotonic
//! clock. So no wrong time of day can make the archive's past look old.

// Becoming the owner.
mod candidate;
mod follower;
mod messages;
mod replica;
mod silence;
mod start;
mod state_file;
mod successor;

// Being it.
mod checking;
mod handover;
mod heartbeat;
mod lease;
mod retention;
mod shipping;
mod snapshots;
mod threads;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::error::Result;
use super::object::{Header, Snapshot};
use crate::wire::{ArchiveStatus, StandbyStatus};
use crate::{Housekeeper, Reader, Store};
use candidate::Candidate;
use lease::LeaseState;
pub use lease::NotOwner;
pub(super) use lease::Task;
use state_file::StateFile;
pub use state_file::note_start_without_archive;
pub use successor::Following;
#[cfg(test)]
pub(super) use successor::{Step, Successor};
pub use threads::start;

/// Opens the store in the data directory. A successor may do so more than once.
pub type Open<'a> = Box<dyn Fn() -> Result<Store, crate::Error> + Send + 'a>;

/// The flags, and the sizes that users need not tune.
#[derive(Debug, Clone)]
pub struct Settings {
    pub data: PathBuf,
    pub every: Duration,
    pub keep: Duration,
    pub wait: bool,
    pub restore: bool,
    /// Present with `--standby`, which needs `wait`.
    pub failover_after: Option<Duration>,
    /// The flags that must agree within a group, each with its value in words.
    pub flags: BTreeMap<String, String>,
    pub max_memory_bytes: u64,
    /// How much of the archive's log a restore brings along as the store's history.
    pub history_bytes: u64,
    pub sizes: Sizes,
}

#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    /// An object takes no more frames once it has this much.
    pub(super) object_bytes: u64,
    pub(super) part_bytes: u64,
    /// No snapshot is due for a shorter log, unless it is old.
    pub(super) snapshot_log_bytes: u64,
}

impl Sizes {
    /// A few objects and parts are in memory at once, here and in a successor, so a small machine
    /// gets small ones. `in_flight_bytes` is its budget for requests.
    pub fn for_budget(in_flight_bytes: u64) -> Self {
        let object_bytes = (in_flight_bytes / 8).clamp(512 << 10, 8 << 20);
        Self { object_bytes, part_bytes: object_bytes / 2, snapshot_log_bytes: 64 << 20 }
    }
}

pub struct Owner {
    candidate: Arc<Candidate>,
    reader: Reader,
    housekeeper: Housekeeper,
    state_file: StateFile,
    lease: LeaseState,
    /// Held for as long as an upload to the chain takes.
    shipper: Mutex<shipping::Shipper>,
    /// Wakes the thread that ships before its time. It waits with `progress`.
    shipping_due: Condvar,
    pulse: Mutex<heartbeat::Pulse>,
    /// Never held across a request.
    progress: Mutex<Progress>,
}

/// What the tasks tell each other.
#[derive(Default)]
struct Progress {
    /// The last object that is known to be ours, once the fence is.
    head: Option<Header>,
    /// The highest number that an upload was started for.
    attempted: u64,
    /// Every write before this reading of the monotonic clock is in the archive.
    shipped_until: Duration,
    /// A snapshot that is uploaded, and the oldest that is still needed, for a header to name.
    new_snapshot: Option<Snapshot>,
    new_oldest: Option<Snapshot>,
    /// The [`Snapshot::after`] of the newest, if it or the log after it was found to be harmed.
    lost_snapshot: Option<u64>,
    /// Retention has deleted all that it may up to this number.
    deleted_through: Option<u64>,
    /// Whether the head names an oldest snapshot that is gone.
    oldest_is_gone: bool,
    /// When the commit that is syncing its frame began to.
    syncing_since: Option<Duration>,
    stage: handover::Stage,
    standbys: Vec<StandbyStatus>,
}

impl Owner {
    /// Whether this server may answer clients now. Ask after reading what the answer tells.
    pub fn may_answer(&self) -> Result<(), NotOwner> {
        self.lease.check(&*self.candidate.clock)
    }

    pub fn status(&self) -> ArchiveStatus {
        let (serial, progress) = (self.serial(), self.progress.lock());
        let shipped = progress.head.as_ref().map(|head| head.to);
        let lag = match shipped {
            Some(shipped) if shipped.serial >= serial => Duration::ZERO,
            _ => self.candidate.clock.now().steady - progress.shipped_until,
        };
        ArchiveStatus {
            version: shipped.map(|it| it.version),
            lag_ms: lag.as_millis() as u64,
            error: self.lease.error(),
            owner: messages::machine_name(),
            standbys: self.candidate.settings.failover_after.map(|_| progress.standbys.clone()),
        }
    }

    /// Says whether the task's next step is due at once.
    pub(super) fn step(&self, task: Task) -> Result<bool> {
        let result = match task {
            _ if self.lease.has_ended() => Ok(false),
            Task::Shipping => self.ship(),
            Task::Checking => self.check().map(|()| false),
            Task::Snapshots => self.snapshot_if_due().map(|()| false),
            Task::Retention => self.retain().map(|()| false),
            Task::Heartbeat => self.beat().map(|()| false),
        };
        self.lease.note(task, result.as_ref().err());
        result
    }

    /// Ends every task, and the right to answer.
    pub(super) fn stop(&self) {
        self.lease.stop();
    }

    fn head(&self) -> Option<Header> {
        self.progress.lock().head.clone()
    }

    /// That of the store's last frame.
    fn serial(&self) -> u64 {
        self.reader.mark().map_or(0, |mark| mark.serial)
    }

    /// Ends this ownership for good, also for later starts on this data directory.
    fn fence(&self, cause: &str) {
        if self.lease.fence(cause) {
            tracing::error!(cause, "fenced: this server answers no more requests");
            self.state_file.note(|state| state.fenced = Some(cause.to_owned()));
        }
    }
}
