//! The server's side of the archive. One process at a time, the *owner*, adds to the chain.
//!
//! A process becomes the owner by winning the next number with a *fence* ([`claim`]), whether it
//! continues its own data directory or has restored the store ([`start`]). The old owner then finds
//! its next number taken. Fences are never deleted, so it finds that however long it has slept.
//!
//! An owner has four jobs. [`Owner::step`] takes one step of one, and [`threads`] repeats that:
//!
//! | job | what it does |
//! |---|---|
//! | [`shipping`] | Uploads the log's frames, after their sync or, with `--archive-wait`, beside it. |
//! | [`checking`] | Looks for a fence, and so keeps up its [`standing`]: the right to answer clients. |
//! | [`snapshots`] | Uploads a snapshot when the log since the last would make a restore slow. |
//! | [`retention`] | Deletes what no restore within `--archive-keep` needs. |
//!
//! Only shipping writes the chain. The last two leave it their news, for the next object's header.

mod checking;
mod claim;
mod clock;
mod memo;
mod retention;
mod shipping;
mod snapshots;
mod standing;
mod start;
mod threads;

use std::path::PathBuf;
use std::time::Duration;

use kv::{Housekeeper, Reader};
use parking_lot::Mutex;

use super::error::Result;
use super::object::{Header, Snapshot};
use crate::wire::ArchiveStatus;
use claim::Claimant;
#[cfg(test)]
pub(super) use clock::{Clock, Now};
use memo::Memo;
pub(super) use standing::Job;
pub(crate) use standing::Lapse;
use standing::Standing;
pub(crate) use threads::start;

/// The flags, and the sizes that users need not tune.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) data: PathBuf,
    pub(crate) every: Duration,
    pub(crate) keep: Duration,
    pub(crate) wait: bool,
    pub(crate) restore: bool,
    pub(crate) sizes: Sizes,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    /// An object takes no more frames once it has this much.
    pub(super) object_bytes: u64,
    pub(super) part_bytes: u64,
    /// No snapshot is due for a shorter log, unless it is old.
    pub(super) snapshot_log_bytes: u64,
}

impl Sizes {
    /// A few objects and parts are in memory at once, here and in a successor, so a small machine
    /// gets small ones. `in_flight_bytes` is its budget for requests.
    pub(crate) fn for_budget(in_flight_bytes: u64) -> Self {
        let object_bytes = (in_flight_bytes / 8).clamp(512 << 10, 8 << 20);
        Self { object_bytes, part_bytes: object_bytes / 2, snapshot_log_bytes: 64 << 20 }
    }
}

pub(crate) struct Owner {
    claimant: Claimant,
    settings: Settings,
    reader: Reader,
    housekeeper: Housekeeper,
    memo: Memo,
    standing: Standing,
    /// Held for as long as an upload to the chain takes.
    shipper: Mutex<shipping::Shipper>,
    /// Never held across a request.
    progress: Mutex<Progress>,
}

/// What the jobs tell each other.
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
    /// Whether the newest snapshot has gone from the bucket.
    has_lost_snapshot: bool,
    /// Retention has deleted all that it may up to this number.
    deleted_through: Option<u64>,
    /// The head at the last check, and the last knock that was heard.
    checked_number: u64,
    knock: bytes::Bytes,
    /// No upload starts before then, so that a taker can win a number.
    yield_until: Duration,
}

impl Owner {
    /// Whether this server may answer clients now. Ask after reading what the answer tells.
    pub(crate) fn may_answer(&self) -> Result<(), Lapse> {
        self.standing.check(&*self.claimant.clock)
    }

    pub(crate) fn status(&self) -> ArchiveStatus {
        let serial = self.reader.mark().map_or(0, |mark| mark.serial);
        let progress = self.progress.lock();
        let shipped = progress.head.as_ref().map(|head| head.to);
        let lag_ms = match shipped {
            Some(shipped) if shipped.serial >= serial => 0,
            _ => self.claimant.clock.now().wall_ms.saturating_sub(progress.shipped_until_ms),
        };
        ArchiveStatus {
            version: shipped.map(|it| it.version),
            lag_ms,
            error: self.standing.error(),
        }
    }

    /// Says whether the job's next step is due at once.
    pub(super) fn step(&self, job: Job) -> Result<bool> {
        let result = match job {
            _ if self.standing.has_ended() => Ok(false),
            Job::Shipping => self.ship(),
            Job::Checking => self.check().map(|()| false),
            Job::Snapshots => self.snapshot_if_due().map(|()| false),
            Job::Retention => self.retain().map(|()| false),
        };
        self.standing.note(job, result.as_ref().err());
        result
    }

    /// Ends every job, and the right to answer.
    pub(super) fn stop(&self) {
        self.standing.stop();
    }

    fn head(&self) -> Option<Header> {
        self.progress.lock().head.clone()
    }

    /// Ends this ownership for good, also for later starts on this data directory.
    fn fence(&self, cause: &str) {
        if self.standing.fence(cause) {
            tracing::error!(cause, "fenced: this server answers no more requests");
            self.memo.write(self.settings.wait, Some(cause));
        }
    }
}
