//! Compaction: start a new segment, write the snapshot that stands for all before it, and retire
//! those files. Between two steps the lock is free, so any thread may take the next one.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::Worker;
use crate::disk::Name;
use crate::shared::Shared;
use crate::snapshot::SnapshotWriter;
use crate::space::{Installed, Limit, Need};
use crate::wal::Place;
use crate::{Error, Version};

/// One stall of the disk must not turn into a long rest, in which no segment is made.
const MAX_REST: Duration = Duration::from_millis(50);
/// A snapshot rests only while writers have used less of their allowance than this.
const MAX_ALLOWANCE_TO_REST: f64 = 0.25;

impl Worker<'_> {
    /// Takes one step of the snapshot that is in progress or due, and says whether there was one.
    pub(super) fn advance_snapshot(&mut self) -> Result<bool, Error> {
        if self.files.snapshot.is_none() && !self.snapshot_is_due() {
            return Ok(false);
        }
        self.step_snapshot().map(|()| true)
    }

    pub(super) fn advance_snapshot_and_rest(&mut self) -> Result<bool, Error> {
        self.sharing_the_disk(Self::advance_snapshot)
    }

    /// Takes a whole new snapshot, after which none of the present log is left.
    pub(super) fn compact(&mut self) -> Result<Version, Error> {
        self.snapshot_all()?;
        while self.drop_oldest_files()? {}
        self.shared.directory.sync().map(|()| self.files.compacted_to)
    }

    /// Takes a whole new snapshot, after which the present log serves only the past.
    pub(super) fn snapshot_all(&mut self) -> Result<(), Error> {
        if let Some(failure) = self.shared.failure.get() {
            return Err(Error::Failed(failure.clone()));
        }
        self.end_snapshot(None);
        if self.ensure_next_segment().is_err() {
            // The newest segment can go only once it has a successor. On a full disk, dropping
            // the older ones is what makes room for that.
            self.take_snapshot()?;
            self.ensure_next_segment()?;
        }
        self.take_snapshot()
    }

    /// Completes the snapshot in progress, or else takes one, without a pause.
    pub(super) fn finish_snapshot(&mut self) -> Result<(), Error> {
        self.step_snapshot()?;
        while self.files.snapshot.is_some() {
            self.step_snapshot()?;
        }
        Ok(())
    }

    /// Like [`Self::finish_snapshot`], but leaves the disk and the lock to writers in between.
    fn take_snapshot(&mut self) -> Result<(), Error> {
        let snapshots = &self.shared.counters.snapshots;
        let before = snapshots.load(Relaxed);
        while snapshots.load(Relaxed) == before {
            self.sharing_the_disk(Self::step_snapshot)?;
            MutexGuard::bump(&mut self.files);
            if self.shared.mailbox.is_closed() {
                return Err(Error::Closed);
            }
        }
        Ok(())
    }

    /// Runs `step`, and then rests for as long as it took if writers were at work meanwhile and
    /// are far from having to wait for the snapshot.
    fn sharing_the_disk<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Shared { counters, mailbox, .. } = self.shared;
        let (start, syncs) = (Instant::now(), counters.syncs.load(Relaxed));
        let result = step(self)?;
        // Without a housekeeper's thread, this one may be the writers' own.
        if self.files.snapshot.is_some()
            && mailbox.thread_running.load(Relaxed)
            && counters.syncs.load(Relaxed) > syncs
            && self.space().write_allowance_used() < MAX_ALLOWANCE_TO_REST
        {
            let rest = start.elapsed().min(MAX_REST);
            MutexGuard::unlocked(&mut self.files, || mailbox.sleep(rest));
        }
        Ok(result)
    }

    fn snapshot_is_due(&self) -> bool {
        let space = self.space();
        let is_log_old = self.files.is_log_old && space.snapshot_fits();
        self.shared.failure.get().is_none()
            && (self.files.lost_file.is_some() || space.snapshot_is_due() || is_log_old)
    }

    /// Begins a snapshot, copies one frame of it, or installs it. One that fails is abandoned.
    pub(super) fn step_snapshot(&mut self) -> Result<(), Error> {
        let stepped = match self.files.snapshot.take() {
            None => self.begin_snapshot(),
            Some(mut snapshot) => match snapshot.step(&self.shared.state) {
                Ok(true) => {
                    self.shared.space.lock().note_snapshot_copied(snapshot.length);
                    self.files.snapshot = Some(snapshot);
                    Ok(())
                }
                Ok(false) => self.install_snapshot(snapshot),
                Err(error) => Err(error),
            },
        };
        stepped.inspect_err(|error| {
            // One that does not fit is not worth remembering, since that is judged before each try.
            let space = self.space();
            self.files.live_bytes_at_failure = space.snapshot_fits().then(|| space.live_bytes());
            self.end_snapshot(None);
            // A disk can be full and not show it. Without the past, another try may work.
            while error.is_disk_full() && matches!(self.drop_oldest_files(), Ok(true)) {
                self.files.live_bytes_at_failure = None;
            }
            if let Some(name) = self.files.lost_file {
                // No write may be acknowledged into a directory that will not open.
                let path = self.shared.directory.path().join(name.to_string());
                self.with_wal(|wal| wal.fail(Error::Lost(path)));
            }
        })
    }

    fn release_unused_ends_if_short(&mut self) -> Result<(), Error> {
        if self.measure()?.has_lost_its_reserve() { self.release_unused_ends() } else { Ok(()) }
    }

    fn ensure_next_segment(&mut self) -> Result<(), Error> {
        self.release_unused_ends_if_short()?;
        if self.space().has_next_segment || self.make_segment(Need::NOTHING, Limit::WholeDisk)? {
            return Ok(());
        }
        let id = self.with_wal(|wal| wal.tail.segment + 1);
        Err(self.shared.directory.no_room_for(Name::Segment(id)))
    }

    fn begin_snapshot(&mut self) -> Result<(), Error> {
        let Shared { directory, options, state, .. } = self.shared;
        let tail = self.with_wal(|wal| wal.tail);
        if !self.measure()?.snapshot_fits() {
            return Err(directory.no_room_for(Name::Snapshot(tail.segment)));
        }
        // Without a new segment, a snapshot can still drop those before the present one.
        let has_older_segments = directory.segments_from(0).first() < Some(&tail.segment);
        match self.ensure_next_segment() {
            Err(error) if !has_older_segments && self.files.lost_file.is_none() => {
                return Err(error);
            }
            _ => {}
        }
        let tail = self.with_wal(|wal| wal.roll().map(|()| wal.tail))?;
        self.release_unused_ends_if_short()?;
        let (id, began) = (tail.segment, tail.version_before_segment);
        self.shared.space.lock().note_snapshot_started();
        self.files.snapshot =
            Some(SnapshotWriter::new(directory, id, began, state, options.sizes)?);
        Ok(())
    }

    fn install_snapshot(&mut self, snapshot: SnapshotWriter) -> Result<(), Error> {
        let Shared { counters, directory, hold, options, retention, state, .. } = self.shared;
        let (id, began) = (snapshot.id, snapshot.began);
        let (length, ended) = snapshot.install(state)?;
        let _retention = retention.lock();
        let position = self.with_wal(|wal| {
            wal.unused_ends = wal.unused_ends.split_off(&id);
            wal.start_positions = wal.start_positions.split_off(&id);
            wal.start_positions[&id]
        });
        self.end_snapshot(Some(Installed { length, position }));
        (self.files.compacted_to, self.files.live_bytes_at_failure) = (began, None);
        (self.files.lost_file, self.files.is_log_old) = (None, false);
        counters.snapshots.fetch_add(1, Relaxed);
        let (space, kept) = (self.space(), Place::start_of(id, position));
        hold.keep_before(kept, directory, space.live_bytes() + options.sizes.bound_extra_bytes);
        directory.retire_below(id);
        self.shared.space.lock().note_files(directory);
        self.add_base(id, began, ended);
        self.fit_past(0)
    }

    pub(super) fn end_snapshot(&mut self, installed: Option<Installed>) {
        self.files.snapshot = None;
        self.shared.space.lock().note_snapshot_ended(installed, &self.shared.directory);
    }
}
