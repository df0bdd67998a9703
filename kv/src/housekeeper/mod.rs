//! The work that keeps the disk in order: spare segments, snapshots, and dropping the old log.

mod chores;
mod compaction;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use chores::Chores;
use compaction::{Compaction, Pace};

use crate::disk::Name;
use crate::shared::Shared;
use crate::snapshot::SnapshotWriter;
use crate::{Error, Version};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_SNAPSHOT_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Compacts the log and prepares its next segment, off the committer's thread. Without one a
/// store is just as safe, but its log only grows, and a commit now and then takes longer.
#[derive(Clone)]
pub struct Housekeeper {
    shared: Arc<Shared>,
}

impl Housekeeper {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        let live_bytes = shared.state.read().snapshot_bytes();
        shared.chores.keep_headroom(&shared, live_bytes);
        Self { shared }
    }

    /// Does the work as it comes due, and returns when the store is closed. It does no I/O while
    /// nothing is due. A failure here harms no data: it goes to `report`, and is tried again.
    pub fn run(&self, mut report: impl FnMut(Error)) {
        let chores = &self.shared.chores;
        chores.attended.store(true, Relaxed);
        let (mut snapshots_from, mut snapshot_retry) = (Instant::now(), RETRY_AFTER);
        while !chores.is_closed() {
            chores.empty_trash();
            let spare = self.prepare_spare();
            let held_off = snapshots_from.saturating_duration_since(Instant::now());
            let snapshot = if held_off.is_zero() { self.advance_snapshot() } else { Ok(false) };
            match snapshot {
                Ok(true) => continue,
                Ok(false) if held_off.is_zero() => snapshot_retry = RETRY_AFTER,
                Ok(false) => {}
                Err(Error::Closed) => break,
                Err(error) => {
                    report(error);
                    snapshots_from = Instant::now() + snapshot_retry;
                    snapshot_retry = MAX_SNAPSHOT_RETRY_AFTER.min(2 * snapshot_retry);
                    continue;
                }
            }
            match spare {
                Err(Error::Closed) => break,
                Err(error) => {
                    report(error);
                    chores.pause(RETRY_AFTER);
                }
                Ok(_) if held_off.is_zero() => chores.wait_for_bell(Duration::MAX),
                Ok(_) => chores.wait_for_bell(held_off),
            }
        }
        chores.attended.store(false, Relaxed);
    }

    /// Does one short piece of what is due, and says whether there was any. It is for programs
    /// that have no thread to give to [`Housekeeper::run`].
    pub fn step(&self) -> Result<bool, Error> {
        match self.prepare_spare() {
            Ok(true) => Ok(true),
            // On a full disk, a snapshot is what makes room for the spare.
            spare => Ok(self.advance_snapshot()? || spare?),
        }
    }

    /// Takes a snapshot now, and drops the log before it. Writes go on meanwhile. Returns the
    /// version up to which the log is gone.
    pub fn compact(&self) -> Result<Version, Error> {
        let mut work = self.lock_work()?;
        *work = None;
        if let Some(failure) = self.shared.log.lock().failure() {
            return Err(Error::Failed(failure.clone()));
        }
        if self.shared.spares.prepare(0).is_err() {
            // The newest segment can go only once it has a successor. On a full disk, dropping
            // the older ones is what makes room for that.
            self.take_snapshot()?;
            self.shared.spares.prepare(0)?;
        }
        self.take_snapshot()
    }

    fn take_snapshot(&self) -> Result<Version, Error> {
        let mut compaction = self.begin()?;
        while compaction.step(&self.shared)? {
            if self.shared.chores.is_closed() {
                return Err(Error::Closed);
            }
            self.keep_a_spare();
        }
        let version = compaction.snapshot.began;
        self.finish(compaction)?;
        self.shared.chores.ring();
        Ok(version)
    }

    fn lock_work(&self) -> Result<parking_lot::MutexGuard<'_, Option<Compaction>>, Error> {
        let work = self.shared.chores.work.lock();
        if self.shared.chores.is_closed() { Err(Error::Closed) } else { Ok(work) }
    }

    fn prepare_spare(&self) -> Result<bool, Error> {
        let _work = self.lock_work()?;
        if !self.shared.spares.is_wanted() || self.shared.gauges.failed.load(Relaxed) {
            return Ok(false);
        }
        self.shared.spares.prepare(0).map(|()| true)
    }

    /// For a snapshot, which can do without a spare and leaves the failure to others to report.
    fn keep_a_spare(&self) {
        if self.shared.spares.is_wanted() && !self.shared.spares.is_failing() {
            let _ = self.shared.spares.prepare(0);
        }
    }

    fn advance_snapshot(&self) -> Result<bool, Error> {
        let mut work = self.lock_work()?;
        match work.take() {
            Some(mut compaction) => match compaction.step(&self.shared)? {
                true => *work = Some(compaction),
                false => self.finish(compaction)?,
            },
            None if self.snapshot_is_due()? => *work = Some(self.begin()?),
            None => return Ok(false),
        }
        Ok(true)
    }

    fn snapshot_is_due(&self) -> Result<bool, Error> {
        let Shared { chores, directory, gauges, spares, state, .. } = &*self.shared;
        let live_bytes = state.read().snapshot_bytes();
        // Only segments before the newest can go, and without a spare no newer one can start.
        let can_drop = !spares.is_wanted() || directory.segments_from(0).len() > 1;
        if gauges.failed.load(Relaxed) || !can_drop {
            return Ok(false);
        }
        if chores.has_outgrown(&self.shared, live_bytes) {
            return Ok(true);
        }
        // On a small disk, act once there is more waste than there would be room beside a new
        // snapshot. A quarter of the free space is left for the writes meanwhile.
        let Some(waste) = chores.waste_bytes(&self.shared, live_bytes) else { return Ok(false) };
        Ok(waste + live_bytes > directory.free_bytes()? / 4 * 3)
    }

    fn begin(&self) -> Result<Compaction, Error> {
        let Shared { chores, directory, gauges, log, options, state, .. } = &*self.shared;
        self.keep_a_spare();
        let live_bytes = state.read().snapshot_bytes();
        if directory.free_bytes()? < live_bytes / 2 {
            return Err(directory.no_room_for(Name::Snapshot(log.lock().tail.segment)));
        }
        let mut log = log.lock();
        log.roll().inspect_err(|_| gauges.failed.store(true, Relaxed))?;
        let tail = log.tail;
        let log_bytes = chores.log_bytes.load(Relaxed).saturating_sub(tail.bytes_in_segment());
        drop(log);
        let (id, began) = (tail.segment, tail.version_before_segment);
        let snapshot = SnapshotWriter::new(directory, id, began, state, options.sizes)?;
        let claim = self.shared.spares.headroom.claim();
        Ok(Compaction { snapshot, log_bytes, claim, pace: Pace::default() })
    }

    fn finish(&self, compaction: Compaction) -> Result<(), Error> {
        let Compaction { snapshot, log_bytes, claim: _claim, .. } = compaction;
        let Shared { chores, directory, gauges, retention, state, .. } = &*self.shared;
        let id = snapshot.id;
        let length = snapshot.install(state)?;
        chores.snapshot_bytes.store(length, Relaxed);
        chores.log_bytes.fetch_sub(log_bytes, Relaxed);
        let live_bytes = state.read().snapshot_bytes();
        chores.keep_headroom(&self.shared, live_bytes);
        gauges.snapshots.fetch_add(1, Relaxed);
        let _retention = retention.lock();
        directory.remove_below(id)
    }
}

impl fmt::Debug for Housekeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Housekeeper").field(&self.shared.directory.path()).finish()
    }
}
