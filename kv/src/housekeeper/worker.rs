//! The right to make and remove the store's files, and what its holder does besides snapshots:
//! measuring the disk, looking for lost files, and preallocating the log's next segment.

use parking_lot::MutexGuard;

use crate::disk::Name;
use crate::shared::{FileWork, Shared};
use crate::space::{Limit, Need, Space};
use crate::wal::{Segment, Wal};
use crate::{Error, Fault, WriteError};

pub(crate) struct Worker<'a> {
    pub(super) shared: &'a Shared,
    pub(super) files: MutexGuard<'a, FileWork>,
}

impl<'a> Worker<'a> {
    /// Waits for the step that another thread is taking. Fails once the store is closed.
    pub(crate) fn lock(shared: &'a Shared) -> Result<Self, Error> {
        let files = shared.files.lock();
        if shared.mailbox.is_closed() { Err(Error::Closed) } else { Ok(Self { shared, files }) }
    }

    /// Hands the lock to a waiting committer, which a loop of steps would otherwise keep out.
    pub(super) fn unlock_fair(self) {
        MutexGuard::unlock_fair(self.files);
    }

    pub(super) fn space(&self) -> Space {
        *self.shared.space.lock()
    }

    /// Like [`Self::space`], with the disk's free space read afresh. The past gives up what it must.
    pub(crate) fn measure(&self) -> Result<Space, Error> {
        let Shared { directory, hold, .. } = self.shared;
        let mut free_bytes = directory.free_bytes()?;
        if hold.bytes() > free_bytes / 4 && hold.let_go() {
            free_bytes = directory.free_bytes()?;
        }
        self.shared.space.lock().note_free(free_bytes, directory);
        self.fit_past(0)?;
        Ok(self.space())
    }

    pub(super) fn with_wal<T>(&self, change: impl FnOnce(&mut Wal) -> T) -> T {
        let mut wal = self.shared.wal.lock();
        let result = change(&mut wal);
        self.shared.space.lock().note_wal(&wal, &self.shared.directory);
        result
    }

    /// Notices what others have done to the directory and the disk. A lost file of the past does
    /// not end writing, since memory has all that it held; it calls for a snapshot.
    pub(super) fn inspect(&mut self) -> Result<(), Error> {
        if self.shared.failure.get().is_some() {
            return Ok(());
        }
        let directory = &self.shared.directory;
        let present = self.with_wal(|wal| wal.verify_names().map(|()| wal.tail.segment))?;
        let lost = directory.forget_lost()?;
        self.age_past();
        self.measure()?;
        let Some(&name) = lost.iter().find(|name| **name < Name::Segment(present)) else {
            return Ok(());
        };
        self.files.lost_file = Some(name);
        self.with_wal(|wal| wal.unused_ends.retain(|id, _| !lost.contains(&Name::Segment(*id))));
        // One that has begun may need that file to be replayed.
        self.end_snapshot(None);
        Err(directory.missing(name, Fault::Missing))
    }

    /// Makes the next segment ahead of need, if the bound has room for it, and says whether it
    /// did. It also finds out when the last refused write would be taken again.
    pub(super) fn preallocate(&mut self) -> Result<bool, Error> {
        if self.shared.failure.get().is_some() {
            return Ok(false);
        }
        let refused = self.shared.refusals.lock().disk.as_ref().map(|(need, _)| *need);
        if let Some(need) = refused
            && self.try_reserve(need, Limit::DiskLessReserve)?
        {
            self.shared.refusals.lock().disk = None;
        }
        Ok(!self.space().has_next_segment && self.make_segment(Need::NOTHING, Limit::SizeCap)?)
    }

    /// Sees to it that a write with this need is admitted and fits in the log, and says whether
    /// `limit` allowed that.
    pub(super) fn try_reserve(&mut self, need: Need, limit: Limit) -> Result<bool, Error> {
        Ok(self.measure()?.admits(need)
            && (self.with_wal(|wal| wal.has_room(need.frame_bytes))
                || self.make_segment(need, limit)?))
    }

    /// Makes the next segment, in place of any smaller one, and says whether `limit` allowed that.
    pub(super) fn make_segment(&mut self, need: Need, limit: Limit) -> Result<bool, Error> {
        let directory = &self.shared.directory;
        let Some((length, fill)) = self.measure()?.plan_segment(need, limit) else {
            return Ok(false);
        };
        self.fit_past(length)?;
        // Without a next segment the log stays where it is, so the number stays right.
        let (id, mut next) = self.with_wal(|wal| (wal.tail.segment + 1, wal.next.take()));
        let made = Segment::draft(directory, id, length, fill).and_then(|draft| {
            // The draft takes the smaller one's name, even if it then fails to become durable.
            next = None;
            draft.install(directory).map(|segment| next = Some(segment))
        });
        self.with_wal(|wal| wal.set_next(next))?;
        // A disk can be full and not show it.
        if made.as_ref().is_err_and(Error::is_disk_full) && self.drop_oldest_files()? {
            return self.make_segment(need, limit);
        }
        made?;
        let mut refusals = self.shared.refusals.lock();
        refusals.disk.take_if(|(_, refusal)| matches!(refusal, WriteError::Unavailable(_)));
        Ok(true)
    }

    /// The last resort on a disk that others have filled: gives back the blocks after the last frame
    /// of each closed segment.
    pub(super) fn release_unused_ends(&mut self) -> Result<(), Error> {
        while let Some((id, range)) = self.with_wal(|wal| wal.unused_ends.pop_first()) {
            if !range.is_empty() {
                self.shared.directory.edit(Name::Segment(id))?.punch_hole(range)?;
            }
        }
        Ok(())
    }
}
