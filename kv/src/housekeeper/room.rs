//! Backpressure: the housekeeping that the committer does itself before it may go on.
//!
//! While it does, no write is taken from the queue, so writers slow down to the pace of compaction and
//! need not be refused. A refusal comes only when compacting would not make the room.

use super::Worker;
use crate::space::{Effect, Limit, Need};
use crate::{Error, WriteError};

/// Where a write that found no room can go after all.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    /// In the log as usual.
    Segment,
    /// Only in the margin at the end of the present segment.
    Margin,
}

impl Worker<'_> {
    /// Advances the snapshot in progress until writers are no longer ahead of it.
    pub(crate) fn catch_up(&mut self) {
        while self.space().write_allowance_used() > 1.0 {
            let stepped = self.step_snapshot();
            self.report_later(stepped);
        }
    }

    /// Makes room for a write, unless it would grow the data past a third of the disk. It tries in
    /// turn a segment within the directory's bound, compacting, for a delete the present segment's
    /// margin, a segment beyond the bound, and for a delete the unused ends of closed segments.
    pub(crate) fn make_room(&mut self, need: Need) -> Result<Room, WriteError> {
        let space = self.measure().map_err(WriteError::no_room)?;
        if need.effect == Effect::Growth && !space.admits_growth(need.frame_bytes) {
            return Err(WriteError::DiskFull);
        }
        let mut reserved = self.try_reserve(need, Limit::SizeCap);
        // Compact up to twice: a snapshot in progress frees only the log from before it began.
        for _ in 0..2 {
            if lacks_space(&reserved) && self.compacting_would_help(need.effect) {
                let finished = self.finish_snapshot();
                self.report_later(finished);
                reserved = self.try_reserve(need, Limit::SizeCap);
            }
        }
        let is_removal = need.effect == Effect::Removal;
        if !matches!(reserved, Ok(true))
            && is_removal
            && self.with_wal(|wal| wal.has_room_using_margin(need.frame_bytes))
        {
            return Ok(Room::Margin);
        }
        if matches!(reserved, Ok(false)) {
            reserved = self.try_reserve(
                need,
                if is_removal { Limit::WholeDisk } else { Limit::DiskLessReserve },
            );
        }
        if is_removal && lacks_space(&reserved) {
            reserved =
                self.release_unused_ends().and_then(|()| self.try_reserve(need, Limit::WholeDisk));
        }
        match reserved {
            Ok(true) => Ok(Room::Segment),
            Ok(false) => Err(WriteError::DiskFull),
            Err(error) => Err(WriteError::no_room(error)),
        }
    }

    /// Whether a snapshot is in progress, or a new one would fit and free enough.
    ///
    /// After a failure, trying again is left to the housekeeper, which backs off. Only if deletes
    /// have halved the data since does the committer give it another try.
    fn compacting_would_help(&self, effect: Effect) -> bool {
        let space = self.space();
        let may_try =
            self.files.live_bytes_at_failure.is_none_or(|bytes| space.live_bytes() < bytes / 2);
        self.files.snapshot.is_some()
            || (may_try && space.snapshot_fits() && space.is_worth_compacting(effect))
    }

    fn report_later(&mut self, result: Result<(), Error>) {
        if let Err(error) = result {
            self.files.unreported = Some(error);
            self.shared.mailbox.wake();
        }
    }
}

fn lacks_space(reserved: &Result<bool, Error>) -> bool {
    reserved.as_ref().map_or_else(Error::is_disk_full, |reserved| !reserved)
}
