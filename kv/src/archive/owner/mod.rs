//! The server's side of the archive. One process at a time, the *owner*, adds to the chain.
//!
//! A process becomes the owner by winning the next number with a *fence* ([`acquire`]), whether it
//! continues its own data directory or has restored the store ([`start`]). The old owner then finds
//! its next number taken. Fences are never deleted, so it finds that however long it has slept.
//!
//! An owner has four tasks. [`Owner::step`] takes one step of one, and [`threads`] repeats that:
//!
//! | task | what it does |
//! |---|---|
//! | [`shipping`] | Uploads the log's frames, after their sync or, with `--archive-wait`, beside it. |
//! | [`checking`] | Looks for a fence, and so keeps up its [`lease`]: the right to answer clients. |
//! | [`snapshots`] | Uploads a snapshot when the log since the last would make a restore slow. |
//! | [`retention`] | Deletes what no restore within `--archive-keep` needs. |
//!
//! Only shipping writes the chain. The last two leave it their news, for the next object's header.

mod acquire;
mod checking;
mod clock;
mod lease;
mod retention;
mod shipping;
mod snapshots;
mod start;
mod state_file;
mod threads;

use std::path::PathBuf;
use std::time::Duration;

use crate::{Housekeeper, Reader};
use parking_lot::Mutex;

use super::error::Result;
use super::object::{Header, Snapshot};
use crate::wire::ArchiveStatus;
use acquire::Candidate;
#[cfg(test)]
pub(super) use clock::{Clock, Now};
use lease::LeaseState;
pub use lease::NotOwner;
pub(super) use lease::Task;
use state_file::StateFile;
pub use threads::start;

/// The flags, and the sizes that users need not tune.
#[derive(Debug, Clone)]
pub struct Settings {
    pub data: PathBuf,
    pub every: Duration,
    pub keep: Duration,
    pub wait: bool,
    pub restore: bool,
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
    candidate: Candidate,
    settings: Settings,
    reader: Reader,
    housekeeper: Housekeeper,
    state_file: StateFile,
    lease: LeaseState,
    /// Held for as long as an upload to the chain takes.
    shipper: Mutex<shipping::Shipper>,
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
    /// Every write before this time is in the archive.
    shipped_until_ms: u64,
    /// A snapshot that is uploaded, and the oldest that is still needed, for a header to name.
    new_snapshot: Option<Snapshot>,
    new_oldest: Option<Snapshot>,
    /// The [`Snapshot::after`] of the newest, if it or the log after it was found to be harmed.
    lost_snapshot: Option<u64>,
    /// Retention has deleted all that it may up to this number.
    deleted_through: Option<u64>,
    /// The head at the last check, and the last takeover request that was seen.
    checked_number: u64,
    request: bytes::Bytes,
    /// No upload starts before then, so that a taker can win a number.
    yield_until: Duration,
}

impl Owner {
    /// Whether this server may answer clients now. Ask after reading what the answer tells.
    pub fn may_answer(&self) -> Result<(), NotOwner> {
        self.lease.check(&*self.candidate.clock)
    }

    pub fn status(&self) -> ArchiveStatus {
        let serial = self.reader.mark().map_or(0, |mark| mark.serial);
        let progress = self.progress.lock();
        let shipped = progress.head.as_ref().map(|head| head.to);
        let lag_ms = match shipped {
            Some(shipped) if shipped.serial >= serial => 0,
            _ => self.candidate.clock.now().wall_ms.saturating_sub(progress.shipped_until_ms),
        };
        ArchiveStatus { version: shipped.map(|it| it.version), lag_ms, error: self.lease.error() }
    }

    /// Says whether the task's next step is due at once.
    pub(super) fn step(&self, task: Task) -> Result<bool> {
        let result = match task {
            _ if self.lease.has_ended() => Ok(false),
            Task::Shipping => self.ship(),
            Task::Checking => self.check().map(|()| false),
            Task::Snapshots => self.snapshot_if_due().map(|()| false),
            Task::Retention => self.retain().map(|()| false),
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

    /// Ends this ownership for good, also for later starts on this data directory.
    fn fence(&self, cause: &str) {
        if self.lease.fence(cause) {
            tracing::error!(cause, "fenced: this server answers no more requests");
            self.state_file.write(self.settings.wait, Some(cause));
        }
    }
}
